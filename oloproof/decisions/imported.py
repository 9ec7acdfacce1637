"""What differs when the runs of a decision were imported: two findings, and the advice."""

from collections.abc import Iterator

from oloproof_gatekeeper.policy import ReleasePolicy, needs_baseline
from oloproof_gatekeeper.results import Assessment, Finding
from oloproof_gatekeeper.vocabulary import Reason
from oloproof_runner.run_record import Run
from oloproof_runner.store import StoredRun
from oloproof_runner.store.queries.outcomes import failed_by_id

_SAME_RESULTS = (
    "The candidate and the baseline are the same results. Give the baseline's own file with "
    "--baseline-from, or run the tool again on the candidate. If two versions did give the same "
    "results, name the candidate's with --system-version."
)
_MAX_ABSENT_SHARE = 0.2
_RERUN = "run the tool again and gate its new file"
_RERUN_BASELINE = "the tool, and give its file to --baseline-from"
_CANNOT_CALL = "Imported results cannot be called again"
_UNLESS_DETERMINISTIC = "or set `confirm: false` on the rule if the system is deterministic."
# The general advice assumes a system that can be called. Earlier entries are replaced first.
_ADVICE = {
    "That takes --baseline-ref for code or a prompt, and --baseline-config for a server.": (
        f"{_CANNOT_CALL}."
    ),
    "a stored run or recorded answers cannot give them. Run oloproof gate on the system itself, "
    "with --baseline-ref or --baseline-config.": "imported results cannot give them. Look at the "
    "cases, and fix them or have the release signed off.",
    "Run `oloproof gate` where it can call both systems, with `--baseline-ref` or "
    "`--baseline-config`.": f"{_CANNOT_CALL}: fix it, sign it off, {_UNLESS_DETERMINISTIC}",
    "Give the gate a baseline that it can call: `--baseline-ref` or `--baseline-config`.": (
        f"{_CANNOT_CALL}."
    ),
    " A rule of `kind: regressions` would call them again and confirm them.": " A rule of "
    "`kind: regressions` would count them.",
    "--baseline, --baseline-ref or --baseline-config": "--baseline-from FILE, or --baseline",
    "today's suite: --baseline-ref or --baseline-config": f"today's suite with {_RERUN_BASELINE}",
    "`--baseline-ref` or `--baseline-config`": _RERUN_BASELINE,
    "--baseline-ref or --baseline-config": _RERUN_BASELINE,
    "run `oloproof gate` again": _RERUN,
    "run oloproof gate again": _RERUN,
    "Run it again. `oloproof run --estimate` counts the calls that `run` and `gate --reuse` would "
    "reuse.": "Let the tool finish its run, and gate its new file.",
    "`oloproof gate` decides all rules": "`oloproof gate --from` decides all rules",
    "run `oloproof run --case ID`": "run `oloproof inspect latest --case ID`",
    "Declare the evaluator's score_range": "Declare the scorer's range with --score-range",
    "declare `deterministic: true`. Otherwise make it return True or False, as `threshold` does on "
    "a built-in one.": "add --deterministic NAME. Otherwise make it a pass rate with --pass-at.",
    "Run oloproof evaluators validate NAME": "If no model gave its scores, add --deterministic "
    "NAME. Otherwise run oloproof evaluators validate NAME",
    "change its `version`": "say so with --system-version",
}


def advice_for(run: Run, text: str) -> str:
    """Return advice that names only commands that work for the run."""
    for general, special in _ADVICE.items() if run.imported else ():
        text = text.replace(general, special)
    return text


def with_advice_for(run: Run, assessment: Assessment) -> Assessment:
    if not (run.imported and (verdict := assessment.verdict)):
        return assessment
    decisions = []
    for decision in verdict.decisions:
        advice = decision.advice
        advice = advice and advice.model_copy(update={"line": advice_for(run, advice.line)})
        decisions.append(decision.model_copy(update={"advice": advice}))
    verdict = verdict.model_copy(update={"decisions": decisions})
    return assessment.model_copy(update={"verdict": verdict})


def are_same_results(one: Run, other: Run) -> bool:
    """Whether both were imported from the same results. A bundle shows only their scores."""
    ours, theirs = one.imported, other.imported
    if not (ours and theirs):
        return False
    if ours.digest and theirs.digest:
        return ours.digest == theirs.digest
    return ours.scores_digest == theirs.scores_digest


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
        yield from _absent_cases(candidate, baseline)


def _absent_cases(candidate: StoredRun, baseline: StoredRun) -> Iterator[Finding]:
    """Compare the two sides' cases, since a filter leaves no mark in most files."""
    if not (candidate.run.imported or baseline.run.imported):
        return
    ours, theirs = failed_by_id(candidate), failed_by_id(baseline)
    n_fewer = len(theirs) - len(ours)
    if n_fewer > 0 and holds_only_failures(set(ours), theirs):
        why = (
            "The candidate holds only cases that the baseline failed, as a rerun of failures does."
        )
    elif n_fewer > _MAX_ABSENT_SHARE * len(theirs):
        why = f"The candidate has {len(ours):,} cases and the baseline has {len(theirs):,}."
    elif n_fewer < 0 and all(theirs.values()):
        why = "The baseline holds fewer cases and failed them all, as a list of failures does."
    else:
        return
    advice = "Run the tool on the same whole suite for both, or have the release signed off."
    yield Finding(reason=Reason.CASES_ABSENT, remedy=f"{why} {advice}")
