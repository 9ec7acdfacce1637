"""The findings on imported runs: the same results on both sides, and a rerun of failures."""

from collections.abc import Iterator

from oloproof_gatekeeper.policy import ReleasePolicy, needs_baseline
from oloproof_gatekeeper.results import Finding
from oloproof_gatekeeper.vocabulary import Reason
from oloproof_runner.run_record import Run
from oloproof_runner.store import StoredRun
from oloproof_runner.store.queries.outcomes import failed_by_id

_SAME_RESULTS = (
    "The candidate and the baseline are the same results. Give the baseline's own file with "
    "--baseline-from, or run the tool again on the candidate. If two versions did give the same "
    "results, name the candidate's with --system-version."
)


def are_same_results(one: Run, other: Run) -> bool:
    """Whether both were imported from the same results. A bundle shows only their scores."""
    ours, theirs = one.imported, other.imported
    if not (ours and theirs):
        return False
    if ours.digest and theirs.digest:
        return ours.digest == theirs.digest
    return ours.scores_digest == theirs.scores_digest


def is_scored_alike(one: Run, other: Run) -> bool:
    """Whether both were imported from one format, and have a scorer's name in common."""
    if not (one.imported and other.imported and one.imported.format == other.imported.format):
        return False
    return not {e.criterion for e in one.evaluators}.isdisjoint(
        e.criterion for e in other.evaluators
    )


def is_of_another_suite(run: Run, candidate: Run | None) -> bool:
    """Whether the candidate was imported, and the run seems to hold other cases or scorers.

    Suites with no config share one project, so its name does not tell them apart.
    """
    if not (candidate and (ours := candidate.imported)):
        return False
    theirs = run.imported.lowest_keys if run.imported else []
    return not is_scored_alike(run, candidate) or set(ours.lowest_keys).isdisjoint(theirs)


def holds_only_failures(part: set[str], whole: dict[str, bool]) -> bool:
    """Whether the cases all failed in a run that also has cases that passed."""
    shared = [whole[one] for one in part if one in whole]
    return bool(shared) and all(shared) and not all(whole.values())


def imported_findings(
    candidate: StoredRun, baseline: StoredRun, policy: ReleasePolicy | None
) -> Iterator[Finding]:
    """Yield a finding if both sides are one file, or if one may be a selection of the cases."""
    is_new_version = candidate.run.system.version not in (None, baseline.run.system.version)
    if are_same_results(candidate.run, baseline.run) and not is_new_version:
        ids = [rule.id for rule in policy.rules if needs_baseline(rule)] if policy else []
        yield Finding(reason=Reason.BASELINE_NOT_DISTINCT, rule_ids=ids, remedy=_SAME_RESULTS)
    else:
        yield from _only_failures(candidate, baseline)


def _only_failures(candidate: StoredRun, baseline: StoredRun) -> Iterator[Finding]:
    """Compare the two sides' cases, since a filter leaves no mark in most files."""
    if not (candidate.run.imported or baseline.run.imported):
        return
    ours, theirs = failed_by_id(candidate), failed_by_id(baseline)
    n_fewer = len(theirs) - len(ours)
    if n_fewer > 0 and holds_only_failures(set(ours), theirs):
        why = (
            "The candidate holds only cases that the baseline failed, as a rerun of failures does."
        )
    elif n_fewer < 0 and all(theirs.values()):
        why = "The baseline holds fewer cases and failed them all, as a list of failures does."
    else:
        return
    advice = "Run the tool on the same whole suite for both, or have the release signed off."
    yield Finding(reason=Reason.CASES_ABSENT, remedy=f"{why} {advice}")
