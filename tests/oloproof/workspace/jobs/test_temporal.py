"""Jobs on a real Temporal server, with workers as processes of their own."""

import asyncio
import os
import signal
import socket
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest

from support.jobs import (
    MAY_LEAVE,
    PaidApp,
    decisions_of,
    echo,
    paid_project,
    set_credential,
    status,
    submit,
    wait_for_cases,
)
from support.server import Server, reply
from support.workdir import COMMAND, rows, wait_until
from support.workspace import serving_workspace

pytestmark = pytest.mark.component
N_CASES = 5000
CANARY = "canary"
KEY = f"{CANARY}-temporal-key"


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with running([*command, "--port", str(port)], **quiet):
        ask = ["temporal", "operator", "namespace", "describe", "-n", "default"]
        ask += ["--address", f"127.0.0.1:{port}"]
        wait_until(lambda: subprocess.run(ask, **quiet).returncode == 0, 120)
        yield f"127.0.0.1:{port}"


@contextmanager
def worker(workspace, address, token, folder, log, **more):
    variables = {
        "OLOPROOF_TEMPORAL_ADDRESS": address,
        "OLOPROOF_WORKSPACE_URL": workspace.url,
        "OLOPROOF_WORKER_TOKEN": token,
        "APP_KEY": "the-workers-own",
        **more,
    }
    pipes = {"stdout": subprocess.PIPE, "stderr": log, "text": True}
    command = [*COMMAND, "serve", "worker", "--batches", "1"]
    with running(command, env=os.environ | variables, cwd=folder, **pipes) as process:
        yield process


async def history_of(address, job_id):
    from temporalio.client import Client

    handle = (await Client.connect(address)).get_workflow_handle(job_id)
    return (await handle.fetch_history()).events


class App:
    """Holds its answers to the cases from `held_from` on, so that a kill falls inside a batch."""

    # The first case of a batch. Near its end, a worker has fewer than four calls in flight.
    held_from = 2000

    async def __call__(self, call):
        while call.json["q"] >= self.held_from:
            await asyncio.sleep(0.02)
        if call.json["q"] % 500 == 7:
            return reply(400, f"{CANARY}-error")
        return echo(call) | {"more": f"{CANARY}-output"}


def test_two_workers_one_killed_count_each_case_once(address, workdir, tmp_path, monkeypatch):
    (folder := tmp_path / "worker").mkdir()
    cases = [row | {"input": row["input"] | {"text": CANARY}} for row in rows(N_CASES, wrong=400)]
    with ExitStack() as stack:
        server = stack.enter_context(Server(app := App()))
        log = stack.enter_context((tmp_path / "workers.log").open("w"))
        variables = {
            "OLOPROOF_WORKSPACE_ALLOWED_URLS": server.url,
            "OLOPROOF_TEMPORAL_ADDRESS": address,
            "OLOPROOF_TEMPORAL_HEARTBEAT_TIMEOUT_S": "5",
        }
        workspace = stack.enter_context(serving_workspace(tmp_path / "data", **variables))
        workspace.log_in()
        http = {"url": server.url, "headers": {"X-Key": "${APP_KEY}"}}
        system = {"name": "app", "version": "1", "http": http}
        workdir.project(cases, system=system, egress=[*MAY_LEAVE, "raw_outputs", "error_detail"])
        assert set_credential(workdir, "APP_KEY", KEY).code == 0
        token = workspace.issue("worker")["token"]
        doomed, survivor = (
            stack.enter_context(worker(workspace, address, token, folder, log)) for _ in range(2)
        )
        assert all("taking batches" in one.stdout.readline() for one in (doomed, survivor))

        job_id = submit(workdir)
        wait_for_cases(workspace, job_id, app.held_from)
        # Each worker takes one batch of four calls at a time, so both are in one now.
        wait_until(lambda: server.in_flight == 8)
        assert status(workspace, job_id)["n_done"] < N_CASES
        doomed.kill()
        doomed.wait()
        app.held_from = N_CASES
        job = workdir.cli("job", job_id, "--follow", "--json")
        calls, most_in_flight = list(server.calls), server.most_in_flight
        history = asyncio.run(history_of(address, job_id))

        # A batch that fails leaves no text in the history, and a job with no worker can be ended.
        app.held_from = 0
        workdir.write("cases.jsonl", cases[:2])
        stranded = submit(workdir)
        wait_until(lambda: server.in_flight == 1)
        [issued] = workspace.client.get("/v1/tokens").json()["tokens"]
        workspace.client.delete(f"/v1/tokens/{issued['id']}").raise_for_status()
        failure = wait_until(lambda: asyncio.run(last_failure_of(address, stranded)))
        survivor.terminate()
        assert survivor.wait(60) == 0
        assert workdir.cli("job", stranded, "--cancel", "--json").json["state"] == "CANCELLED"

        app.held_from = N_CASES
        workdir.write("cases.jsonl", cases)
        monkeypatch.setenv("APP_KEY", KEY)
        local = workdir.cli("gate", "--json")

    assert (job.code, decisions_of(job.json)) == (local.code, decisions_of(local.json))
    [metric] = job.json["metrics"]
    assert (job.code, job.json["n_done"]) == (0, N_CASES)
    assert (metric["n_total"], metric["n_observed"], metric["n_missing"]) == (N_CASES, 4990, 10)
    asked = Counter(call.json["q"] for call in calls)
    assert len(asked) == N_CASES
    assert N_CASES + 4 <= asked.total() <= N_CASES + 200
    assert (most_in_flight, {call.headers["X-Key"] for call in calls}) == (8, {KEY})

    started = [event.activity_task_started_event_attributes for event in history]
    assert len({one.identity for one in started if one.attempt}) == 2
    assert any(one.attempt > 1 for one in started)
    recorded = b"".join(one.SerializeToString() for one in (*history, failure))
    assert job_id.encode() in recorded
    for text in (CANARY, token, server.url, "APP_KEY", "refused the token"):
        assert text.encode() not in recorded
    said = (tmp_path / "workers.log").read_text()
    assert "refused the token" in said
    assert CANARY not in said
    assert "Traceback" not in said
    assert not list(folder.iterdir())


