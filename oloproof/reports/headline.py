"""The verdict in words, and whose move it is."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from oloproof.decisions.result import GateResult
from oloproof.reports.figures import plural
from oloproof.reports.model import Banner, Mover, Tone
from oloproof_gatekeeper.results import Decision, Difference, Estimate, MetricResult
from oloproof_gatekeeper.vocabulary import DecisionState, ExitCode, Reason, ReleaseAction
from oloproof_runner.records import Run
from oloproof_runner.store.queries.cases import count_errors

_WHY_PARTIAL = {
    "budget": "its budget was spent",
    "interrupted": "it was interrupted",
    "max_runtime": "it reached --max-runtime",
    "too_many_errors": "too many calls in a row ended in an error",
    "contract_broken": "the system or an evaluator broke its contract",
    "harness_error": "the harness hit an error",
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
    ExitCode.MANUAL_REVIEW: ("review", "Do not merge yet: a person must decide"),
}
_WHAT_IS_REUSED = "`run --estimate` counts the calls that `run` and `gate --reuse` would reuse."
# The system was reached, and what it gave is no answer. Running it again mends none of these.
_OF_THE_SYSTEM = (
    *("token_limit", "refused", "tool_call", "unfinished", "reasoning_unclosed"),
    *("field_absent", "output_is_text", "output_type_unchecked"),
)
_NO_ANSWER: dict[Mover, str] = {
    "the change": "The system's replies held no answer to score. The errors give the cause.",
    "the suite": "The baseline's replies held no answer to score. The errors give the cause.",
}


def why_partial(run: Run) -> str:
    return _WHY_PARTIAL.get(run.stop_reason, "it was cut short")


def _only_undelivered(outcome: GateResult) -> bool:
    """Whether the exit code would be 0, had every report and push gone out."""
    return bool(outcome.undelivered) and not replace(outcome, undelivered=()).exit_code


def _tally(decisions: list[Decision]) -> str:
    states = Counter(decision.state for decision in decisions)
    tally = ", ".join(f"{states[state]:,} {state}" for state in WORST_FIRST if states[state])
    return f"{plural(len(decisions), 'rule')}: {tally}"


def banner(outcome: GateResult, noted: Sequence[str]) -> Banner:
    """It says to merge only when every rule of an unweakened policy passed on whole runs."""
    verdict, code = outcome.verdict, outcome.exit_code
    if code == ExitCode.INCOMPLETE:
        undelivered = _only_undelivered(outcome)
        why = "the results were not delivered" if undelivered else "the run did not complete"
        return Banner("error", f"Do not merge yet: {why}", headline(outcome))
    if verdict is None or not verdict.decisions:
        return Banner("neutral", "No verdict", headline(outcome))
    detail = f"{_tally(verdict.decisions)}."
    if code in _BLOCKED:
        return Banner(*_BLOCKED[code], detail)
    runs = [stored.run for stored in (outcome.candidate, outcome.baseline) if stored]
    cautions = {
        **dict.fromkeys(noted, True),
        "not every rule passed": any(d.state != DecisionState.PASS for d in verdict.decisions),
        "not every rule was decided here": bool(verdict.rules_left),
        "a run is partial": any(run.completeness == "PARTIAL" for run in runs),
    }
    if found := [caution for caution, applies in cautions.items() if applies]:
        return Banner("caution", f"Nothing blocks, but {' and '.join(found)}", detail)
    return Banner("pass", "OK to merge: every rule passed", detail)


def headline(outcome: GateResult) -> str:
    verdict = outcome.verdict
    if _only_undelivered(outcome):
        return f"A report or a push failed. {headline(replace(outcome, undelivered=()))}"
    if outcome.exit_code == ExitCode.INCOMPLETE:
        role, run = _unfinished(outcome)
        return f"The {role} did not complete: {why_partial(run)}. This says nothing about quality."
    if verdict is None:
        return "Nothing was decided, since there is no policy."
    if not verdict.decisions:
        return "Nothing was decided: the policy has no rule for this command."
    total = len(verdict.decisions)
    if all(decision.state == DecisionState.PASS for decision in verdict.decisions):
        if verdict.rules_left:
            return (
                f"{plural(total, 'rule')} passed, with {len(verdict.rules_left):,} left to decide."
            )
        return "The rule passed." if total == 1 else f"All {total:,} rules passed."
    opening = {
        ExitCode.FAIL: "A rule failed",
        ExitCode.INSUFFICIENT_EVIDENCE: "There is not enough evidence to release",
        ExitCode.MANUAL_REVIEW: "A person must decide",
    }.get(outcome.exit_code, "Not every rule passed, but the policy does not block on that")
    return f"{opening} ({_tally(verdict.decisions)})."


def _unfinished(outcome: GateResult) -> tuple[str, Run]:
    """When one of two runs stops, the other is interrupted. The first says why."""
    candidate, baseline = outcome.candidate.run, outcome.baseline and outcome.baseline.run
    only_followed = candidate.completeness == "COMPLETE" or (
        baseline and candidate.stop_reason == "interrupted" != baseline.stop_reason
    )
    if baseline and baseline.completeness == "PARTIAL" and only_followed:
        return "baseline run", baseline
    return "run", candidate


def whose_move(outcome: GateResult) -> tuple[Mover | None, str | None]:
    code = outcome.exit_code
    if _only_undelivered(outcome):
        return "the infrastructure", "Mend what failed. `gate RUN` then delivers with no new call."
    if code == ExitCode.INCOMPLETE:
        reason = _unfinished(outcome)[1].stop_reason
        if reason == "contract_broken":
            return "the change", "Return what the config declares, or change the declaration."
        if reason == "budget":
            return "the suite", f"Raise `budget:`, and run it again. {_WHAT_IS_REUSED}"
        if reason == "too_many_errors" and (erring := _behind_errors(outcome)) in _NO_ANSWER:
            return erring, _NO_ANSWER[erring]
        return "the infrastructure", f"Run it again. {_WHAT_IS_REUSED}"
    if code == ExitCode.NOT_BLOCKED or outcome.verdict is None:
        return None, None
    blocking = [
        decision
        for decision in outcome.verdict.decisions
        if decision.release_action == ReleaseAction.BLOCK and decision.state.name == code.name
    ]
    erring = _behind_errors(outcome)
    moves = [_move(decision, erring) for decision in blocking]
    order = ["the change", "the infrastructure", "the suite", "a reviewer"]
    return min(moves, key=lambda move: order.index(move[0]), default=(None, None))


def _behind_errors(outcome: GateResult) -> Mover | None:
    """Return who can mend the most errors. None if the runs are whole and have none."""
    counts: Counter[Mover] = Counter()
    for stored, owner in zip((outcome.candidate, outcome.baseline), _NO_ANSWER, strict=True):
        if stored is None:
            continue
        for cause, count in count_errors(stored).items():
            counts[owner if cause in _OF_THE_SYSTEM else "the infrastructure"] += count
        if stored.run.completeness == "PARTIAL":
            counts.setdefault("the infrastructure", 0)
    return max(sorted(counts), key=counts.__getitem__, default=None)


def _lost_only_to_errors(evidence: Estimate | None) -> bool:
    if isinstance(evidence, Difference):
        return 0 < evidence.baseline_only_by_error == evidence.baseline_only
    return isinstance(evidence, MetricResult) and (
        0 < evidence.n_errors_as_failures == evidence.observed_failures
    )


def _move(decision: Decision, erring: Mover | None) -> tuple[Mover, str]:
    evidence, need = decision.evidence, decision.advice and decision.advice.need
    if decision.state == DecisionState.FAIL:
        if _lost_only_to_errors(evidence) and erring == "the change":
            return erring, _NO_ANSWER[erring]
        if _lost_only_to_errors(evidence):
            return "the infrastructure", "Every failure is an errored call that the suite counts."
        return "the change", "The evidence shows that the system falls short."
    if Reason.POLICY_REQUIRES_REVIEW in decision.reasons:
        return "a reviewer", "The policy asks for a person's decision."
    if Reason.EVIDENCE_STALE in decision.reasons:
        return "the change", "No run has measured the project as it is today."
    if Reason.BASELINE_NOT_DISTINCT in decision.reasons:
        return "the suite", "Nothing shows that the baseline is another system."
    if need == "missing_cases" and erring is None:
        return "the suite", "Some cases have no result, though nothing ended in an error."
    if need == "missing_cases" and erring in _NO_ANSWER:
        return erring, _NO_ANSWER[erring]
    if need == "missing_cases":
        return "the infrastructure", "Errors left cases missing. Mend them and run again."
    if need == "baseline" and evidence:
        return "the suite", "The baseline holds too few of the cases."
    if need == "baseline":
        return "the suite", "A rule compares with a baseline, and the job gave none."
    if need == "change":
        return "the change", "More cases are not likely to pass this system."
    return "the suite", "The system was not shown to fall short. See what would decide each rule."
