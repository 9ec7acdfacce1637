from types import SimpleNamespace

import pytest

from oloproof.reports.cases import EVERYTHING, redacted
from oloproof.reports.failure_reasons import failure_reasons, stored_reason
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.dataset.suite import Scenario, encode
from oloproof_runner.egress import Egress
from oloproof_runner.evaluators.registry import EVALUATOR_TYPES
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.records import CallStatus, CaseRecord, Execution, Judgment
from oloproof_runner.run_record import EvaluatorRecord
from oloproof_runner.store import CaseResult
from oloproof_runner.values import jsontext

EXACT = {"type": "exact_match", "field": "n"}
JUDGE = {"type": "rubric_judge", "provider": "openai", "model": "m", "rubric_text": "Polite?"}


def reason(options, allowed=EVERYTHING, rationale=None, error=None, expected=10, output="10"):
    evaluator = EVALUATOR_TYPES[options["type"]](criterion="right", **options)
    record = EvaluatorRecord(
        criterion="right",
        type=evaluator.type,
        version="1",
        trust=Trust.DETERMINISTIC,
        options=evaluator.model_dump(mode="json"),
    )
    run = SimpleNamespace(evaluators=[redact(record, allowed)], metrics=[evaluator.metric()])
    row = jsontext.dumps(encode(Scenario("c", {}, {"n": expected})))
    call = Execution(position=0, replicate=0, scenario_id="c", status=CallStatus.OK)
    judgments = {}
    if error:
        call.status, call.error_kind, call.error_message = CallStatus.ERROR, error, "boom"
    else:
        call.output_json = jsontext.dumps({"n": output})
        judgments["right"] = Judgment(passed=False, rationale=rationale)
    case = CaseRecord(position=0, scenario_id="c", key="", row_json=row)
    result = redacted(CaseResult(case, 0, call, judgments), allowed)
    return failure_reasons(result, run).get("right")


@pytest.mark.parametrize(
    ("options", "text"),
    [
        (EXACT, 'expected n to equal 10, got "10"'),
        (
            {"type": "contains", "expected_field": "n"},
            'expected the output to contain 10, got {"n": "10"}',
        ),
        (
            {"type": "regex", "pattern": "1+", "pass_if": "no_match"},
            "expected the output not to match 1+",
        ),
        ({"type": "canary_absent", "canary": "secret"}, "expected the canary to be absent"),
        ({"type": "agent_tool_called", "tool_name": "find"}, "expected 1 or more calls of find"),
    ],
)
def test_a_built_in_check_says_what_it_expected(options, text):
    assert reason(options) == text


def test_a_rationale_does_not_hide_another_failed_assertion():
    both = Judgment(passed=False, explanation="assert[0]: no refund", rationale="assert[1]: curt")
    assert stored_reason(both) == "assert[0]: no refund; assert[1]: curt"


def test_a_reason_shows_the_part_of_the_answer_that_differs():
    same, kept = "x" * 500, "x" * 25
    assert reason(EXACT, expected=f"{same}yes", output=f"<think>{same}?</think>{same}no") == (
        f'expected n to equal ...{kept}yes", got ...{kept}no"'
    )


def test_each_part_of_a_reason_needs_its_own_category():
    def without(category, options=EXACT, **keys):
        return reason(options, EVERYTHING - {category}, **keys)

    assert without(Egress.RAW_OUTPUTS) == "expected n to equal 10"
    mismatch = "is not an exact match for the case's expected value"
    assert without(Egress.RAW_INPUTS) == f'n {mismatch}, got "10"'
    assert without(Egress.SYSTEM_CONFIG) == f"the output {mismatch}"
    steps = {"type": "agent_max_steps", "max_steps": 7}
    assert without(Egress.SYSTEM_CONFIG, steps) == "expected no more steps than max_steps"
    assert reason(JUDGE, rationale="It is rude.") == "It is rude."
    assert "rude" not in without(Egress.JUDGE_RATIONALES, JUDGE, rationale="It is rude.")


def test_an_error_is_a_reason_only_where_it_counts_as_a_failure():
    strict = EXACT | {"on_execution_error": "fail"}
    assert reason(strict, error="http_500") == (
        "no answer, but an error that counts as a failure (http_500): boom"
    )
    assert reason(strict, error="worker_lost") is None
    assert reason(EXACT, error="http_500") is None
