"""Why a case failed.

Where the stored reason is withheld, or the run is of a format that kept none, one is derived from
what the reader may see: the evaluator's options, the row and the output.
"""

from contextlib import suppress
from typing import Any

from oloproof_runner.evaluators.near_misses import NEAR_MISSES
from oloproof_runner.records import CHAT_KINDS, NOT_SYSTEM_ERRORS, Execution, Judgment
from oloproof_runner.run_record import IMPORTED, IMPORTED_CHECK, EvaluatorRecord, Run
from oloproof_runner.store import CaseResult
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import ABSENT, pick
from oloproof_runner.values.excerpts import excerpt
from oloproof_runner.values.reasoning import UnclosedReasoningError, final_answer

MAX_REASON_LENGTH = 500
_MAX_VALUE_LENGTH = 100
# Braces name an option. Where its value was withheld, the option's name stands in for it.
_EXPECTATIONS = {
    "json_schema": "the output to be valid under the schema",
    "canary_absent": "the canary to be absent",
    "agent_max_steps": "no more steps than {max_steps}",
    "agent_tool_called": "{min_calls} or more calls of {tool_name}",
    "agent_no_tool_loop": "no more identical tool calls in a row than {max_repeats}",
    "agent_tool_sequence": "the tool calls that the case lists",
    "agent_no_undeclared_tool": "only the tools that the case lists",
    "agent_constraints_satisfied": "the agent's recorded checks to pass",
    "agent_route": "the route that the case lists",
    "agent_tool_permissions": "each agent to call only its own tools",
    "agent_max_handoffs": "no more handoffs than {max_handoffs}",
    "hit_rate": "a relevant item among the first {k}",
    "citation_validity": "every citation to name a passage of the context",
    "predictive_correct": "the case's label",
    "predictive_precision": "a case predicted positive to be positive",
    "predictive_recall": "a positive case to be predicted positive",
}


class _Options(dict[str, str]):
    def __missing__(self, name: str) -> str:
        return name


def stored_reason(judgment: Judgment, otherwise: str = "") -> str:
    """Return the judgment's own reason or else `otherwise`, with any near miss."""
    # `assertions` has both when a check and a judge fail the same case.
    text = "; ".join(filter(None, (judgment.explanation, judgment.rationale))) or otherwise
    near_miss = NEAR_MISSES.get(judgment.near_miss or "")
    if near_miss is None or near_miss.option in text:
        return text
    return f"{text}: {near_miss}" if text else str(near_miss)


def failure_reasons(case_result: CaseResult, run: Run) -> dict[str, str]:
    """Return why each criterion that a call failed did so, counting `on_execution_error: fail`.

    The reasons quote both arguments, so redact them first for any reader but the user.
    """
    errors_fail = {spec.id for spec in run.metrics if spec.on_execution_error == "fail"}
    reasons = {}
    for evaluator in run.evaluators:
        judgment = case_result.judgments.get(criterion := evaluator.criterion)
        if judgment and judgment.passed is False:
            reasons[criterion] = stored_reason(judgment, _expectation(evaluator, case_result))
        elif criterion in errors_fail and (error := _error(case_result.execution, judgment, run)):
            reasons[criterion] = error
    return reasons


def _error(call: Execution | None, judgment: Judgment | None, run: Run) -> str | None:
    if judgment is None and call and call.error_kind not in (None, *NOT_SYSTEM_ERRORS):
        cause, message = call.error_kind, call.error_message
    elif judgment and judgment.reason == "tool_call" and run.system.kind in CHAT_KINDS:
        cause, message = judgment.reason, judgment.error_message
    else:
        return None
    text = f"no answer, but an error that counts as a failure ({cause})"
    return text + (f": {message}" if message else "")


def _expectation(evaluator: EvaluatorRecord, case_result: CaseResult) -> str:
    kind, options = evaluator.type, evaluator.options
    if kind in ("exact_match", "contains"):
        return _mismatch(evaluator, case_result)
    if kind == "regex":
        if not options:
            return "the output failed a check on a pattern"
        verb = "not to match" if options.get("pass_if") == "no_match" else "to match"
        return f"expected {options.get('field') or 'the output'} {verb} {options['pattern']}"
    if template := _EXPECTATIONS.get(kind):
        known = _Options({name: str(value) for name, value in options.items()})
        return f"expected {template.format_map(known)}"
    if kind == "python":
        return "the evaluator's function returned False"
    if kind in (IMPORTED, IMPORTED_CHECK):
        return ""
    return f"{kind} failed it, with no reason that can be shown here"


def _mismatch(evaluator: EvaluatorRecord, case_result: CaseResult) -> str:
    options, call = evaluator.options, case_result.execution
    field = options.get("field")
    wanted = found = ABSENT
    # Without the options, it is not known which fields were compared.
    if options.get("value") is not None:
        wanted = options["value"]
    elif options and case_result.case.row_json is not None:
        wanted = pick(case_result.scenario.expected, options.get("expected_field") or field)
    if options and call and call.output_json is not None:
        found = pick(call.output, field)
    ours, theirs = _quoted(found), _quoted(wanted)
    subject, is_exact = field or "the output", evaluator.type == "exact_match"
    got = f", got {excerpt(ours, theirs, _MAX_VALUE_LENGTH)}" if ours else ""
    if theirs is None:
        problem = "is not an exact match for" if is_exact else "does not contain"
        return f"{subject} {problem} the case's expected value{got}"
    verb = "equal" if is_exact else "contain"
    return f"expected {subject} to {verb} {excerpt(theirs, ours, _MAX_VALUE_LENGTH)}{got}"


def _quoted(value: Any) -> str | None:
    """Return a value's final answer as JSON, so that the text "10" differs from the number 10."""
    if value is ABSENT:
        return None
    with suppress(UnclosedReasoningError):
        value = final_answer(value)
    return jsontext.readable(value)
