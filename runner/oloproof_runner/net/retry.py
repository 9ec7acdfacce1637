"""Which failed calls are retried, and how long to wait first: for systems, models and GitHub."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from oloproof_runner.errors import HarnessError
from oloproof_runner.net.retry_options import RetryOptions
from oloproof_runner.runtime.charges import Charge
from oloproof_runner.telemetry import spans

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment

MAX_ATTEMPTS = 4
DEFAULT_MAX_RETRY_WAIT_S = 120.0
# No real call uses more, and the store's columns could not add up much larger numbers.
_MAX_USAGE = 1e12
# A private generator, because the user's code may rely on the sequence of the global one.
_random = random.Random()

Answer = TypeVar("Answer")


class AttemptError(Exception):
    """A failed attempt. `kind` is one of our fixed codes; `message` may quote the response."""

    def __init__(
        self,
        kind: str,
        message: str,
        *,
        retryable: bool = False,
        retry_after: float | None = None,
        rate_limited: bool = False,
    ) -> None:
        super().__init__(kind)
        self.kind, self.message = kind, message
        self.retryable, self.retry_after = retryable, retry_after
        self.rate_limited = rate_limited
        """Whether a rate limit refused it. If so, its time does not count as latency."""


@dataclass(slots=True)
class Usage:
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None

    def add(
        self, input_tokens: object = None, output_tokens: object = None, cost_usd: object = None
    ) -> None:
        """Add what a call reported. A value that is not a valid amount is ignored."""
        if (amount := _amount(input_tokens)) is not None:
            self.input_tokens = (self.input_tokens or 0) + round(amount)
        if (amount := _amount(output_tokens)) is not None:
            self.output_tokens = (self.output_tokens or 0) + round(amount)
        if (amount := _amount(cost_usd)) is not None:
            self.cost_usd = (self.cost_usd or 0.0) + amount


@dataclass(slots=True)
class Attempt:
    """The span and the usage of one attempt. Its usage counts even if it then fails."""

    span: spans.Span
    usage: Usage
    charges: list[Charge] = field(default_factory=list)
    """The parts of `usage`, if a system reports them apart."""


@dataclass(slots=True)
class AttemptTotals:
    """The totals over all attempts at one call, including the failed ones."""

    attempts: int = 0
    earlier_errors: list[str] = field(default_factory=list)
    retry_causes: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)


class RetryPolicy(NamedTuple):
    backoff_s: float
    """The wait after the first failure. It doubles after each further one."""
    max_wait_s: float = DEFAULT_MAX_RETRY_WAIT_S
    jitter: float = 0.5
    """The largest share by which the backoff varies, so that concurrent calls retry apart."""
    attempts: int = MAX_ATTEMPTS

    def wait_s(self, error: AttemptError, failures: int) -> float | None:
        """Return the seconds to wait before the next attempt, or None if there is to be none."""
        if not error.retryable or failures >= self.attempts or self.refuses_wait(error, failures):
            return None
        factor = _random.uniform(1 - self.jitter, 1 + self.jitter)
        backoff_s: float = self.backoff_s * 2 ** (failures - 1) * factor
        # Added to Retry-After, so that calls that were refused together do not return together.
        return min(max(0, error.retry_after or 0) + backoff_s, self.max_wait_s)

    def refuses_wait(self, error: AttemptError, failures: int) -> bool:
        """Whether a Retry-After above the limit is the only reason not to retry."""
        is_too_long = (error.retry_after or 0) > self.max_wait_s
        return is_too_long and error.retryable and failures < self.attempts


def retry_blocking(attempt: Callable[[], Answer], backoff_s: float) -> Answer:
    """Retry a synchronous call outside a run. Raise HarnessError if every attempt fails."""
    policy, failures = RetryPolicy(backoff_s, jitter=0), 0
    while True:
        try:
            return attempt()
        except AttemptError as error:
            failures += 1
            if (wait_s := policy.wait_s(error, failures)) is None:
                if policy.refuses_wait(error, failures):
                    error.message += f" (it asks for {error.retry_after:.0f} s)"
                raise HarnessError(error.message) from error
        time.sleep(wait_s)


class Endpoint(NamedTuple):
    """Where calls go. Those to one origin and one model are paced together."""

    url: str
    model: str | None = None


class Retry:
    """Retries the calls of a run. Each attempt gets a span and counts towards the budget."""

    def __init__(
        self,
        environment: "Environment",
        options: RetryOptions | None = None,
        endpoint: Endpoint | None = None,
    ) -> None:
        """Calls to the user's Python have no `endpoint`."""
        options = options or RetryOptions()
        self._endpoint = endpoint
        self._meter, self._secrets = environment.meter, environment.secrets
        backoff_s = environment.settings.retry_backoff_s
        self._policy = RetryPolicy(
            backoff_s,
            options.max_retry_wait_s or DEFAULT_MAX_RETRY_WAIT_S,
            attempts=options.attempts or MAX_ATTEMPTS,
        )

    async def run(
        self, attempt: Callable[[Attempt], Awaitable[Answer]], totals: AttemptTotals
    ) -> Answer:
        """Return the first answer, or raise the last AttemptError with its secrets masked.

        Raises BudgetSpentError in place of an attempt that the budget does not allow.
        """
        policy, failures = self._policy, 0
        while True:
            try:
                return await self._run_attempt(attempt, totals)
            except AttemptError as error:
                failures += 1
                error.message = self._secrets.excerpt(error.message)
                if (wait_s := policy.wait_s(error, failures)) is None:
                    if policy.refuses_wait(error, failures):
                        error.message += (
                            f" (not tried again: Retry-After asks for {error.retry_after:g} s, "
                            f"and max_retry_wait_s is {policy.max_wait_s:g})"
                        )
                    raise
                totals.earlier_errors.append(error.message)
                totals.retry_causes.append(error.kind)
            await asyncio.sleep(wait_s)

    async def _run_attempt(
        self, attempt: Callable[[Attempt], Awaitable[Answer]], totals: AttemptTotals
    ) -> Answer:
        await self._meter.wait_to_call()
        self._meter.start_call()
        totals.attempts += 1
        usage = Usage()
        with spans.start("attempt", {"oloproof.attempt": totals.attempts}) as span:
            try:
                return await attempt(Attempt(span, usage))
            except AttemptError as error:
                span.fail(error.kind)
                raise
            finally:
                self._record_usage(usage, totals, span)

    def _record_usage(self, usage: Usage, totals: AttemptTotals, span: spans.Span) -> None:
        used = usage.input_tokens, usage.output_tokens, usage.cost_usd
        if used == (None, None, None):
            return
        self._meter.add_usage(*used)
        totals.usage.add(*used)
        names = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens", "oloproof.cost_usd"
        span.attributes.update((n, a) for n, a in zip(names, used, strict=True) if a is not None)


def status_error(status: int, headers: Mapping[str, str], body: str) -> AttemptError:
    """Return the error for a failing HTTP status. `headers` must be case-insensitive."""
    return AttemptError(
        f"http_{status}",
        f"HTTP {status}: {body.strip()}".removesuffix(": "),
        retryable=is_transient(status),
        retry_after=retry_after(headers),
        rate_limited=status == 429,
    )


def is_transient(status: int) -> bool:
    return status in (408, 429) or status >= 500


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the wait that a response asks for, in seconds, or None if it gives no valid one."""
    if (milliseconds := _number(headers.get("retry-after-ms", ""))) is not None:
        return milliseconds / 1000
    text = headers.get("retry-after", "")
    if (seconds := _number(text)) is not None:
        return seconds
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return max((date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if 0 <= number < math.inf else None


def _amount(value: object) -> float | None:
    # Decimal prices are often sent as strings.
    value = _number(value) if isinstance(value, str) else value
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if 0 <= value <= _MAX_USAGE else None
