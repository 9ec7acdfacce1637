"""What a run measured, and how that differs from what a project has pinned."""

from collections.abc import Iterator

from oloproof.bundles.digests import RunFacts
from oloproof.workspace.wire import Definition, EvaluatorSummary
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.evaluators.registry import calls_model
from oloproof_runner.run_record import IMPORTED, IMPORTED_CHECK, EvaluatorRecord, Run

# The types that are deterministic only by their user's word.
_DECLARED = ("python", IMPORTED)
# The types of which only the run can say whether they call a model.
_BY_THE_RUN = (*_DECLARED, IMPORTED_CHECK, "assertions")


def definition_of(run: Run, facts: RunFacts) -> Definition:
    return Definition(
        run_id=run.id,
        metrics={spec.id: spec for spec in run.metrics},
        evaluators={
            one.criterion: EvaluatorSummary(
                type=one.type, version=one.version, deterministic=_is_deterministic(one, facts)
            )
            for one in run.evaluators
        },
        replicates=run.replicates,
        clustered=facts.clustered,
        time_ordered=run.time_ordered,
        n_cases=run.n_cases,
        suite=facts.suite,
    )


def _is_deterministic(evaluator: EvaluatorRecord, facts: RunFacts) -> bool:
    """Whether the run claims that an evaluator calls no model, and the workspace agrees.

    It goes by the class that is installed here. A Python function's claim waits for a pin.
    Whether `assertions` calls a model depends on the rows.
    """
    return (
        evaluator.trust == Trust.DETERMINISTIC
        and evaluator.criterion not in facts.model_backed
        and evaluator.n_judged_rows is None
        and (evaluator.type in _BY_THE_RUN or not calls_model(evaluator.type))
    )


def with_workspace_trust(run: Run, defined: Definition, pin: Definition | None) -> Run:
    """Return the run with the trust that the workspace gives each evaluator.

    A Python evaluator or a declared scorer is deterministic only once an admin has pinned it.
    """

    def trust(criterion: str) -> Trust:
        summary = defined.evaluators[criterion]
        accepted = summary.type not in _DECLARED or (
            pin and pin.evaluators.get(criterion) == summary
        )
        return Trust.DETERMINISTIC if summary.deterministic and accepted else Trust.UNVALIDATED

    evaluators = [one.model_copy(update={"trust": trust(one.criterion)}) for one in run.evaluators]
    return run.model_copy(update={"evaluators": evaluators})


def differences(ours: Definition, theirs: Definition, policy: ReleasePolicy) -> Iterator[str]:
    """Name each difference that affects a rule. A metric that no rule reads may change freely."""
    gated = {rule.metric for rule in policy.rules}
    criteria: set[str] = set()
    for metric in sorted(gated):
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
