"""A job while its workspace stalls, restarts or is killed. `test_temporal.py` has the workers."""

import asyncio
import socket
import sqlite3
import time
from collections import Counter
from contextlib import closing, contextmanager

import pytest

from support.jobs import MAY_LEAVE, PaidApp, echo, paid_project, submit, wait_for_cases
from support.server import Server
from support.workdir import FLOOR, RIGHT, rows, wait_until
from support.workspace import serving_workspace


@pytest.fixture
def app():
    with Server(PaidApp()) as server:
        yield server


@pytest.fixture
def serve(app, tmp_path):
    @contextmanager
    def start():
        allowed = {"OLOPROOF_WORKSPACE_ALLOWED_URLS": app.url, "OLOPROOF_DRAIN_S": "60"}
        with serving_workspace(tmp_path / "data", **allowed) as workspace:
            workspace.log_in()
            yield workspace

    return start


def follow(workdir, job_id):
    return workdir.cli("job", job_id, "--follow", "--json")


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_a_restart_under_a_quota_keeps_paid_results_and_counts_every_call(
    workdir, app, serve, ending
):
    app.answer.held_from = 100
    with serve() as first:
        paid_project(workdir, first, app)
        job_id = submit(workdir)
        wait_until(lambda: len(app.calls) == 108)
        getattr(first.process, ending)()
        if ending == "terminate":
            wait_until(lambda: not is_listening(first))
            app.answer.held_from = None
        first.process.wait(90)
    app.answer.held_from = None
    with serve():
        job = follow(workdir, job_id)
    n_calls = 300 if ending == "terminate" else 308
    assert (len(app.calls), job.json["spent"]["model_calls"]) == (n_calls, n_calls)
    assert job.json["spent"]["usd"] == pytest.approx(n_calls * 0.01)
    assert (job.code, job.json["metrics"][0]["n_observed"]) == (0, 300)


def is_listening(workspace):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(workspace.url.rpartition(":")[2]))) == 0


@pytest.mark.parametrize("metered", [True, False])
def test_a_job_that_cannot_report_stops_calling_and_goes_on_later(site, metered):
    site.app.answer = app = PaidApp(held_from=20)
    workdir = paid_project(site.workdir, site.workspace, site.app, site.name, metered=metered)
    job_id = submit(workdir)
    wait_until(lambda: site.app.in_flight == 8)
    with closing(sqlite3.connect(site.data / "workspace.sqlite", isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        # Long enough for the last answered report to permit no more calls.
        time.sleep(2.5)
        n_before, app.held_from = len(site.app.calls), None
        wait_until(lambda: not site.app.in_flight)
        time.sleep(0.5)
        assert len(site.app.calls) == n_before
    job = follow(workdir, job_id)
    assert (job.code, len(site.app.calls), job.json["spent"]["model_calls"]) == (0, 300, 300)


def test_a_cancelled_job_counts_the_calls_that_it_gave_up(site):
    site.app.answer = PaidApp(held_from=20)
    job_id = submit(paid_project(site.workdir, site.workspace, site.app, site.name))
    wait_until(lambda: len(site.app.calls) == 28)
    job = site.workdir.cli("job", job_id, "--cancel", "--json").json
    assert (job["n_done"], job["spent"]["usd"]) == (20, pytest.approx(0.28))


def test_calls_that_hang_at_a_kill_are_not_drawn_again_where_errors_are_failures(
    workdir, app, serve
):
    asked = Counter()

    async def flaky(call):
        asked[question := call.json["q"]] += 1
        await asyncio.sleep(600 if question % 10 == 0 and asked[question] == 1 else 0)
        return echo(call)

    app.answer = flaky
    strict = [RIGHT | {"on_execution_error": "fail"}]
    workdir.project(rows(30), url=app.url, egress=MAY_LEAVE, evaluators=strict)
    workdir.policy(FLOOR | {"min": 0.85})
    with serve() as first:
        job_id = submit(workdir)
        wait_for_cases(first, job_id, 27)
    with serve():
        job = follow(workdir, job_id)
    [metric] = job.json["metrics"]
    assert (job.code, job.json["state"], asked.total()) == (3, "FINISHED", 30)
    assert (metric["n_observed"], metric["n_missing"], metric["estimate"]) == (27, 3, 1)
