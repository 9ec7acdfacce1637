"""Pacing on a simulated clock. The times here are simulated seconds."""

import asyncio
import threading
from functools import partial

import pytest

from oloproof_runner.errors import ConfigError
from oloproof_runner.net.retry import Endpoint
from oloproof_runner.runtime.budget import BudgetSpentError
from oloproof_runner.runtime.pacing.pacer import on_wait
from oloproof_runner.runtime.pacing.queue import CallQueue
from support.simulated import (
    SERVER,
    Bucket,
    SimulatedServer,
    at_once,
    at_random,
    between,
    for_cases,
    now,
    refusal,
    run_pool,
    simulate,
    simulated_environment,
    timed_out,
    unreachable,
    window,
)

crashed, bad_gateway, overloaded = (partial(refusal, status) for status in (500, 502, 503))
FAILURES = [refusal, overloaded, crashed, unreachable, timed_out]
NAMES = ["429", "503", "500", "unreachable", "timeout"]


def run(fault, n_cases, concurrency=32, seed=0, **options):
    server = SimulatedServer([fault] if fault else [], seed=seed)
    return server, simulate(run_pool(server, n_cases, concurrency, **options), seed)


LIMITS = {
    "bucket with Retry-After": (lambda: Bucket(600, 100, retry_after=True), 400, 32, 30),
    "bucket": (lambda: Bucket(600, 100), 400, 32, 30),
    "slow bucket": (lambda: Bucket(60, 10), 100, 32, 90),
    "very slow bucket": (lambda: Bucket(20, 3, retry_after=True), 100, 4, 291),
    "bucket that answers 503": (lambda: Bucket(600, 20, status=503), 300, 32, 28),
    "bucket with no burst": (lambda: Bucket(600, 1, retry_after=True), 600, 32, 60),
    "window of a second": (lambda: window(10, 1), 300, 32, 29),
    "window": (lambda: window(100, 10), 500, 32, 40.6),
    "window of a minute": (lambda: window(200, 60), 400, 32, 61),
    "in flight": (lambda: at_once(8), 300, 32, 7.5),
    "in flight, one too many": (lambda: at_once(8), 300, 9, 7.5),
    "in flight, 503": (lambda: at_once(8, 503), 300, 32, 7.5),
    "down": (lambda: between(1, 31, unreachable), 400, 32, 32.5),
    "judge's bucket": (lambda: Bucket(120, 20), 200, 4, 90),
    "judge overloaded": (lambda: between(3, 33, overloaded), 200, 4, 40),
    "judge hangs": (lambda: between(3, 33, timed_out), 200, 4, 40),
}


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_or_an_outage_loses_no_case_and_little_time(name, seed):
    fault, n_cases, concurrency, least_s = LIMITS[name]
    server, outcome = run(fault(), n_cases, concurrency, seed)
    assert outcome.lost == {}
    assert outcome.wall_s <= 1.25 * least_s
    assert server.n_refused <= 0.15 * len(server.starts)


def test_full_speed_returns_when_the_limit_lifts():
    bucket = Bucket(600, 100)
    server, outcome = run(lambda *given: bucket(*given) if now() < 10 else None, 700)
    # At the limit, the 500 cases that are left after 10 s would take 50 s more.
    assert outcome.wall_s < 18
    assert server.starts[-1] - server.starts[-200] < 200 / 32 * 0.2 * 1.1


@pytest.mark.parametrize("failure", FAILURES, ids=NAMES)
def test_a_case_that_always_fails_gets_four_attempts_and_slows_nobody(failure):
    _, clean = run(None, 200)
    _, outcome = run(for_cases({50}, failure), 200)
    assert (list(outcome.lost), outcome.attempts[50]) == ([50], 4)
    assert outcome.last_answer_s <= 1.1 * clean.last_answer_s


@pytest.mark.parametrize("failure", FAILURES[:3], ids=NAMES[:3])
def test_a_few_cases_that_always_fail_are_no_outage(failure):
    server, outcome = run(for_cases(range(4), failure), 30, 8)
    assert (sorted(outcome.lost), len(server.starts)) == ([0, 1, 2, 3], 26 + 4 * 4)
    assert outcome.wall_s < 5


@pytest.mark.parametrize("failure", FAILURES[:4], ids=NAMES[:4])
def test_an_endpoint_that_never_answers_is_not_waited_for(failure):
    _, outcome = run(between(0, 1e9, failure), 64)
    assert (len(outcome.lost), set(outcome.attempts.values())) == (64, {4})
    assert outcome.wall_s < 8


def test_retry_after_is_obeyed_only_until_nothing_was_answered_for_the_longest_wait():
    _, outcome = run(between(0, 1e9, partial(refusal, 429, 20)), 300)
    assert outcome.wall_s < 150
    assert "nothing was answered for max_retry_wait_s, 120 s" in outcome.lost[299].message


@pytest.mark.parametrize("failure", FAILURES[:4], ids=NAMES[:4])
def test_an_endpoint_that_stays_down_is_waited_for_once(failure):
    _, outcome = run(between(0.5, 1e9, failure), 120, max_retry_wait_s=20)
    assert len(outcome.lost) > 40
    assert 20 < outcome.wall_s < 35


