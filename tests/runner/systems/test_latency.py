import asyncio
import json
import socketserver
import sys
import threading
import time

import pytest

from oloproof.evaluators import ExactMatch
from support.server import Server, in_turn, reply, stream
from support.systems import call_once, http, outcome
from support.workdir import rows

PATIENCE_S = 20


def slowly(seconds, status):
    async def answer(_):
        await asyncio.sleep(seconds)
        return reply(status, '"a"')

    return answer


def test_a_call_that_hangs_and_then_answers_is_slow(workdir):
    seen = set()

    async def hangs_once(call):
        if (number := call.json["q"]) % 2 and number not in seen:
            seen.add(number)
            await asyncio.sleep(600)
        return {"answer": number}

    with Server(hangs_once) as server:
        workdir.project(
            rows(30),
            system={"name": "app", **http(server.url, timeout_s=1)},
            concurrency={"system": 30},
            metrics=[{"id": "p80", "type": "quantile", "source": "latency_ms", "quantile": 0.8}],
        )
        workdir.policy({"id": "fast", "metric": "p80", "max": 990})
        done = workdir.cli("gate")
    assert done.code == 1
    assert f"{len(server.calls) - 30} retries ({len(server.calls) - 30} timeout)" in done.out


def test_attempts_refused_for_rate_and_our_waits_are_not_timed():
    answer = in_turn(slowly(0.1, 503), slowly(0.3, 429), slowly(0.1, 200))
    with Server(answer) as server:
        started = time.perf_counter()
        execution = call_once(http(server.url), settings={"retry_backoff_s": 0.1})
        whole_ms = (time.perf_counter() - started) * 1000
    assert execution.retry_causes == ["http_503", "http_429"]
    # The two waits are at least 50 and 100 ms.
    assert 199 <= execution.latency_ms <= whole_ms - 300 - 150


def test_a_call_that_is_only_refused_for_rate_has_no_latency():
    with Server(lambda _: reply(429)) as server:
        execution = call_once(http(server.url))
    assert (execution.latency_ms, execution.retry_causes) == (None, ["http_429"] * 3)


def test_the_first_token_is_timed_from_the_first_attempt():
    answer = in_turn(slowly(0.2, 500), lambda call: stream(call, 'data: {"t": "a"}\n\n'))
    with Server(answer) as server:
        execution = call_once(http(server.url, stream={"delta_path": "t"}))
    assert outcome(execution) == "a"
    assert 199 <= execution.first_token_ms <= execution.latency_ms


def test_a_response_is_read_and_timed_while_an_evaluator_holds_the_event_loop(workdir, monkeypatch):
    asked, judging, read = (threading.Event() for _ in range(3))
    times = {}

    class Endpoint(socketserver.StreamRequestHandler):
        def handle(self):
            headers = dict(
                line.partition(b": ")[::2] for line in iter(self.rfile.readline, b"\r\n")
            )
            number = json.loads(self.rfile.read(int(headers[b"Content-Length"])))["q"]
            if number == 1:
                asked.set()
            (judging if number == 1 else asked).wait(PATIENCE_S)
            body = b'{"answer": %d}' % number
            head = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % len(body)
            self.wfile.write(head + body)
            # The client hangs up once it has the whole response.
            if number == 1 and self.rfile.read() == b"":
                read.set()

    def check(_, case):
        if case.scenario.id == "c0":
            judging.set()
            times["read"] = read.wait(PATIENCE_S) and time.perf_counter()
        return True

    monkeypatch.setattr(ExactMatch, "check", check)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        workdir.project(rows(2), url=f"http://127.0.0.1:{server.server_address[1]}")
        started = time.perf_counter()
        events = workdir.cli("run", "--json").events
        server.shutdown()
    assert times["read"], "the response waited for the evaluator"
    latency = {e["scenario_id"]: e["latency_ms"] for e in events if e["type"] == "case_executed"}
    assert latency["c1"] < (times["read"] - started) * 1000


@pytest.mark.parametrize("status", [200, 400])
def test_a_closed_system_leaves_no_thread_and_no_setting_behind(status):
    interval = sys.getswitchinterval()
    with Server(lambda _: reply(status, "1")) as server:
        threads = set(threading.enumerate())
        call_once(http(server.url))
        assert set(threading.enumerate()) <= threads
    assert sys.getswitchinterval() == pytest.approx(interval, abs=2e-6)
