"""Shows each result of a run of a part of the suite, as text or as JSON events."""

from collections.abc import Iterator
from typing import Any

from oloproof.reports.case_list import judgment_text
from oloproof.reports.cases import EVERYTHING, Allowed, redacted
from oloproof.reports.failure_reasons import failure_reasons, stored_reason
from oloproof.screen import Screen
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import Completeness
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.run_record import Run
from oloproof_runner.store import CaseResult, StoredRun
from oloproof_runner.values import jsontext
from oloproof_runner.values.excerpts import truncate

# Each outcome's words and style, from the best to the worst. A case has the worst of its calls'.
_OUTCOMES = {
    "excluded": ("excluded", "dim"),
    "scored": ("scored", "bold"),
    "passed": ("passed", "green"),
    "unfinished": ("did not finish", "dim"),
    "errored": ("errored (not measured)", "yellow"),
    "failed": ("failed", "red"),
}
_MAX_REASON_LENGTH = 1000


def print_subset(stored: StoredRun, allowed: Allowed, screen: Screen) -> None:
    """Print the cases by outcome, with the failures last, and then what to do next."""
    run, groups = redact(stored.run, allowed), _by_outcome(stored)
    assert run.subset is not None
    for outcome, positions in groups.items():
        screen.heading(f"{plural(len(positions), 'case')} {_OUTCOMES[outcome][0]}")
        for result in stored.results(positions):
            _print_call(redacted(result, allowed), run, screen)
    counts = (f"{len(found):,} {_OUTCOMES[name][0]}" for name, found in reversed(groups.items()))
    screen.heading(f"{', '.join(counts)} in {run.id}")
    if run.completeness != Completeness.COMPLETE:
        detail = f": {run.stop_detail}" if run.stop_detail else "."
        screen.line(f"The run was cut short ({run.stop_reason}){detail}")
    size = f"{run.n_cases:,} of {plural(run.subset.n_suite_cases, 'case')}"
    screen.line(f"This run is a part of the suite ({size}), so it decides no rule.")
    if groups.keys() & {"failed", "errored", "unfinished"}:
        if not EVERYTHING.issubset(allowed):
            screen.line("This log has only what `egress:` lists. For the rest: --include-content")
        screen.line("After a fix, run these again with: --failed-in latest")
    else:
        screen.line("To decide the release on the whole suite: oloproof gate")


def case_events(stored: StoredRun, allowed: Allowed) -> Iterator[dict[str, Any]]:
    """Yield the keys of a `case_result` event for each case and replicate."""
    run = redact(stored.run, allowed)
    for result in (redacted(one, allowed) for one in stored.results()):
        call, reasons = result.execution, _reasons(result, run)
        yield {
            "scenario_id": result.case.scenario_id,
            "replicate": result.replicate,
            "outcome": _outcome(result, run),
            "output": result.output,
            "error_kind": call and call.error_kind,
            "error_message": call and call.error_message,
            "judgments": [
                {
                    "criterion": criterion,
                    "status": one.status,
                    "passed": one.passed,
                    "score": one.score,
                    "reason": reasons[criterion] or one.reason,
                    "error_message": one.error_message,
                }
                for criterion, one in result.judgments.items()
            ],
        }


def _outcome(result: CaseResult, run: Run) -> str:
    if result.failed or result.errored:
        return "failed" if result.failed else "errored"
    if result.execution is None or len(result.judgments) < len(run.evaluators):
        return "unfinished"
    if any(one.passed for one in result.judgments.values()):
        return "passed"
    is_scored = any(one.score is not None for one in result.judgments.values())
    return "scored" if is_scored else "excluded"


def _by_outcome(stored: StoredRun) -> dict[str, list[int]]:
    """Return the positions of the cases with each outcome, from the best outcome to the worst."""
    order, worst = list(_OUTCOMES), dict[int, int]()
    for result in stored.results():
        at = result.case.position
        worst[at] = max(worst.get(at, 0), order.index(_outcome(result, stored.run)))
    return {
        order[rank]: [at for at in worst if worst[at] == rank]
        for rank in sorted(set(worst.values()))
    }


def _reasons(result: CaseResult, run: Run) -> dict[str, str | None]:
    failures = failure_reasons(result, run)
    return {
        criterion: failures[criterion] if one.passed is False else stored_reason(one) or None
        for criterion, one in result.judgments.items()
    }


def _print_call(result: CaseResult, run: Run, screen: Screen) -> None:
    outcome, call = _outcome(result, run), result.execution
    words, style = _OUTCOMES[outcome]
    replicate = f" (replicate {result.replicate}: {words})" if run.replicates > 1 else ""
    screen.line((result.case.scenario_id, style), replicate, indent=2)
    shown = {"output": result.output}
    if outcome in ("failed", "errored"):
        shown = {"input": result.scenario.input, "expected": result.scenario.expected} | shown
    if call and call.error_kind:
        shown["error"] = ": ".join(filter(None, (call.error_kind, call.error_message)))
    for name, value in shown.items():
        if value is not None:
            screen.line((f"{name:<9}", "dim"), truncate(jsontext.as_text(value)), indent=4)
    for criterion, reason in _reasons(result, run).items():
        text = ": ".join(filter(None, (judgment_text(result.judgments[criterion]), reason)))
        screen.line(f"{criterion} {truncate(text, _MAX_REASON_LENGTH)}", indent=4)
