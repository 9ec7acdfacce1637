"""Apps that run in plain Python, through the command line and through the SDK."""

import asyncio
import os
import runpy
import signal
import threading
import time

import pytest

from oloproof import aevaluate, evaluate
from oloproof.evaluators import ExactMatch
from support.workdir import rows

RIGHT = ExactMatch(criterion="right", field="answer")
BOUND = """
import asyncio, re, signal, sqlite3, time
from oloproof import evaluator, rag_system, system

database = sqlite3.connect(":memory:")

def select(case):
    return {"answer": database.execute("SELECT ?", [case["q"]]).fetchone()[0]}

def sets_a_handler(case):
    signal.signal(signal.SIGUSR2, signal.signal(signal.SIGUSR2, lambda *_: None))
    return {"answer": case["q"]}

def uses_a_loop(case):
    run = asyncio.run if case["q"] % 2 else asyncio.get_event_loop().run_until_complete
    return run(asyncio.sleep(0, {"answer": case["q"]}))

@rag_system(name="app", depth=1, top_k=1)
class Staged:
    def retrieve(self, case, depth):
        return {"depth": 1, "candidates": [{"doc_id": select(case)["answer"]}]}

    async def generate(self, case, context):
        return select(case)

@system(timeout_s=2)
def hangs(case):
    exec(case.get("hang", ""))
    return select(case)

@evaluator(deterministic=True)
def right(case):
    return select(case.input) == case.output

@evaluator(deterministic=True, criterion="right")
async def right_later(case):
    return right(case)
"""
DATA = """
import collections, dataclasses, datetime, decimal, enum, pathlib, types, uuid

class Mood(enum.Enum):
    GLAD = "glad"

@dataclasses.dataclass
class Reply:
    answer: int
    rest: object

def answer(case):
    day = datetime.date(2026, 3, 4)
    amounts = collections.deque(map(decimal.Decimal, ["0.1", "0.12345678901234567891"]))
    names = types.SimpleNamespace(path=pathlib.PurePath("a/b"), id=uuid.UUID(int=0))
    return Reply(case["q"], {Mood.GLAD: {10, 9}, day: Mood.GLAD, "amounts": amounts, "in": names})
"""


@pytest.fixture(params=["child", "sdk"])
def run(request, workdir, monkeypatch):
    """Run one of the app's functions, and return each case's result."""
    monkeypatch.chdir(workdir.path)

    def in_a_child(name, cases, check, concurrency):
        how = {"rag": {"object": "app:Staged"}} if name == "Staged" else {"callable": f"app:{name}"}
        own = {"evaluators": [{"type": "python", "function": f"app:{check}"}]} if check else {}
        workdir.write("cases.jsonl", cases)
        workdir.config(system={"name": "app", **how}, concurrency=concurrency, **own)
        workdir.cli("run")
        return list(workdir.store.run("latest").results())

    def in_the_sdk(name, cases, check, concurrency):
        app = runpy.run_path("app.py", run_name="app")
        options = {"evaluators": [app.get(check, RIGHT)], "concurrency": concurrency}
        try:
            return evaluate(system=app[name], dataset=cases, **options).cases()
        finally:
            if "database" in app:
                app["database"].close()

    def run(name, *, app=BOUND, cases=None, check=None, **concurrency):
        workdir.write("app.py", app)
        host = in_a_child if request.param == "child" else in_the_sdk
        return host(name, cases or rows(4), check, concurrency)

    return run


def verdicts(results):
    return [
        result.execution.error_message or result.judgments["right"].passed for result in results
    ]


@pytest.mark.parametrize("name", ["select", "sets_a_handler", "uses_a_loop", "Staged"])
def test_at_concurrency_1_a_blocking_app_has_the_main_thread(run, name):
    assert verdicts(run(name, system=1)) == [True] * 4


@pytest.mark.parametrize(("check", "judge"), [("right", 1), ("right_later", 4)])
def test_an_evaluator_can_share_the_apps_connection(run, check, judge):
    assert verdicts(run("select", check=check, system=1, judge=judge)) == [True] * 4


@pytest.mark.parametrize("name", ["select", "sets_a_handler"])
def test_at_a_higher_concurrency_the_error_suggests_1(run, name):
    assert all("set concurrency.system to 1" in error for error in verdicts(run(name)))


def test_each_thread_has_an_event_loop(run):
    assert verdicts(run("uses_a_loop", cases=rows(12), system=2)) == [True] * 12


@pytest.mark.parametrize("hang", ["time.sleep(600)", "while True: pass"])
def test_a_hang_on_the_main_thread_costs_only_its_case(run, hang):
    cases = rows(2)
    cases[0]["input"]["hang"] = hang
    assert verdicts(run("hangs", cases=cases, system=1)) == ["no result within 2 s", True]


@pytest.mark.parametrize("run", ["child"], indirect=True)
def test_a_hang_that_no_signal_ends_costs_a_restart(run):
    cases = rows(2)
    cases[0]["input"]["hang"] = "signal.signal(signal.SIGURG, signal.SIG_IGN); time.sleep(600)"
    assert verdicts(run("hangs", cases=cases, system=1)) == ["no result within 2 s", True]


def test_ordinary_data_is_converted(run):
    [result] = run("answer", app=DATA, cases=rows(1))
    names = {"path": "a/b", "id": "00000000-0000-0000-0000-000000000000"}
    rest = {"glad": [9, 10], "2026-03-04": "glad", "amounts": [0.1, "0.12345678901234567891"]}
    assert result.output == {"answer": 0, "rest": rest | {"in": names}}


def test_no_evaluator_runs_beside_a_call_that_is_timed(workdir):
    judging, overlaps = [], []

    def answer(case):
        for _ in range(3):
            overlaps.extend(judging)
            time.sleep(0.003)

    def right(case):
        judging.append(case)
        time.sleep(0.02)
        return judging.pop() is not None

    p50 = {"id": "p50", "type": "quantile", "source": "latency_ms", "quantile": 0.5}
    options = {"evaluators": [right], "metrics": [p50], "store": workdir.path}
    assert verdicts(evaluate(system=answer, dataset=rows(30), **options).cases()) == [True] * 30
    assert not overlaps


def on_the_main_thread(case):
    asyncio.run(asyncio.sleep(0))
    return {"answer": case["q"] if threading.current_thread() is threading.main_thread() else None}


def test_a_notebook_lends_its_thread_and_keeps_its_loop(workdir):
    options = {"dataset": rows(2), "evaluators": [RIGHT], "concurrency": 1, "store": workdir.path}

    async def cell():
        before = asyncio.get_running_loop(), asyncio.current_task()
        blocking = evaluate(system=on_the_main_thread, **options)
        assert (asyncio.get_event_loop(), asyncio.current_task()) == before
        # A loop that is not blocked keeps its thread, since it may be serving the app.
        awaited = await aevaluate(system=on_the_main_thread, **options)
        return verdicts(blocking.cases()), verdicts(awaited.cases())

    assert asyncio.run(cell()) == ([True, True], [False, False])


def test_ctrl_c_during_a_call_on_the_main_thread_cancels_the_run(workdir):
    def interrupted(case):
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(60)

    options = {"dataset": rows(2), "evaluators": [RIGHT], "store": workdir.store.home}
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            evaluate(system=interrupted, concurrency=1, **options)
    finally:
        signal.signal(signal.SIGINT, before)
    assert workdir.store.run("latest").run.status == "CANCELLED"
