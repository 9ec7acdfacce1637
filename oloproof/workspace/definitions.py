"""What a run measured, and how that differs from what a project has pinned."""

from collections.abc import Iterator

from oloproof.bundles.digests import RunFacts
from oloproof.workspace.wire import Definition, EvaluatorSummary
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.evaluators import EVALUATOR_TYPES, judges
from oloproof_runner.records import Run

_CALL_NO_MODEL = {name for name, kind in EVALUATOR_TYPES.items() if kind not in judges.TYPES}


def definition_of(run: Run, survey: RunFacts) -> Definition:
    return Definition(
        run_id=run.id,
        metrics={spec.id: spec for spec in run.metrics},
        evaluators={
            one.criterion: EvaluatorSummary(
                type=one.type,
                version=one.version,
                deterministic=one.trust == Trust.DETERMINISTIC
                and one.type in _CALL_NO_MODEL
                and one.criterion not in survey.model_backed,
            )
            for one in run.evaluators
        },
        replicates=run.replicates,
        clustered=survey.clustered,
        time_ordered=run.time_ordered,
        n_cases=run.n_cases,
        suite=survey.suite,
    )


def with_own_trust(run: Run, defined: Definition, pin: Definition | None) -> Run:
    """Only an admin's pin can vouch that the user's own Python calls no model."""

    def trust(criterion: str) -> Trust:
        measure = defined.evaluators[criterion]
        vouched = measure.type != "python" or (pin and pin.evaluators.get(criterion) == measure)
        return Trust.DETERMINISTIC if measure.deterministic and vouched else Trust.UNVALIDATED

    evaluators = [one.model_copy(update={"trust": trust(one.criterion)}) for one in run.evaluators]
    return run.model_copy(update={"evaluators": evaluators})


def departures(ours: Definition, theirs: Definition, policy: ReleasePolicy) -> Iterator[str]:
    """Name each difference that reaches a rule. A metric that no rule reads may change freely."""
    ruled = {rule.metric for rule in policy.rules}
    criteria: set[str] = set()
    for metric in sorted(ruled):
        spec = ours.metrics.get(metric)
        criteria.update(spec.series if spec else ())
        if spec != theirs.metrics.get(metric):
            yield f"the definition of the metric {metric!r}"
    for criterion in sorted(criteria):
        if ours.evaluators.get(criterion) != theirs.evaluators.get(criterion):
            yield f"the evaluator {criterion!r}"
    if theirs.suite not in (None, ours.suite):
        counts = f"{ours.n_cases:,} here, {theirs.n_cases:,} there"
        yield f"the cases ({counts if ours.n_cases != theirs.n_cases else 'as many, but edited'})"
    if ours.replicates != theirs.replicates:
        yield f"replicates ({ours.replicates} here, {theirs.replicates} there)"
    if ours.clustered != theirs.clustered:
        yield "whether the cases have a group_id"
    if ours.time_ordered != theirs.time_ordered:
        yield "whether the cases have a time_order"
