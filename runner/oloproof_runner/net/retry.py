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

from oloproof_runner.errors import ConfigError, HarnessError, Problem
from oloproof_runner.net.retry_options import RetryOptions
from oloproof_runner.net.urls import origin_of
from oloproof_runner.runtime.cached_tokens import NONE_CACHED, CachedTokens
from oloproof_runner.runtime.charges import Charge
from oloproof_runner.runtime.pacing.call import Failure, PacedCall, Pacing
from oloproof_runner.telemetry import spans

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment

MAX_ATTEMPTS = 4
DEFAULT_MAX_RETRY_WAIT_S = 120.0
# 120 s at the default backoff. Whoever shortens the backoff wants failures to end sooner.
_PATIENCE_BACKOFFS = 480
_OVERLOADS = ("http_503", "http_529")
_TO_SEE_TOKENS = 10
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
    """Where calls go. Those to one origin and one model are paced together."""

    url: str
    model: str | None = None


class Retry:
    """Paces and retries the calls of a run. Each attempt gets a span and counts in the budget."""

    def __init__(
        self,
        environment: "Environment",
        options: RetryOptions | None = None,
        endpoint: Endpoint | None = None,
        *,
        system: str | None = None,
    ) -> None:
        """Python has no `endpoint`. `system` is the identity of a system, and None for a judge."""
        options = options or RetryOptions()
        self._meter, self._secrets = environment.meter, environment.secrets
        backoff_s, pacers = environment.settings.retry_backoff_s, environment.pacers
        self._policy = RetryPolicy(
            backoff_s,
            options.max_retry_wait_s or DEFAULT_MAX_RETRY_WAIT_S,
            attempts=options.attempts or MAX_ATTEMPTS,
        )
        shared_by: object = "system" if system else self
        if endpoint:
            shared_by = origin_of(endpoint.url) or endpoint.url, endpoint.model
        limit = options.rate_limit
        self._answers_to_see_tokens = _TO_SEE_TOKENS if limit and limit.tokens_per_minute else 0
        self._pacing = Pacing(
            name="the system" if system else "a judge",
            pacer=pacers.pacer(shared_by, backoff_s, ramps_up=endpoint is not None),
            health=pacers.health((shared_by, system), backoff_s),
            spacing=pacers.spacing(**dict(limit)) if limit else None,
            meter=self._meter,
            backoff_s=backoff_s,
            patience_s=options.max_retry_wait_s
            or min(DEFAULT_MAX_RETRY_WAIT_S, _PATIENCE_BACKOFFS * backoff_s),
            attempts=self._policy.attempts,
            has_origin=endpoint is not None,
        )

    async def run(
        self, attempt: Callable[[Attempt], Awaitable[Answer]], totals: AttemptTotals
    ) -> Answer:
        """Return the first answer, or raise the last AttemptError with its secrets masked.

        Raises BudgetSpentError in place of an attempt that the budget does not allow.
        """
        call = PacedCall(self._pacing)
        while True:
            if not call.try_start():
                await call.wait_to_start()
            try:
                await self._meter.wait_to_call()
                self._meter.start_call()
            except BaseException:
                call.abandoned()
                raise
            try:
                return await self._run_attempt(attempt, call, totals)
            except AttemptError as error:
                error.message = self._secrets.excerpt(error.message)
                if (wait_s := await self._wait_s(error, call)) is None:
                    raise
                totals.earlier_errors.append(error.message)
                totals.retry_causes.append(error.kind)
            await call.sleep(wait_s)

    async def _wait_s(self, error: AttemptError, call: PacedCall) -> float | None:
        """Return the call's own wait before its next attempt, or None if there is to be none."""
        policy = self._policy
        if not error.retryable:
            return None
        if policy.attempts == 1 and error.rate_limited and call.n_counted:
            # Other calls may be about to show that the pace caused this refusal.
            await asyncio.sleep(policy.backoff_s)
        failures = call.n_counted
        if policy.refuses_wait(error, failures):
            error.message += (
                f" (not tried again: Retry-After asks for {error.retry_after:g} s, "
                f"and max_retry_wait_s is {policy.max_wait_s:g})"
            )
            return None
        if failures >= policy.attempts:
            return None
        if error.retry_after and call.has_failed_for(policy.max_wait_s):
            waited = f"nothing was answered for max_retry_wait_s, {policy.max_wait_s:g} s"
            error.message += f" (not tried again: {waited})"
            return None
        n_backoffs = call.n_backoffs
        return policy.backoff_after(error, n_backoffs) if n_backoffs else error.retry_after or 0

    async def _run_attempt(
        self,
        attempt: Callable[[Attempt], Awaitable[Answer]],
        call: PacedCall,
        totals: AttemptTotals,
    ) -> Answer:
        totals.attempts += 1
        usage = Usage()
        with spans.start("attempt", {"oloproof.attempt": totals.attempts}) as span:
            try:
                answer = await attempt(Attempt(span, usage))
            except AttemptError as error:
                span.fail(error.kind)
                self._note_failure(error, call, usage, span)
                raise
            except BaseException:
                call.abandoned()
                raise
            finally:
                self._record_usage(usage, totals, span)
        call.answered(usage.tokens)
        if self._answers_to_see_tokens:
            self._require_tokens(usage)
        return answer

    def _note_failure(
        self, error: AttemptError, call: PacedCall, usage: Usage, span: spans.Span
    ) -> None:
        if not error.retryable:
            call.answered(usage.tokens)
            return
        if (error.retry_after or 0) > self._policy.max_wait_s:
            call.abandoned()
            return
        failure = Failure.FAULT
        if error.rate_limited or error.kind in _OVERLOADS:
            failure = Failure.RATE_LIMIT if error.rate_limited else Failure.OVERLOAD
        was_probe = call.failed(failure, error.retry_after, usage.tokens)
        # A request that timed out may have been served, and billed.
        did_no_work = failure is not Failure.FAULT or (was_probe and error.kind != "timeout")
        if did_no_work and usage == Usage() and call.may_try_again:
            self._meter.refund_call()
            span.attributes["oloproof.refunded"] = True

    def _require_tokens(self, usage: Usage) -> None:
        """Raise ConfigError if none of the first answers reports the tokens to be limited."""
        self._answers_to_see_tokens = 0 if usage.tokens else self._answers_to_see_tokens - 1
        if not (usage.tokens or self._answers_to_see_tokens):
            message = (
                f"{self._pacing.name} reported no tokens in its first {_TO_SEE_TOKENS} answers"
            )
            advice = "Have it report its usage, or limit requests_per_minute."
            raise ConfigError(
                Problem(message, key="rate_limit.tokens_per_minute", suggestion=advice)
            )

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
