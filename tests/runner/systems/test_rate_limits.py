"""Pacing in whole runs, and the options that set it."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from oloproof.remote.runner import RemoteSession
from oloproof_runner.errors import ConfigError
from oloproof_runner.runtime.pacing import call, queue
from oloproof_runner.service.run_thread import ProgressQueue
from oloproof_runner.store.queries.spending import budget_spent
from support.judges import build, judge_once, rubric_judge
from support.server import Server, reply
from support.systems import http, opened
from support.workdir import rows

KEYS = {"attempts": 2, "rate_limit": {"requests_per_minute": 60}, "max_retry_wait_s": 5}
URL = "http://127.0.0.1:1"


@pytest.fixture
def short_ticks(monkeypatch):
    for module in (call, queue):
        monkeypatch.setattr(module, "TICK_S", 0.001)


def test_a_gate_waits_out_refusals_within_a_budget_of_one_call_a_case(
    workdir, monkeypatch, short_ticks
):
    monkeypatch.setattr("oloproof.reports.progress.ProgressLog.every_s", 0)

    def answer(call):
        return reply(429) if 10 <= call.number < 30 else {"answer": call.json["q"]}

    with Server(answer) as server:
        system = {"name": "app", **http(server.url), "max_retry_wait_s": 60}
        workdir.project(
            rows(30), system=system, concurrency={"system": 4}, budget={"model_calls": 30}
        )
        done = workdir.cli("gate")
    assert done.code == 0
    assert "20 retries (20 http_429)" in done.out
    assert "waiting for the system, which is refusing calls" in done.out + done.err
    assert budget_spent(workdir.store.run("latest"))["model_calls"] == 30


def test_too_many_errors_end_the_calls_that_wait_for_a_rate_limit(workdir, short_ticks):
    with Server(lambda _: reply(400)) as server:
        options = {"abort_after_errors": 1, "rate_limit": {"requests_per_minute": 0.1}}
        workdir.project(rows(30), system={"name": "app", **http(server.url), **options})
        workdir.cli("run")
    assert len(server.calls) == 1
    assert workdir.store.run("latest").run.stop_reason == "too_many_errors"


def test_the_keys_change_no_identity():
    systems = http(URL), http(URL, **KEYS), http(URL) | KEYS
    assert len({opened(system).record.identity for system in systems}) == 1
    plain, paced = build(rubric_judge(URL)), build(rubric_judge(URL, **KEYS))
    assert (paced.version_of(), repr(paced)) == (plain.version_of(), repr(plain))


def test_a_limit_on_tokens_needs_their_paths():
    with pytest.raises(ConfigError, match="the system reports no tokens"):
        opened(http(URL, rate_limit={"tokens_per_minute": 1000}))


@pytest.mark.parametrize("is_classifier", [False, True], ids=["chat", "classifier"])
def test_a_judge_takes_the_keys(is_classifier):
    def judge(**keys):
        classifier = {"type": "model_classifier", "criterion": "c", "model": "m", "label": "x"}
        classifier |= {"base_url": server.url, "max_score": 0.5}
        return judge_once((classifier if is_classifier else rubric_judge(server.url)) | keys)

    with Server(lambda _: reply(429, retry_after="0.002")) as server:
        assert (judge(attempts=2).reason, len(server.calls)) == ("judge_http_429", 2)
        assert "max_retry_wait_s is 0.001" in judge(max_retry_wait_s=0.001).error_message


def test_a_runner_service_passes_on_what_a_run_waits_for():
    progress, heard = ProgressQueue(), []
    progress.waiting("a judge, which is refusing calls")
    session = RemoteSession(
        None, None, SimpleNamespace(id="run"), SimpleNamespace(waiting=heard.append)
    )
    assert [session._handle_event(json.loads(line)) for line in progress.take()] == [None]
    assert heard == ["a judge, which is refusing calls"]


@pytest.mark.parametrize("status", [502, 503])
@pytest.mark.parametrize("is_outage", [False, True])
def test_at_a_concurrency_of_one_the_next_case_tells_a_bad_case_from_an_outage(
    workdir, status, is_outage
):
    in_flight, overlaps = set(), []

    async def answer(call):
        overlaps.extend(in_flight)
        in_flight.add(call.number)
        await asyncio.sleep(0.005)
        in_flight.remove(call.number)
        fails = 10 <= call.number < 22 if is_outage else call.json["q"] == 10
        return reply(status) if fails else {"answer": call.json["q"]}

    with Server(answer) as server:
        # Waiting this long for the one case would take many more calls than are allowed below.
        system = {"name": "app", "version": "1", "http": {"url": server.url}, "max_retry_wait_s": 5}
        workdir.project(rows(20), system=system, concurrency={"system": 1})
        workdir.cli("run")
    statuses = [one.execution.status for one in workdir.store.run("latest").results()]
    assert statuses.count("OK") == (20 if is_outage else 19)
    assert len(server.calls) <= 32 and not overlaps
