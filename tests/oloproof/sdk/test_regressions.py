import pytest

from oloproof import (
    ConfigError,
    RegressionsRule,
    ReleasePolicy,
    assert_gate,
    current_case,
    evaluate_comparison,
)
from oloproof.evaluators import ExactMatch
from support.workdir import rows


def old(case):
    return {"answer": case["q"]}


def new(case):
    if case["q"] == 2:
        raise ValueError
    is_wrong = case["q"] == 1 or (case["q"] == 0 and current_case().replicate == 0)
    return {"answer": "wrong" if is_wrong else case["q"]}


def test_the_result_lists_each_suspect_with_its_calls(tmp_path):
    rules = [RegressionsRule(id=f"at-most-{n}", metric="right", max_regressions=n) for n in (0, 9)]
    result = evaluate_comparison(
        candidate_system=new,
        baseline_system=old,
        dataset=rows(30),
        evaluators=[ExactMatch(criterion="right", field="answer")],
        policy=ReleasePolicy(rules=rules),
        store=tmp_path,
    )

    found = result.regressions("at-most-0")
    (broken,), (flaky,), (errored,) = found.confirmed, found.flaky, found.unresolved
    assert (found.state, broken.id, flaky.id, errored.id) == ("FAIL", "c1", "c0", "c2")
    assert [call.output["answer"] for call in broken.candidate] == ["wrong"] * 14
    assert [call.output["answer"] for call in broken.baseline] == [1] * 5
    assert [call.failed for call in flaky.candidate][:2] == [True, False]
    assert errored.reason == "missing_in_candidate"
    with pytest.raises(ConfigError, match="name one of the regressions rules: at-most-0, at-"):
        result.regressions()
    with pytest.raises(AssertionError, match="c1"):
        assert_gate(result)


def test_a_baseline_whose_repeats_fail_with_another_model_clears_no_suspect(tmp_path):
    def switched(case):
        is_repeat = current_case().replicate > 0
        current_case().usage(model="small" if is_repeat else "large")
        return {"answer": "wrong" if is_repeat else case["q"]}

    result = evaluate_comparison(
        candidate_system=lambda case: {"answer": case["q"] or "wrong"},
        baseline_system=switched,
        dataset=rows(3),
        evaluators=[ExactMatch(criterion="right", field="answer")],
        policy=ReleasePolicy(rules=[RegressionsRule(id="nothing-broke", metric="right")]),
        store=tmp_path,
    )
    assert (result.gate.exit_code, result.decisions[0].reasons) == (3, ["baseline_not_distinct"])
