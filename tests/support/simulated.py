"""Runs a pool of calls against a simulated endpoint, on an event loop whose clock is simulated."""

import asyncio
import random
import selectors
from collections import Counter
from dataclasses import dataclass, field
from types import SimpleNamespace

from oloproof_runner.net import retry
from oloproof_runner.net.attempts import Retry
from oloproof_runner.net.retry import AttemptError, AttemptTotals, Endpoint, status_error
from oloproof_runner.net.retry_options import RetryOptions
from oloproof_runner.privacy.secrets import Secrets
from oloproof_runner.runtime.budget import Budget, BudgetMeter
from oloproof_runner.runtime.pacing.pacer import Pacers

SERVER = Endpoint("http://127.0.0.1:1/answer")


class _SkippingSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None and self.now < 100_000, "the calls wait for ever"
        # Time must pass between two rounds, or rounding could leave a timer just out of reach.
        self.now += timeout + 1e-7
        return []


class SimulatedLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(_SkippingSelector())

    def time(self):
        return self._selector.now

    def _write_to_self(self):
        pass


def simulate(coroutine, seed=0):
    retry._random.seed(seed)
    with asyncio.Runner(loop_factory=SimulatedLoop) as runner:
        return runner.run(coroutine)


def now():
    return asyncio.get_running_loop().time()


def refusal(status=429, retry_after=None):
    return status_error(status, {"retry-after": str(retry_after)} if retry_after else {}, "")


def unreachable():
    return AttemptError("connection_error", "cannot connect", retryable=True, unreachable=True)


def timed_out():
    return AttemptError("timeout", "timed out", retryable=True)


class Bucket:
    def __init__(self, per_minute, burst, *, retry_after=False, status=429):
        self.rate, self.burst, self.tokens, self.at = per_minute / 60, burst, burst, 0
        self.retry_after, self.status = retry_after, status

    def __call__(self, server, _):
        self.tokens = min(self.burst, self.tokens + (now() - self.at) * self.rate)
        self.at = now()
        if self.tokens < 1:
            wait_s = -((self.tokens - 1) // self.rate)
            return refusal(self.status, self.retry_after and wait_s)
        self.tokens -= 1
        return None


def window(limit, seconds):
    used = Counter()

    def refuse(server, _):
        used[now() // seconds] += 1
        return refusal() if used[now() // seconds] > limit else None

    return refuse


def at_once(limit, status=429):
    return lambda server, _: refusal(status) if server.in_flight >= limit else None


def between(start_s, end_s, error):
    return lambda *_: error() if start_s <= now() < end_s else None


def for_cases(cases, error):
    return lambda _, case: error() if case in cases else None


def at_random(share, error):
    return lambda server, _: error() if server.random.random() < share else None


@dataclass
class SimulatedServer:
    """Each of `faults` takes the server and the case, and returns an error or None."""

    faults: list
    latency_s: float = 0.2
    spread: float = 0.5
    network_s: float = 0.004
    tokens: int | None = None
    seed: int = 0
    in_flight: int = 0
    n_refused: int = 0
    starts: list = field(default_factory=list)

    def __post_init__(self):
        self.random = random.Random(self.seed)

    async def serve(self, case, attempt):
        self.starts.append(now())
        await asyncio.sleep(self.network_s * self.random.uniform(0.4, 0.6))
        if error := next(filter(None, (fault(self, case) for fault in self.faults)), None):
            self.n_refused += 1
            await asyncio.sleep(30 if error.kind == "timeout" else self.network_s / 2)
            raise error
        self.in_flight += 1
        await asyncio.sleep(self.latency_s * (1 + self.random.uniform(-1, 1) * self.spread))
        self.in_flight -= 1
        await asyncio.sleep(self.network_s / 2)
        attempt.usage.add(self.tokens)


def simulated_environment(**budget):
    return SimpleNamespace(
        meter=BudgetMeter(Budget(**budget) if budget else None),
        secrets=Secrets(),
        settings=SimpleNamespace(retry_backoff_s=0.25),
        pacers=Pacers(),
    )


@dataclass
class Outcome:
    lost: dict = field(default_factory=dict)
    attempts: dict = field(default_factory=dict)
    last_answer_s: float = 0
    wall_s: float = 0


async def run_pool(
    server, n_cases, concurrency=32, *, environment=None, endpoint=SERVER, system="s", **options
):
    environment = environment or simulated_environment()
    calls = Retry(environment, RetryOptions(**options), endpoint, system=system)
    cases, outcome, started = iter(range(n_cases)), Outcome(), now()

    async def work():
        for case in cases:
            totals = AttemptTotals()
            try:
                await calls.run(lambda attempt, case=case: server.serve(case, attempt), totals)
                outcome.last_answer_s = now() - started
            except AttemptError as error:
                outcome.lost[case] = error
            outcome.attempts[case] = totals.attempts

    await asyncio.gather(*(work() for _ in range(concurrency)))
    outcome.wall_s = now() - started
    return outcome
