import asyncio
import dataclasses
import functools
import io

import pytest

import oloproof
from oloproof import (
    ComparisonRule,
    ConfigError,
    GateWarning,
    IntervalThresholdRule,
    ReleasePolicy,
    TransientError,
    aevaluate,
    assert_gate,
    current_case,
    evaluate,
    evaluate_comparison,
    system,
)
from oloproof.evaluators import ExactMatch, evaluator
from support.server import Server
from support.workdir import rows

RIGHT = ExactMatch(criterion="right", field="answer")
FLOOR = IntervalThresholdRule(id="floor", metric="right", direction="min", threshold=0.8)
POLICY = ReleasePolicy(rules=[FLOOR])


@pytest.fixture(autouse=True)
def in_the_project(workdir, monkeypatch):
    monkeypatch.chdir(workdir.path)


def echo(case):
    return {"answer": case["q"]}


def run(function=echo, cases=None, **options):
    usual = {"dataset": cases or rows(30), "evaluators": [RIGHT], "policy": POLICY}
    return evaluate(system=function, **usual | options)


def test_a_passing_run_is_stored_for_the_command_line(workdir):
    workdir.project(rows(30))
    result = run(dataset="cases.jsonl", policy="release.yaml")
    assert_gate(result)
    assert (result.gate.exit_code, result.gate.release_action) == (0, "ALLOW")
    assert [(m.metric, m.n_observed) for m in result.metrics] == [("right", 30)]
    assert workdir.cli("gate", result.run.id).code == 0
    result.print(text := io.StringIO())
    assert "PASS" in text.getvalue()


