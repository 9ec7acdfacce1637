"""A client or a service that goes away in the middle of a run."""

import asyncio
import signal
import threading

import pytest

from support.server import Server
from support.services import serving
from support.workdir import RIGHT, finish, rows, wait_until


@pytest.fixture
def stalling(workdir):
    """A system that answers three cases, and the rest once `go_on` is set.

    It calls `on_stall` when the fourth arrives.
    """

    async def answer(call):
        if call.json["q"] == 3:
            server.on_stall()
        while call.json["q"] >= 3 and not server.go_on.is_set():
            await asyncio.sleep(0.02)
        return {"answer": call.json["q"]}

    with Server(answer) as server:
        server.go_on, server.on_stall = threading.Event(), lambda: None
        workdir.project(rows(20), url=server.url, concurrency={"system": 1})
        yield server


def stalled_gate(workdir, stalling, served):
    process = workdir.spawn("gate", "--runner-url", served.url)
    wait_until(lambda: len(stalling.calls) > 3 or process.poll() is not None)
    return process


def ending(store):
    stored = store.run("latest")
    n_finished = sum(one.execution is not None for one in stored.results())
    return stored.run.status, stored.run.stop_reason, n_finished


def test_a_signal_cancels_the_run_and_keeps_its_cases_here(workdir, stalling, runner):
    gate = stalled_gate(workdir, stalling, runner)
    gate.terminate()
    assert finish(gate).code == 5
    assert ending(workdir.store) == ("CANCELLED", "interrupted", 3)


def test_max_runtime_is_named_as_the_reason(workdir, stalling, runner):
    assert workdir.cli("gate", "--runner-url", runner.url, "--max-runtime", 5).code == 5
    assert ending(workdir.store)[:2] == ("CANCELLED", "max_runtime")


def test_a_client_that_is_killed_cancels_its_run(workdir, stalling, runner, runner_store):
    gate = stalled_gate(workdir, stalling, runner)
    gate.kill()
    finish(gate)
    wait_until(lambda: runner_store.run("latest").run.status != "RUNNING")
    assert ending(runner_store) == ("CANCELLED", "interrupted", 3)


def test_a_runner_that_is_killed_exits_5(workdir, stalling, tmp_path):
    with serving("runner", "--data", tmp_path / "data") as served:
        stalling.on_stall = served.process.kill
        done = workdir.cli("gate", "--runner-url", served.url)
    assert done.code == 5
    assert "closed the connection before it had answered" in done.err


def test_a_runner_that_falls_silent_exits_5(workdir, stalling, tmp_path, monkeypatch):
    with serving("runner", "--data", tmp_path / "data") as served:
        monkeypatch.setenv("OLOPROOF_SERVICE_TIMEOUT_S", "3")
        stalling.on_stall = lambda: served.process.send_signal(signal.SIGSTOP)
        done = workdir.cli("gate", "--runner-url", served.url)
    assert done.code == 5
    assert "timed out after" in done.err


def test_draining_refuses_new_work_and_finishes_the_old(workdir, stalling, tmp_path):
    with serving("runner", "--data", tmp_path / "data", OLOPROOF_DRAIN_S="600") as served:
        gate = stalled_gate(workdir, stalling, served)
        served.process.terminate()
        wait_until(lambda: served.client.get("/healthz").status_code == 503)
        assert workdir.cli("gate", "--runner-url", served.url).code == 5
        stalling.go_on.set()
        assert (finish(gate).code, served.process.wait(60)) == (0, 0)


def test_a_run_that_outlasts_the_drain_is_cancelled(workdir, stalling, tmp_path):
    with serving("runner", "--data", tmp_path / "data", OLOPROOF_DRAIN_S="0") as served:
        stalling.on_stall = served.process.terminate
        done = workdir.cli("gate", "--runner-url", served.url)
        assert (done.code, served.process.wait(60)) == (5, 0)
    assert ending(workdir.store) == ("CANCELLED", "interrupted", 3)


def test_a_run_that_nobody_holds_gives_up_its_place(echo, tmp_path):
    limits = {"OLOPROOF_MAX_SERVICE_RUNS": "1", "OLOPROOF_SERVICE_TIMEOUT_S": "2"}
    system = {"name": "app", "version": "1", "http": {"url": echo.url}}
    request = {
        "config": {"project": "a", "system": system, "evaluators": [RIGHT]},
        "cases": rows(1),
    }
    with serving("runner", "--data", tmp_path, **limits) as served:

        def start():
            return served.client.post("/v1/runs", json=request).status_code

        assert [start(), start()] == [201, 503]
        wait_until(lambda: start() == 201)
