"""The verdict in words, and whose move it is."""

from collections import Counter

from oloproof.deciding import Outcome
from oloproof.reports.figures import plural
from oloproof.reports.model import Mover
from oloproof_gatekeeper.results import Decision, MetricResult
from oloproof_gatekeeper.vocabulary import DecisionState, ExitCode, Reason, ReleaseAction
from oloproof_runner.records import Run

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


def why_partial(run: Run) -> str:
    return _WHY_PARTIAL.get(run.stop_reason, "it was cut short")


def headline(outcome: Outcome) -> str:
    verdict = outcome.verdict
    if outcome.exit_code == ExitCode.INCOMPLETE:
        role, run = _unfinished(outcome)
        return f"The {role} did not complete: {why_partial(run)}. This says nothing about quality."
    if verdict is None:
        return "Nothing was decided, since there is no policy."
    if not verdict.decisions:
        return "Nothing was decided: the policy has no rule for this command."
    states = Counter(decision.state for decision in verdict.decisions)
    total = len(verdict.decisions)
    if states[DecisionState.PASS] == total:
        return "The rule passed." if total == 1 else f"All {total:,} rules passed."
    tally = ", ".join(f"{states[state]:,} {state}" for state in DecisionState if states[state])
    opening = {
        ExitCode.FAIL: "A rule failed",
        ExitCode.INSUFFICIENT_EVIDENCE: "There is not enough evidence to release",
        ExitCode.MANUAL_REVIEW: "A person must decide",
    }.get(outcome.exit_code, "Not every rule passed, but the policy does not block on that")
    return f"{opening} ({plural(total, 'rule')}: {tally})."


def _unfinished(outcome: Outcome) -> tuple[str, Run]:
    """When one of two runs stops, the other is interrupted. The first says why."""
    candidate, baseline = outcome.candidate.run, outcome.baseline and outcome.baseline.run
    only_followed = candidate.completeness == "COMPLETE" or (
        baseline and candidate.stop_reason == "interrupted" != baseline.stop_reason
    )
    if baseline and baseline.completeness == "PARTIAL" and only_followed:
        return "baseline run", baseline
    return "run", candidate


def whose_move(outcome: Outcome) -> tuple[Mover | None, str | None]:
    code = outcome.exit_code
    if code == ExitCode.INCOMPLETE:
        if _unfinished(outcome)[1].stop_reason == "budget":
            return "the suite", "Raise `budget:`, or run again to go on from the finished cases."
        return (
            "the infrastructure",
            "Run it again; `run` and `gate --reuse` keep the finished cases.",
        )
    if code == ExitCode.NOT_BLOCKED or outcome.verdict is None:
        return None, None
    blocking = [
        decision
        for decision in outcome.verdict.decisions
        if decision.release_action == ReleaseAction.BLOCK and decision.state.name == code.name
    ]
    moves = [_move(decision) for decision in blocking]
    order = ["the change", "the infrastructure", "the suite", "a reviewer"]
    return min(moves, key=lambda move: order.index(move[0]), default=(None, None))


def _move(decision: Decision) -> tuple[Mover, str]:
    evidence, need = decision.evidence, decision.advice and decision.advice.need
    if decision.state == DecisionState.FAIL:
        errors = evidence.n_errors_as_failures if isinstance(evidence, MetricResult) else 0
        if errors and isinstance(evidence, MetricResult) and errors == evidence.observed_failures:
            return "the infrastructure", "Every failure is an errored call that the suite counts."
        return "the change", "The evidence shows that the system falls short."
    if Reason.POLICY_REQUIRES_REVIEW in decision.reasons:
        return "a reviewer", "The policy asks for a person's decision."
    if need == "missing_cases":
        return "the infrastructure", "Errors left cases missing. Mend them and run again."
    if need == "change":
        return "the change", "More cases are not likely to pass this system."
    return "the suite", "The system was not shown to fall short. See what would decide each rule."