def test_failures_leave_out_errors():
    result = run(lambda case: {"answer": 1 // (case["q"] - 1)}, rows(3))
    assert [case.scenario.id for case in result.failures()] == ["c0", "c2"]
    first, second, _ = result.cases()
    assert (first.execution.output, first.judgments["right"].passed) == ({"answer": -1}, False)
    assert (second.execution.status, second.failed) == ("ERROR", False)


def test_assert_gate_raises_unless_a_gate_allowed_it():
    for options in (
        {"cases": rows(30, wrong=30)},
        {"policy": None},
        {"budget": {"model_calls": 1}},
    ):
        with pytest.raises(AssertionError):
            assert_gate(run(**options))
    lenient = ReleasePolicy(rules=[FLOOR], block_on=[], warn_on=["FAIL"])
    with pytest.warns(GateWarning, match="floor"):
        assert_gate(run(cases=rows(30, wrong=30), policy=lenient))


def test_it_works_inside_a_running_loop():
    async def app(case):
        await asyncio.sleep(0)
        return echo(case)

    async def notebook():
        awaited = await aevaluate(system=app, dataset=rows(30), evaluators=[RIGHT], policy=POLICY)
        return awaited.gate.exit_code, run(app).gate.exit_code

    assert asyncio.run(notebook()) == (0, 0)


def test_cancelling_the_task_keeps_the_finished_cases(workdir):
    async def cancelled():
        async def app(case):
            if case["q"] == 3:
                task.cancel()
                await asyncio.sleep(60)
            return echo(case)

        work = aevaluate(system=app, dataset=rows(9), evaluators=[RIGHT], concurrency=1)
        task = asyncio.create_task(work)
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancelled())
    stored = workdir.store.run("latest")
    assert stored.run.status == "CANCELLED"
    assert sum(result.execution is not None for result in stored.results()) == 3


def test_only_a_function_with_a_version_is_reused():
    def count(function):
        return sum(
            case.execution.reused_from is not None for case in run(function, rows(2)).cases()
        )

    versioned = system(version="1")(lambda case: echo(case))
    assert [count(one) for one in (echo, echo, versioned, versioned)] == [0, 0, 0, 2]


def test_transient_errors_are_tried_again_and_usage_adds_up():
    attempts = []

    def app(case):
        attempts.append(case)
        current_case().usage(input_tokens=5)
        if len(attempts) < 3:
            raise TransientError("busy", retryable=True)
        return echo(case)

    [case] = run(app, rows(1)).cases()
    assert (case.execution.attempts, case.execution.input_tokens) == (3, 15)
    with pytest.raises(RuntimeError):
        current_case()


@pytest.mark.parametrize(("deterministic", "code"), [(True, 0), (False, 3)])
def test_a_custom_evaluator_decides_only_if_it_calls_no_model(deterministic, code):
    @evaluator(criterion="right", deterministic=deterministic)
    def same(case):
        return case.output == case.expected

    assert run(evaluators=[same]).gate.exit_code == code


def test_a_score_that_is_not_a_number_is_missing():
    @evaluator(value_type="score", score_range=(0, 1), deterministic=True)
    def quality(case):
        return float("nan") if case.input["q"] else 0.5

    [metric] = run(cases=rows(3), evaluators=[quality], policy=None).metrics
    assert (metric.metric, metric.estimate, metric.n_missing) == ("quality", 0.5, 2)


def test_a_system_can_be_an_endpoint():
    with Server(lambda call: echo(call.json)) as server:
        assert_gate(run({"name": "app", "version": "1", "http": {"url": server.url}}))


@pytest.mark.parametrize(
    "options",
    [
        {"dataset": "absent.jsonl"},
        {"dataset": []},
        {"evaluators": []},
        {"evaluators": [ExactMatch]},
        {"replicats": 2},
        {"function": 7},
        {"function": lambda: None},
        {"policy": ReleasePolicy(rules=[FLOOR.model_copy(update={"metric": "absent"})])},
    ],
)
def test_what_the_command_line_refuses_raises_config_error(options):
    with pytest.raises(ConfigError):
        run(**options)


def test_a_comparison_answers_for_the_whole_policy():
    better = ComparisonRule(id="better", metric="right", kind="superiority")
    result = evaluate_comparison(
        candidate_system=lambda case: echo(case),
        baseline_system=lambda case: {"answer": None},
        dataset=rows(30),
        evaluators=[RIGHT],
        policy=ReleasePolicy(rules=[FLOOR, better]),
    )
    assert_gate(result)
    assert [decision.state for decision in result.decisions] == ["PASS", "PASS"]
    assert result.comparison.differences[0].estimate == 1
    assert (result.candidate.gate.exit_code, result.baseline.gate.exit_code) == (0, 1)


def test_every_exported_name_exists():
    assert [name for name in oloproof.__all__ if not hasattr(oloproof, name)] == []


@pytest.mark.parametrize(
    ("key", "value"),
    [("policy", {}), ("evaluators", RIGHT), ("dataset", 5), ("store", 3), ("reuse", "no")],
)
def test_an_argument_of_the_wrong_type_is_refused_by_name(key, value):
    with pytest.raises(ConfigError, match=f"{key}: must be"):
        evaluate(**{"system": echo, "dataset": rows(3), "evaluators": [RIGHT], key: value})


@dataclasses.dataclass
class Tuning:
    step: int


@pytest.mark.parametrize(
    ("hold", "read"),
    [
        (lambda step: {"model": {"step": step}}, lambda held: held["model"]["step"]),
        (lambda step: [step], lambda held: held[0]),
        (lambda step: {step}, max),
        (Tuning, lambda held: held.step),
    ],
)
def test_a_change_to_the_settings_that_a_function_holds_ends_reuse(hold, read):
    def holding(held):
        return system(version="1")(lambda case: {"answer": case["q"] * read(held)})

    assert [run(holding(hold(step))).gate.exit_code for step in (1, 2)] == [0, 1]


def test_a_log_of_its_own_calls_does_not_end_reuse_but_an_edit_does():
    calls, settings = [], {"step": 1}

    @system(version="1")
    def app(case):
        calls.append(case)
        return {"answer": case["q"] * settings["step"]}

    assert ([run(app).gate.exit_code for _ in range(3)], len(calls)) == ([0, 0, 0], 30)
    settings["step"] = 2
    assert run(app).gate.exit_code == 1


def test_answers_rest_on_a_file_that_was_read_during_an_earlier_run(workdir):
    step = functools.cache(lambda: int((workdir.path / "step.txt").read_text()))
    app = system(version="1")(lambda case: {"answer": case["q"] * step()})
    for written, code in (("1", 0), ("2", 1)):
        workdir.write("step.txt", written)
        step.cache_clear()
        run(app, rows(1))
        assert run(app).gate.exit_code == code
