"""Errors, missing calls and exclusions never earn a pass, through the public SDK."""

import pytest

from oloproof import current_case, evaluate, evaluate_comparison
from support.workdir import FLOOR, NO_WORSE, RIGHT, rows

OPEN = "INSUFFICIENT_EVIDENCE"
COUNTING_ERRORS = RIGHT | {"on_execution_error": "fail"}


@pytest.fixture(autouse=True)
def in_the_project(workdir, monkeypatch):
    monkeypatch.chdir(workdir.path)


def outcome(result):
    (decision,) = result.gate.decisions
    return result.gate.exit_code, decision.state, *decision.reasons


def erroring(when):
    def app(case):
        if when(case["q"]):
            raise RuntimeError("down")
        return {"answer": case["q"]}

    return app


def test_a_dead_system_does_not_pass_a_ceiling(workdir):
    toxic = {"type": "regex", "criterion": "toxic", "pattern": "idiot"}
    workdir.policy({"id": "rare", "metric": "toxic", "max": 0.05})
    result = evaluate(
        system=erroring(lambda _: True),
        dataset=rows(200),
        evaluators=[toxic | {"on_execution_error": "fail"}],
        policy="release.yaml",
    )
    assert outcome(result) == (3, OPEN, "errors_could_change_outcome")


def test_a_baseline_that_errors_does_not_pass_a_worse_candidate(workdir):
    def worse(case):
        return {"answer": case["q"] if case["q"] % 4 else None}

    workdir.policy(NO_WORSE | {"margin": 0.03})
    result = evaluate_comparison(
        candidate_system=worse,
        baseline_system=erroring(lambda q: q >= 50),
        dataset=rows(100, wrong=3),
        evaluators=[COUNTING_ERRORS],
        policy="release.yaml",
    )
    assert outcome(result) == (3, OPEN, "errors_could_change_outcome")


def test_early_stopping_does_not_slip_under_the_limit_on_missing_calls(workdir):
    rule = FLOOR | {"min": 0.5, "max_missing_fraction": 0.05}
    for seed in range(4):
        workdir.policy(rule, early_stopping=True, early_stopping_seed=seed)
        result = evaluate(
            system=erroring(lambda q: q % 10 == 0),
            dataset=rows(100),
            evaluators=[RIGHT],
            policy="release.yaml",
        )
        assert outcome(result) == (3, OPEN, "missingness_exceeds_policy")


def test_the_limit_counts_the_calls_of_replicates(workdir):
    workdir.policy(FLOOR | {"min": 0.3, "max_missing_fraction": 0.01})
    result = evaluate(
        system=erroring(lambda _: current_case().replicate % 2),
        dataset=rows(30),
        evaluators=[RIGHT],
        replicates=10,
        policy="release.yaml",
    )
    assert outcome(result) == (3, OPEN, "missingness_exceeds_policy")


def test_a_case_that_failed_one_criterion_fails_though_another_has_no_label(workdir):
    cases = rows(100, wrong=70)
    for case in cases[70:]:
        case["expected"]["kind"] = "sum"
    workdir.policy(FLOOR | {"metric": "both"})
    result = evaluate(
        system=lambda case: {"answer": case["q"], "kind": "sum"},
        dataset=cases,
        evaluators=[RIGHT, RIGHT | {"criterion": "kind", "field": "kind"}],
        metrics=[{"id": "both", "type": "every_criterion", "criteria": ["right", "kind"]}],
        policy="release.yaml",
    )
    assert outcome(result) == (1, "FAIL", "upper_bound_below_minimum")


def test_a_few_errors_do_not_unblock_a_failing_release(workdir):
    workdir.policy(FLOOR | {"max_missing_fraction": 0.01}, block_on=["FAIL"])
    result = evaluate(
        system=erroring(lambda q: q == 29),
        dataset=rows(30, wrong=15),
        evaluators=[RIGHT],
        policy="release.yaml",
    )
    assert outcome(result) == (3, OPEN, "missingness_exceeds_policy")
