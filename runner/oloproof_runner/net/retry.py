"""The one retry policy, shared by HTTP systems, callables and model judges."""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TypeVar

from oloproof_runner.runtime.environment import Environment
from oloproof_runner.telemetry import spans

MAX_ATTEMPTS = 4
DEFAULT_MAX_RETRY_WAIT_S = 120.0
# No real call uses more, and the store's columns could not add up much larger numbers.
_LARGEST_USAGE = 1e12
# Not the module's generator, whose sequence a user's code may rely on.
_jitter = random.Random()

Answer = TypeVar("Answer")


class AttemptError(Exception):
    """One attempt gave no answer. `kind` is in our own words; `message` may quote the system."""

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
        """Refused because of our pace, so its time is not the system's."""


@dataclass(slots=True)
class Usage:
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None

    def add(
        self, input_tokens: object = None, output_tokens: object = None, cost_usd: object = None
    ) -> None:
        """Add what a call reported. Anything but an amount counts as not reported."""
        if (amount := _amount(input_tokens)) is not None:
            self.input_tokens = (self.input_tokens or 0) + round(amount)
        if (amount := _amount(output_tokens)) is not None:
            self.output_tokens = (self.output_tokens or 0) + round(amount)
        if (amount := _amount(cost_usd)) is not None:
            self.cost_usd = (self.cost_usd or 0.0) + amount


@dataclass(slots=True)
class Attempt:
    """What an attempt is handed. It adds to `usage` even when it goes on to fail."""

    step: spans.Span
    usage: Usage


@dataclass(slots=True)
class AttemptTotals:
    """What all the attempts at one call came to, however they ended."""

    attempts: int = 0
    earlier_errors: list[str] = field(default_factory=list)
    retry_causes: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)


class Retry:
    def __init__(self, environment: Environment, max_wait_s: float | None = None) -> None:
        self._meter, self._secrets = environment.meter, environment.secrets
        self._backoff_s = environment.settings.retry_backoff_s
        self._max_wait_s = max_wait_s or DEFAULT_MAX_RETRY_WAIT_S

    async def run(
        self, attempt: Callable[[Attempt], Awaitable[Answer]], tally: AttemptTotals
    ) -> Answer:
        """Return the first answer, or raise the last AttemptError, its message fit to be stored.

        Raises BudgetSpentError in place of an attempt that the budget does not allow.
        """
        number = 0
        while True:
            number += 1
            try:
                return await self._once(attempt, tally)
            except AttemptError as error:
                error.message = self._secrets.excerpt(error.message)
                if not error.retryable or number == MAX_ATTEMPTS:
                    raise
                if (error.retry_after or 0) > self._max_wait_s:
                    error.message += (
                        f" (not tried again: Retry-After asks for {error.retry_after:g} s, "
                        f"and max_retry_wait_s is {self._max_wait_s:g})"
                    )
                    raise
                tally.earlier_errors.append(error.message)
                tally.retry_causes.append(error.kind)
                wait_s = self._wait_s(number, error.retry_after)
            await asyncio.sleep(wait_s)

    def _wait_s(self, failures: int, asked: float | None) -> float:
        backoff: float = self._backoff_s * 2 ** (failures - 1) * _jitter.uniform(0.5, 1.5)
        # Added to what was asked, so that calls refused together do not return together.
        return min(max(0, asked or 0) + backoff, self._max_wait_s)

    async def _once(
        self, attempt: Callable[[Attempt], Awaitable[Answer]], tally: AttemptTotals
    ) -> Answer:
        await self._meter.wait_to_call()
        self._meter.start_call()
        tally.attempts += 1
        usage = Usage()
        with spans.step("attempt", {"oloproof.attempt": tally.attempts}) as step:
            try:
                return await attempt(Attempt(step, usage))
            except AttemptError as error:
                step.fail(error.kind)
                raise
            finally:
                self._account(usage, tally, step)

    def _account(self, usage: Usage, tally: AttemptTotals, step: spans.Span) -> None:
        used = usage.input_tokens, usage.output_tokens, usage.cost_usd
        if used == (None, None, None):
            return
        self._meter.add_usage(*used)
        tally.usage.add(*used)
        names = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens", "oloproof.cost_usd"
        step.attributes.update((n, a) for n, a in zip(names, used, strict=True) if a is not None)


def status_error(status: int, headers: Mapping[str, str], body: str) -> AttemptError:
    """Describe an HTTP response that is no answer. `headers` must ignore letter case."""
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
    """Return the seconds that a response asks for, or None if it asks nothing readable."""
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
    # Decimal prices often travel as text.
    value = _number(value) if isinstance(value, str) else value
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if 0 <= value <= _LARGEST_USAGE else None
