"""Runs the attempts at a call to a system or a model."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.net.retry import (
    DEFAULT_MAX_RETRY_WAIT_S,
    MAX_ATTEMPTS,
    Attempt,
    AttemptError,
    AttemptTotals,
    Endpoint,
    RetryPolicy,
    Usage,
)
from oloproof_runner.net.retry_options import RetryOptions
from oloproof_runner.net.urls import origin_of
from oloproof_runner.runtime.pacing.call import Failure, PacedCall, Pacing
from oloproof_runner.runtime.pacing.pacer import Key
from oloproof_runner.telemetry import spans

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment

_PACING_BACKOFF_S = 0.25
# A backoff this short is a test's, and shortens the pauses and the wait for an outage with it.
_TEST_BACKOFF_S = 0.01
_TO_SEE_TOKENS = 10

Answer = TypeVar("Answer")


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
        if backoff_s > _TEST_BACKOFF_S:
            backoff_s = _PACING_BACKOFF_S
        shared_by: Key = "system" if system else self, None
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
            or DEFAULT_MAX_RETRY_WAIT_S * backoff_s / _PACING_BACKOFF_S,
            attempts=self._policy.attempts,
            has_origin=endpoint is not None,
            is_system=system is not None,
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
        failure = _failure_of(error, usage)
        was_probe = call.failed(failure, error.retry_after, usage.tokens)
        # A request that timed out may have been served, and billed.
        did_no_work = failure.is_refusal or (was_probe and error.kind != "timeout")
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


def _failure_of(error: AttemptError, usage: Usage) -> Failure:
    if usage.output_tokens:
        return Failure.FAULT
    if error.rate_limited:
        return Failure.RATE_LIMIT
    if error.kind in ("http_503", "http_529"):
        return Failure.OVERLOAD
    return Failure.UNAVAILABLE if error.unreachable or error.kind == "http_502" else Failure.FAULT
