"""Which failed calls are retried, and how long to wait first: for systems, models and GitHub."""

import math
import random
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from oloproof_runner.errors import HarnessError
from oloproof_runner.runtime.cached_tokens import NONE_CACHED, CachedTokens
from oloproof_runner.runtime.charges import Charge
from oloproof_runner.telemetry import spans

if TYPE_CHECKING:
    pass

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
        unreachable: bool = False,
    ) -> None:
        super().__init__(kind)
        self.kind, self.message = kind, message
        self.retryable, self.retry_after = retryable, retry_after
        self.rate_limited = rate_limited
        """Whether a rate limit refused it. If so, its time does not count as latency."""
        self.unreachable = unreachable
        """Whether no connection was made, so the endpoint never saw the call."""


@dataclass(slots=True)
class Usage:
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    cached: CachedTokens = NONE_CACHED

    def as_charge(self, served_model: str | None, requested_model: str | None = None) -> Charge:
        reads, writes, uncounted = self.cached
        sent = None if self.input_tokens is None else self.input_tokens + uncounted
        return Charge(
            sent, self.output_tokens, self.cost_usd, served_model, requested_model, reads, writes
        )

    @property
    def tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)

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
        return self.backoff_after(error, failures)

    def backoff_after(self, error: AttemptError, failures: int) -> float:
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
    """Where calls go. Its origin and model decide which calls are paced together."""

    url: str
    model: str | None = None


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
