import asyncio
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from itertools import pairwise

import pytest

from oloproof_runner.net.retry import AttemptError, RetryPolicy, retry_after
from oloproof_runner.runtime.budget import BudgetSpentError
from support.server import Server, in_turn, refusing_port, reply
from support.systems import call, call_once, environment_for, http, open_in, outcome


@pytest.mark.parametrize(
    ("status", "attempts"),
    [*((s, 4) for s in (408, 429, 500, 503, 529)), *((s, 1) for s in (400, 401, 404, 409, 422))],
)
def test_which_statuses_are_tried_again(status, attempts):
    with Server(lambda _: reply(status, "no")) as server:
        execution = call_once(http(server.url))
    assert outcome(execution) == ("ERROR", f"http_{status}")
    assert len(server.calls) == execution.attempts == attempts
    assert execution.earlier_errors == [f"HTTP {status}: no"] * (attempts - 1)


def test_a_refused_connection_is_tried_again():
    with refusing_port() as port:
        execution = call_once(http(f"http://127.0.0.1:{port}"))
    assert (outcome(execution), execution.attempts) == (("ERROR", "connection_error"), 4)
    assert f"cannot connect to 127.0.0.1:{port}" in execution.error_message


@pytest.mark.parametrize(
    ("headers", "least_s"),
    [({"retry_after": "0.3"}, 0.3), ({"retry_after_ms": "200"}, 0.2), ({"retry_after": "soon"}, 0)],
)
def test_the_retry_comes_no_sooner_than_asked(headers, least_s):
    with Server(in_turn(lambda _: reply(429, **headers), lambda _: "ok")) as server:
        execution = call_once(http(server.url))
    first, second = server.calls
    assert second.at - first.at >= least_s
    assert (outcome(execution), execution.error_message) == ("ok", None)


def test_the_backoff_doubles():
    with Server(lambda _: reply(500)) as server:
        call_once(http(server.url), settings={"retry_backoff_s": 0.04})
    waits = [later.at - earlier.at for earlier, later in pairwise(server.calls)]
    assert all(wait >= least for wait, least in zip(waits, (0.02, 0.04, 0.08), strict=True))


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "2"}, 2),
        ({"retry-after": "2", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": "2", "retry-after-ms": "x"}, 2),
        ({"retry-after": "Sun, 06 Nov 1994 08:49:37 GMT"}, 0),
        ({"retry-after": "Sun Nov  6 08:49:37 1994"}, 0),
        *(({"retry-after": v}, None) for v in ("", "-1", "nan", "inf", "32 Nov 1994 08:49:37")),
    ],
)
def test_reading_retry_after(headers, seconds):
    assert retry_after(headers) == seconds


def test_a_date_gives_the_time_until_it():
    date = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    assert retry_after({"retry-after": date}) == pytest.approx(3600, abs=60)


@pytest.mark.parametrize(("asked", "options"), [("121", {}), ("2", {"max_retry_wait_s": 1})])
def test_a_wait_that_is_too_long_ends_the_attempts_and_says_so(asked, options):
    with Server(lambda _: reply(429, retry_after=asked)) as server:
        execution = call_once(http(server.url, **options))
    assert (outcome(execution), len(server.calls)) == (("ERROR", "http_429"), 1)
    assert f"asks for {asked} s, and max_retry_wait_s is" in execution.error_message


def test_every_attempt_counts_towards_the_budget():
    with Server(lambda _: reply(500)) as server, pytest.raises(BudgetSpentError):
        call_once(http(server.url), budget={"model_calls": 2})
    assert len(server.calls) == 2


def test_usage_adds_up_across_attempts_and_reaches_the_meter():
    async def run(url):
        system = http(url, usage={"output_tokens": "n", "cost_usd": "usd"})
        async with environment_for(budget={"tokens": 12}) as environment:
            execution = await call(await open_in(environment, system), "q")
            with pytest.raises(BudgetSpentError, match="tokens"):
                environment.meter.start_call()
            return execution

    failing = in_turn(lambda _: reply(500, '{"n": 5, "usd": 0.5}'), lambda _: {"n": 7, "usd": 0.25})
    with Server(failing) as server:
        execution = asyncio.run(run(server.url))
    assert (execution.output_tokens, execution.cost_usd) == (12, 0.75)


@pytest.mark.parametrize(
    ("asked_s", "waits"),
    [(None, [1, 2, 4, None]), (7, [8, 9, 10, None]), (11, [None] * 4)],
)
def test_the_wait_is_retry_after_plus_the_backoff_up_to_the_limit(asked_s, waits):
    policy = RetryPolicy(backoff_s=1, max_wait_s=10, jitter=0)
    error = AttemptError("http_503", "", retryable=True, retry_after=asked_s)
    assert [policy.wait_s(error, failures) for failures in (1, 2, 3, 4)] == waits