def test_the_outages_of_a_system_share_the_longest_wait():
    outages = [between(start, start + 15, unreachable) for start in (1, 21, 41)]
    server = SimulatedServer(outages)
    outcome = simulate(run_pool(server, 300, 4, max_retry_wait_s=20))
    assert min(outcome.lost) > 40


@pytest.mark.parametrize("failure", [unreachable, bad_gateway, overloaded])
@pytest.mark.parametrize(("n_cases", "concurrency"), [(20, 1), (10, 8)])
def test_an_outage_that_only_one_or_two_calls_meet_loses_none(failure, n_cases, concurrency):
    def fault(_, case):
        return failure() if case >= 8 and now() < 30 else None

    _, outcome = run(fault, n_cases, concurrency)
    assert (outcome.lost, 30 < outcome.wall_s < 40) == ({}, True)


@pytest.mark.parametrize("failure", [crashed, timed_out])
def test_a_lone_case_that_the_system_fails_on_is_not_waited_for(failure):
    _, outcome = run(for_cases({10}, failure), 20, 1)
    assert (list(outcome.lost), outcome.attempts[10]) == ([10], 4)


def test_failures_that_may_be_bad_answers_get_no_extra_attempt_in_an_outage():
    def fault(server, case):
        return crashed() if 100 <= case < 140 and server.random.random() < 0.95 else None

    _, outcome = run(fault, 200, 8)
    assert max(outcome.attempts.values()) == 4


@pytest.mark.parametrize("failure", [unreachable, overloaded])
def test_a_system_that_keeps_going_down_is_failing(failure):
    outages = [between(start, start + 5, failure) for start in range(2, 100, 10)]
    outcome = simulate(run_pool(SimulatedServer(outages), 400, 4))
    # Each of the first three is waited for, and at least 20 cases are answered before each.
    assert len(outcome.lost) > 8 and min(outcome.lost) > 80


@pytest.mark.parametrize("backoff_s", [0.05, 5])
def test_the_backoff_does_not_change_the_wait_for_an_outage(backoff_s):
    environment = simulated_environment()
    environment.settings.retry_backoff_s = backoff_s
    _, outcome = run(between(1, 101, unreachable), 40, 4, environment=environment)
    assert (outcome.lost, outcome.wall_s < 110) == ({}, True)


def test_a_healthy_slow_endpoint_soon_has_every_call():
    server = SimulatedServer([], latency_s=10)
    simulate(run_pool(server, 256, 256))
    assert server.starts[-1] < 0.6


def test_only_the_first_wave_queues_for_an_endpoint_that_refuses_nothing(monkeypatch):
    waits, wait = [], CallQueue.wait
    monkeypatch.setattr(CallQueue, "wait", lambda *a: waits.append(a) or wait(*a))
    simulate(run_pool(SimulatedServer([], latency_s=0.001), 1000, 64))
    assert 0 < len(waits) <= 64


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_refusals_at_random_cost_about_what_their_retries_do(share):
    retried, paced = (run(at_random(share, one), 400, seed=1)[1] for one in (crashed, refusal))
    assert paced.wall_s < 5 * retried.wall_s


@pytest.mark.parametrize("share", [0.5, 0.8])
@pytest.mark.parametrize("failure", [crashed, overloaded], ids=["500", "503"])
def test_a_system_that_fails_at_random_loses_as_many_cases_as_four_attempts_do(failure, share):
    _, outcome = run(at_random(share, failure), 300, 8)
    assert len(outcome.lost) == pytest.approx(300 * share**4, rel=0.3)
    assert outcome.wall_s < 400


def test_a_case_that_takes_the_server_down_still_fails():
    down_until = [0]

    def fault(_, case):
        if now() >= down_until[0] and case == 50:
            down_until[0] = now() + 5
        return unreachable() if now() < down_until[0] else None

    assert 50 in run(fault, 200, 8)[1].lost


def test_refusals_that_the_pace_caused_use_no_attempt_and_no_budget():
    environment = simulated_environment(model_calls=200)
    server, outcome = run(Bucket(600, 20), 200, environment=environment, attempts=1)
    assert server.n_refused > 0
    assert (outcome.lost, environment.meter.spent["model_calls"]) == ({}, 200)


@pytest.mark.parametrize("endpoint", [SERVER, None], ids=["server", "Python"])
@pytest.mark.parametrize("attempts", [1, 6])
def test_attempts_can_be_set(endpoint, attempts):
    _, outcome = run(for_cases({0}, crashed), 3, endpoint=endpoint, attempts=attempts)
    assert outcome.attempts == {0: attempts, 1: 1, 2: 1}


@pytest.mark.parametrize("endpoint", [SERVER, None], ids=["server", "Python"])
def test_a_rate_limit_spaces_the_calls_of_both_systems(endpoint):
    async def both():
        options = {"endpoint": endpoint, "rate_limit": {"requests_per_minute": 30}}
        for system in ("baseline", "candidate"):
            await run_pool(server, 10, environment=environment, system=system, **options)

    server, environment = SimulatedServer([]), simulated_environment()
    simulate(both())
    assert server.starts == pytest.approx(range(0, 40, 2), abs=0.01)