async def last_failure_of(address, job_id):
    from temporalio.client import Client

    found = await (await Client.connect(address)).get_workflow_handle(job_id).describe()
    failures = (one.last_failure for one in found.raw_description.pending_activities)
    return next((one for one in failures if one.message), None)


@pytest.fixture
def paid_job(address, workdir, tmp_path):
    """A job under a quota on one worker, with eight calls held in flight after its first 100."""
    with ExitStack() as stack:
        app = stack.enter_context(Server(PaidApp(held_from=100, key=KEY)))
        queue = {"OLOPROOF_TEMPORAL_TASK_QUEUE": tmp_path.name}
        variables = {"OLOPROOF_WORKSPACE_ALLOWED_URLS": app.url, **queue}
        variables["OLOPROOF_TEMPORAL_ADDRESS"] = address

        def serve(*options):
            return stack.enter_context(serving_workspace(tmp_path / "data", *options, **variables))

        workspace, log = serve(), stack.enter_context((tmp_path / "worker.log").open("w"))
        workspace.log_in()
        paid_project(workdir, workspace, app, headers={"X-Key": "${APP_KEY}"})
        set_credential(workdir, "APP_KEY", KEY)
        token = workspace.issue("worker")["token"]
        stack.enter_context(worker(workspace, address, token, tmp_path, log, **queue))
        job_id = submit(workdir)
        wait_until(lambda: len(app.calls) == 108, 120)
        yield job_id, workspace, app, serve
    assert "Traceback" not in (tmp_path / "worker.log").read_text()


@pytest.mark.parametrize("outage", ["stall", "restart"])
def test_a_worker_under_a_quota_outlasts_its_workspace(paid_job, workdir, outage):
    job_id, workspace, app, serve = paid_job
    workspace.process.send_signal(signal.SIGSTOP if outage == "stall" else signal.SIGKILL)
    app.answer.held_from = None
    # The stall is longer than a worker waits for an answer.
    time.sleep(20 if outage == "stall" else 1)
    n_meanwhile = len(app.calls) - 108
    if outage == "stall":
        workspace.process.send_signal(signal.SIGCONT)
    else:
        workspace.process.wait()
        serve("--port", workspace.url.rpartition(":")[2])
    job = workdir.cli("job", job_id, "--follow", "--json")
    assert (len(app.calls), job.json["spent"]["model_calls"], n_meanwhile) == (300, 300, 0)
    assert (job.code, job.json["spent"]["usd"]) == (0, pytest.approx(3))


def test_a_worker_takes_a_new_credential_and_loses_no_case(paid_job, workdir):
    job_id, _, app, _ = paid_job
    set_credential(workdir, "APP_KEY", f"{KEY}-2")
    app.answer.key, app.answer.held_from = f"{KEY}-2", None
    job = workdir.cli("job", job_id, "--follow", "--json")
    assert Counter(call.headers["X-Key"] for call in app.calls) == {KEY: 108, f"{KEY}-2": 200}
    assert (job.code, job.json["metrics"][0]["n_observed"]) == (0, 300)
