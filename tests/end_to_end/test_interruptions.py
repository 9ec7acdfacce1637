import asyncio
import signal
import subprocess

import duckdb
import pytest

from support.server import Server, reply
from support.workdir import FLOOR, finish, rows, wait_until


class Stalling:
    """Answers the first ten cases, and the others only once released."""

    released = False

    async def __call__(self, call):
        while call.json["q"] >= 10 and not self.released:
            await asyncio.sleep(0.01)
        return {"answer": call.json["q"]}


def start_and_stall(workdir, server):
    workdir.project(rows(100), url=server.url, concurrency={"system": 1})
    process = workdir.spawn("run")
    wait_until(lambda: len(server.calls) == 11)
    return process


def summary(workdir):
    shown = workdir.cli("inspect", "latest", "--json").json
    [metric] = shown["metrics"]
    return shown["status"], shown["completeness"], metric["n_observed"], metric["n_missing"]


@pytest.mark.parametrize(
    ("number", "code", "status"),
    [
        (signal.SIGINT, 5, "CANCELLED"),
        (signal.SIGTERM, 5, "CANCELLED"),
        (signal.SIGKILL, -9, "RUN_ERROR"),
    ],
)
def test_a_signal_keeps_the_finished_cases(workdir, number, code, status):
    with Server(Stalling()) as server:
        process = start_and_stall(workdir, server)
        assert summary(workdir) == ("RUNNING", "PARTIAL", 10, 90)
        process.send_signal(number)
        assert finish(process).code == code
        assert summary(workdir) == (status, "PARTIAL", 10, 90)
        assert workdir.cli("gate", "latest").code == 5
        server.answer.released = True
        assert workdir.cli("run").code == 0
    assert len(server.calls) == 11 + 90


def test_max_runtime_cancels(workdir):
    with Server(Stalling()) as server:
        done = workdir.project(rows(30), url=server.url).cli("run", "--max-runtime", "1.5")
    assert done.code == 5 and "--max-runtime" in done.out


@pytest.mark.parametrize("budget", [{"model_calls": 4}, {"tokens": 40}, {"usd": 1}])
def test_a_spent_budget_cancels_and_the_next_run_goes_on(workdir, budget):
    app = """
        from oloproof import current_case
        def answer(case):
            current_case().usage(input_tokens=4, output_tokens=6, cost_usd=0.25)
            return {"answer": case["q"]}
    """
    workdir.project(rows(8), app=app, budget=budget, concurrency={"system": 1})
    workdir.policy({**FLOOR, "min": 0.1}, block_on_partial_run=False)
    assert workdir.cli("run").code == 5
    assert summary(workdir) == ("CANCELLED", "PARTIAL", 4, 4)
    assert workdir.cli("run").code == 0


def test_a_partial_run_fails_only_if_its_missing_cases_could_not_save_it(workdir):
    workdir.project(rows(100, wrong=40), budget={"model_calls": 40}, concurrency={"system": 1})
    assert workdir.cli("gate").code == 5
    assert workdir.cli("gate", "latest").code == 1
    workdir.policy({**FLOOR, "min": 0.6})
    assert workdir.cli("gate", "latest").code == 5


def test_errors_in_a_row_abort_when_asked(workdir):
    with Server(lambda _: reply(400)) as server:
        http = {"url": server.url, "abort_after_errors": 3}
        system = {"name": "app", "version": "1", "http": http}
        assert (
            workdir.project(rows(50), system=system, concurrency={"system": 1}).cli("run").code == 5
        )
    assert len(server.calls) == 3
    assert summary(workdir) == ("RUN_ERROR", "PARTIAL", 0, 50)


def test_an_app_that_exits_with_0_cannot_pass_the_gate(workdir):
    app = "import os\ndef answer(case):\n    os._exit(0)\n"
    assert workdir.project(rows(2), app=app).cli("gate").code == 3


def test_runs_that_start_together_on_a_new_store_all_complete(workdir):
    workdir.project(rows(200))
    processes = [workdir.spawn("gate") for _ in range(3)]
    while any(process.poll() is None for process in processes):
        assert workdir.cli("runs").code == 0
    assert [finish(process).code for process in processes] == [0, 0, 0]
    stored = workdir.store.runs(10)
    assert [sum(not result.failed for result in run.results()) for run in stored] == [200] * 3
    assert [len(list(run.spans())) > 400 for run in stored] == [True] * 3


def test_a_run_waits_for_another_program_that_reads_the_store(workdir):
    workdir.project(rows(30)).cli("run")
    with duckdb.connect(workdir.store.database.path, read_only=True):
        process = workdir.spawn("gate")
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(3)
    assert finish(process).code == 0