def test_shards_divide_a_rate_limit():
    environment = simulated_environment()
    environment.pacers = environment.pacers.shared_among(3)
    server, _ = run(None, 3, environment=environment, rate_limit={"requests_per_minute": 60})
    assert server.starts == pytest.approx([0, 3, 6], abs=0.01)


def test_a_limit_on_tokens_holds_from_the_first_call():
    server = SimulatedServer([], tokens=500)
    simulate(run_pool(server, 20, rate_limit={"tokens_per_minute": 6000}))
    assert server.starts == pytest.approx(range(0, 100, 5), abs=0.01)


def test_a_limit_on_tokens_that_nothing_reports_is_an_error():
    with pytest.raises(ConfigError, match="reported no tokens"):
        run(None, 20, rate_limit={"tokens_per_minute": 6000})


def two_pools(first, second, models):
    async def both():
        pools = (
            run_pool(
                server, 150, environment=environment, endpoint=Endpoint(url, model), system=url
            )
            for server, url, model in zip((first, second), urls, models, strict=True)
        )
        return await asyncio.gather(*pools)

    environment, urls = simulated_environment(), ("http://a.test/one", "http://A.test:80/two")
    return simulate(both()), environment.pacers.by_origin


def test_two_systems_on_one_origin_and_model_share_a_pace():
    server = SimulatedServer([Bucket(600, 50)])
    outcomes, pacers = two_pools(server, server, "mm")
    assert ([one.lost for one in outcomes], len(pacers)) == ([{}, {}], 1)
    assert max(one.wall_s for one in outcomes) < 1.25 * 25


def test_two_models_under_one_limit_share_a_pace():
    server = SimulatedServer([Bucket(600, 50)])
    outcomes, pacers = two_pools(server, server, "mn")
    assert ([one.lost for one in outcomes], len(pacers)) == ([{}, {}], 2)
    assert max(one.wall_s for one in outcomes) < 1.25 * 25
    assert server.n_refused <= 0.15 * len(server.starts)


def test_one_models_limit_does_not_slow_another():
    (limited, free), _ = two_pools(SimulatedServer([Bucket(600, 20)]), SimulatedServer([]), "mn")
    assert free.wall_s < 2 < 12 < limited.wall_s


def test_an_old_failure_does_not_shorten_the_wait_of_later_calls():
    async def two_looks():
        await run_pool(server, 11, 1, environment=environment)
        await asyncio.sleep(600)
        server.faults = [between(now(), now() + 30, refusal)]
        return await run_pool(server, 10, environment=environment)

    server, environment = SimulatedServer([for_cases({10}, crashed)]), simulated_environment()
    assert simulate(two_looks()).lost == {}


@pytest.mark.parametrize(
    ("fault", "options", "reason"),
    [
        (between(1, 9, unreachable), {}, "the system, which is down (3 of 120 s)"),
        (between(1, 9, refusal), {}, "the system, which is refusing calls"),
        (Bucket(600, 100), {}, " calls a minute"),
        (at_once(2), {}, "the system, which takes 2 calls at once"),
        (None, {"rate_limit": {"requests_per_minute": 600}}, "the rate_limit of the system"),
    ],
)
def test_a_waiting_call_says_what_it_waits_for(fault, options, reason):
    reasons = []
    token = on_wait.set(reasons.append)
    run(fault, 200, **options)
    on_wait.reset(token)
    assert any(reason in one for one in reasons)


def test_a_spent_budget_ends_the_calls_that_wait():
    async def time_of_error():
        with pytest.raises(BudgetSpentError):
            await run_pool(SimulatedServer([]), 9, environment=environment, rate_limit=limit)
        return now()

    environment, limit = simulated_environment(model_calls=1), {"requests_per_minute": 1}
    assert simulate(time_of_error()) < 2


def test_a_cancelled_pool_ends_at_once_and_frees_its_turns():
    async def cancel_and_go_on():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(5):
                await run_pool(server, 400, environment=environment)
        assert now() == pytest.approx(5, abs=0.01)
        return await run_pool(server, 20, environment=environment)

    server = SimulatedServer([between(0.5, 20, partial(refusal, 429, 10))])
    environment = simulated_environment()
    assert simulate(cancel_and_go_on()).lost == {}
    assert [one.throttle.in_flight for one in environment.pacers.by_origin.values()] == [0]


def test_a_queue_wakes_a_call_on_another_event_loop():
    queue, ready_at, waiting, started = CallQueue(), [float("inf")], threading.Event(), []

    def look():
        waiting.set()
        return ready_at[0]

    thread = threading.Thread(
        target=lambda: asyncio.run(queue.wait(look, started.append, lambda: None))
    )
    thread.start()
    waiting.wait()
    with queue.lock:
        ready_at[0] = 0
        queue.notify()
    thread.join()
    assert (len(started), bool(queue)) == (1, False)
