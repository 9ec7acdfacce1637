"""The verdict in words: a report's headline and its merge banner."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from oloproof.decisions.result import GateResult
from oloproof.reports.base_terms import why_blocked_by_base
from oloproof.reports.cases import Allowed
from oloproof.reports.main_cause import failure_cause, undecided_cause
from oloproof.reports.model import Banner, Tone
from oloproof.reports.signoff import is_waiting_for_approval
from oloproof.reports.workspace import all_passed_in_workspace, why_blocked
from oloproof_gatekeeper.results import Decision
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import DecisionState, ExitCode, Reason
from oloproof_runner.run_record import Run

_WHY_PARTIAL = {
    "budget": "it used up its budget",
    "end_of_shard": "it is one shard of the suite",
    "missing_shards": "not every shard has finished",
    "interrupted": "it was interrupted",
    "max_runtime": "it reached --max-runtime",
    "too_many_errors": "too many calls in a row ended in an error",
    "contract_broken": "the system or an evaluator broke its contract",
    "refused": "a model's provider or the workspace refused it",
    "harness_error": "oloproof itself hit an error",
    "source_unfinished": "the tool that wrote its file did not finish",
    "killed": "its process was killed",
    None: "it is still running",
}
WORST_FIRST = [
    DecisionState.FAIL,
    DecisionState.MANUAL_REVIEW,
    DecisionState.INSUFFICIENT_EVIDENCE,
    DecisionState.PASS,
]
_BLOCKED: dict[ExitCode, tuple[Tone, str]] = {
    ExitCode.FAIL: ("fail", "Do not merge: a rule failed"),
    ExitCode.INSUFFICIENT_EVIDENCE: ("undecided", "Do not merge yet: not enough evidence"),
    ExitCode.MANUAL_REVIEW: ("review", "Do not merge yet: manual review is required"),
}


def why_partial(run: Run) -> str:
    return _WHY_PARTIAL.get(run.stop_reason, "it was cut short")


def only_delivery_failed(result: GateResult) -> bool:
    """Whether the exit code would be 0, if every report and push had succeeded."""
    return bool(result.undelivered) and not replace(result, undelivered=()).exit_code


def _count_states(decisions: list[Decision]) -> str:
    states = Counter(decision.state for decision in decisions)
    counts = ", ".join(f"{states[state]:,} {state}" for state in WORST_FIRST if states[state])
    return f"{plural(len(decisions), 'rule')}: {counts}"


def banner(result: GateResult, allowed: Allowed, cautions_from_notes: Sequence[str]) -> Banner:
    """Return the banner. It says to merge only if every rule passed and no caution applies."""
    verdict, code = result.verdict, result.exit_code
    if verdict and (cause := why_blocked_by_base(result)):
        tone: Tone = "error" if code == ExitCode.INCOMPLETE else "review"
        return Banner(tone, f"Do not merge yet: {cause}", f"{_count_states(verdict.decisions)}.")
    if result.has_workspaces_code:
        tone = _BLOCKED[code][0] if code in _BLOCKED else "error"
        yet = "" if code == ExitCode.FAIL else " yet"
        return Banner(tone, f"Do not merge{yet}: {why_blocked(result)}", headline(result, None))
    if code == ExitCode.INCOMPLETE:
        undelivered = only_delivery_failed(result)
        why = "the results were not delivered" if undelivered else "the run did not complete"
        return Banner("error", f"Do not merge yet: {why}", headline(result, None))
    if verdict is None or not verdict.decisions:
        return Banner("neutral", "No verdict", headline(result, None))
    detail = f"{_count_states(verdict.decisions)}."
    if is_waiting_for_approval(result):
        return Banner("review", "Do not merge yet: a sign-off is required", detail)
    failure = failure_cause(result, allowed, quote="`")
    if failure and code:
        return Banner("fail", f"Do not merge: {failure}", detail)
    if regressed := undecided_cause(result, allowed, quote="`"):
        title = f"Do not merge yet: {regressed}, but there is not enough evidence"
        return Banner("undecided", title, detail)
    if code in _BLOCKED:
        return Banner(*_BLOCKED[code], detail)
    runs = [stored.run for stored in (result.candidate, result.baseline) if stored]
    cautions = {
        **dict.fromkeys(cautions_from_notes, True),
        failure or "not every rule passed": any(
            decision.state != DecisionState.PASS for decision in verdict.decisions
        ),
        "not every rule passed in the workspace": not all_passed_in_workspace(result),
        "this command did not decide every rule": bool(verdict.rules_left),
        "a run is partial": any(run.completeness == "PARTIAL" for run in runs),
    }
    found = [caution for caution, applies in cautions.items() if applies]
    if result.signed_off:
        if Reason.APPROVAL_REQUIRED in verdict.reasons and not found:
            return Banner("pass", "OK to merge: signed off", detail)
        return Banner(
            "caution", f"Signed off, though {' and '.join(found) or 'the gate blocked'}", detail
        )
    if found:
        return Banner("caution", f"Not blocked, but {' and '.join(found)}", detail)
    return Banner("pass", "OK to merge: every rule passed", detail)


def headline(result: GateResult, allowed: Allowed | None) -> str:
    """Return the verdict in a sentence or two. If `allowed` is None, it names no case."""
    verdict = result.verdict
    if cause := why_blocked_by_base(result):
        return f"{cause.capitalize()}."
    if result.has_workspaces_code:
        local = headline(replace(result, workspace=None, undelivered=()), allowed)
        return f"{why_blocked(result).capitalize()}. Locally: {local}"
    if only_delivery_failed(result):
        delivered = headline(replace(result, undelivered=()), allowed)
        return f"A report or a push failed. {delivered}"
    if result.exit_code == ExitCode.INCOMPLETE:
        role, run = incomplete_run(result)
        return f"The {role} did not complete: {why_partial(run)}. This says nothing about quality."
    if verdict is None:
        run = result.candidate.run
        why = "this run is a part of the suite" if run.subset else "there is no policy"
        if run.imported and not run.subset:
            return "Nothing was decided. To apply a policy, use `oloproof gate --from`."
        if run.diagnoses:
            why = f"`diagnose` made this run from {run.diagnoses}"
        return f"Nothing was decided: {why}."
    if not verdict.decisions:
        return "Nothing was decided: the policy has no rule for this command."
    total, counts = len(verdict.decisions), _count_states(verdict.decisions)
    if result.signed_off:
        return f"The release was signed off. Its decisions stand ({counts})."
    if is_waiting_for_approval(result):
        return f"The policy requires a sign-off ({counts})."
    passed = all(decision.state == DecisionState.PASS for decision in verdict.decisions)
    if passed and not result.exit_code:
        if verdict.rules_left:
            return (
                f"{plural(total, 'rule')} passed, with {len(verdict.rules_left):,} left to decide."
            )
        return "The rule passed." if total == 1 else f"All {total:,} rules passed."
    if failure := allowed is not None and failure_cause(result, allowed):
        but = "" if result.exit_code else ", but the policy does not block on that"
        return f"{_capitalized(failure)}{but} ({counts})."
    if regressed := allowed is not None and undecided_cause(result, allowed):
        return f"{_capitalized(regressed)}, but there is not enough evidence to decide ({counts})."
    opening = {
        ExitCode.FAIL: "A rule failed",
        ExitCode.INSUFFICIENT_EVIDENCE: "There is not enough evidence to release",
        ExitCode.MANUAL_REVIEW: "Manual review is required",
    }.get(result.exit_code, "Not every rule passed, but the policy does not block on that")
    return f"{opening} ({counts})."


def _capitalized(clause: str) -> str:
    """Unlike `str.capitalize`, it leaves the letters of a case's id as they are."""
    return clause[0].upper() + clause[1:]


def incomplete_run(result: GateResult) -> tuple[str, Run]:
    """Return the run that stopped first, and its role. The other was only interrupted by it."""
    candidate, baseline = result.candidate.run, result.baseline and result.baseline.run
    baseline_stopped_first = candidate.completeness == "COMPLETE" or (
        baseline and candidate.stop_reason == "interrupted" != baseline.stop_reason
    )
    if baseline and baseline.completeness == "PARTIAL" and baseline_stopped_first:
        return "baseline run", baseline
    return "run", candidate
