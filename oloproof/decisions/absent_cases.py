"""Withholds a PASS that imported results owe to cases that they lack.

Most files do not show whether a case was removed on purpose, filtered out or never reached.
"""

from collections.abc import Callable, Iterator

from oloproof_gatekeeper.observations import Observations, Series
from oloproof_gatekeeper.policy import ObservedCountRule, ReleasePolicy
from oloproof_gatekeeper.results import Assessment, AssessmentRequest, Finding
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import DecisionState, Reason
from oloproof_runner.run_record import Run
from oloproof_runner.store import StoredRun

# The ids of the cases that a source planned and does not hold start with this.
UNKNOWN_CASE = "absent-"


def early_stop_findings(run: Run, policy: ReleasePolicy) -> Iterator[Finding]:
    """Yield a finding on the rules that allow a failure, if the source may have stopped at one.

    Such a stop leaves the lower bound of a pass rate valid.
    """
    if not (run.imported and run.imported.may_have_stopped):
        return
    counts = (rule for rule in policy.rules if isinstance(rule, ObservedCountRule))
    if rule_ids := [rule.id for rule in counts if rule.max_failures]:
        remedy = (
            "The tests end at their first failure, so more may have failed. Run them without -x. "
            "If they all ran, fix the last test or move it up."
        )
        yield Finding(reason=Reason.CASES_ABSENT, rule_ids=rule_ids, remedy=remedy)


def absent_case_findings(
    candidate: StoredRun,
    baseline: StoredRun | None,
    request: AssessmentRequest,
    assess: Callable[[AssessmentRequest], Assessment],
) -> Iterator[Finding]:
    """Yield a finding on the rules that pass, but not with those cases counted as missing."""
    if not (candidate.run.imported and baseline and request.baseline):
        return
    ours = set(candidate.scenario_ids())
    absent = [
        position
        for position, name in enumerate(baseline.scenario_ids())
        if name not in ours and not name.startswith(UNKNOWN_CASE)
    ]
    if not absent:
        return

    def passed(observed: Observations) -> list[str]:
        verdict = assess(
            request.model_copy(update={"candidate": observed, "advise": False})
        ).verdict
        decisions = verdict.decisions if verdict else []
        return [one.rule_id for one in decisions if one.state == DecisionState.PASS]

    if not (as_it_is := passed(request.candidate)):
        return
    either_way = passed(_with_missing(request.candidate, request.baseline, absent))
    if rule_ids := [one for one in as_it_is if one not in either_way]:
        remedy = (
            f"The candidate lacks {plural(len(absent), 'case')} of the baseline, and the rule does "
            "not pass with them counted as missing. Run the tool on the same whole suite for both, "
            "or have the release signed off."
        )
        if len(absent) == baseline.run.n_cases:
            remedy += " If these are two suites, give each its own `project:` in a config."
        yield Finding(reason=Reason.CASES_ABSENT, rule_ids=rule_ids, remedy=remedy)


def _with_missing(ours: Observations, theirs: Observations, absent: list[int]) -> Observations:
    """Return `ours` with the cases at those positions of `theirs`, which have no result."""
    placed = {old: new for new, old in enumerate(absent, len(ours.case_keys))}
    gaps = [None] * (len(absent) * ours.replicates)

    def padded(series: Series) -> Series:
        truths = series.truths and [*series.truths, *gaps]
        return series.model_copy(update={"values": [*series.values, *gaps], "truths": truths})

    slices = dict(ours.slices)
    for scope, positions in theirs.slices.items():
        slices[scope] = [*slices.get(scope, ()), *(placed[at] for at in positions if at in placed)]
    their_pair_keys = theirs.pair_keys or theirs.case_keys
    return ours.model_copy(
        update={
            "case_keys": [*ours.case_keys, *(theirs.case_keys[at] for at in absent)],
            "pair_keys": ours.pair_keys
            and [*ours.pair_keys, *(their_pair_keys[at] for at in absent)],
            "series": {name: padded(series) for name, series in ours.series.items()},
            "clusters": ours.clusters
            and [*ours.clusters, *_clusters(ours.clusters, theirs, absent)],
            "slices": slices,
        }
    )


def _clusters(known: list[int], theirs: Observations, absent: list[int]) -> list[int]:
    """Keep the absent cases of one cluster together. Each run numbers its clusters by itself."""
    first = max(known) + 1
    return [first + (theirs.clusters[at] if theirs.clusters else at) for at in absent]
