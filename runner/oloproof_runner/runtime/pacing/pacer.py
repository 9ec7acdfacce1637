"""The pacer of one origin and model, and the registry through which runs share it."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from oloproof_runner.runtime.pacing.outage import Health
from oloproof_runner.runtime.pacing.queue import CallQueue
from oloproof_runner.runtime.pacing.throttle import Throttle, Turn

_MAX_PACERS = 1000
_CALLS_TO_SEE_TOKENS = 4

Key = tuple[object, str | None]
"""An origin and a model."""

on_wait: ContextVar[Callable[[str], None] | None] = ContextVar("on_wait", default=None)
"""Told every second what a call waits for. It may raise to end the call."""


class Spacing(NamedTuple):
    """A configured `rate_limit`, as the seconds that each request and each token takes up."""

    request_s: float
    token_s: float


class Pacer:
    """Call its methods with `queue.lock` held."""

    def __init__(self, backoff_s: float, *, ramps_up: bool, peers: list["Pacer"]) -> None:
        self.peers = peers
        """The pacers of every model on this origin."""
        self.queue = CallQueue()
        self.throttle = Throttle(backoff_s, ramps_up=ramps_up)
        self._last_start = -math.inf
        self._tokens_owed = self._mean_tokens = 0.0
        self._n_measured = 0
        self._joined: Pacer | None = None
        self._is_spaced = False

    @property
    def keeps_order(self) -> bool:
        """Whether a new call must go behind those that wait.

        The queue starts one call in each turn of the event loop, so with a fast endpoint it would
        never empty after the first wave.
        """
        return self._is_spaced or self.throttle.was_refused

    @property
    def current(self) -> "Pacer":
        """This pacer, or that of another model on the origin, while both are being refused."""
        if self._joined and not self._joined.throttle.is_slowed:
            self._joined = None
        return self._joined or self

    def join_slowed(self) -> bool:
        """After a refusal, share the pace of a slowed peer: the two may be under one limit."""
        if not self.throttle.is_slowed:
            self._joined = next((one for one in self.peers if one.throttle.is_slowed), None)
        return self.current is not self

    def configured_at(self, spacing: Spacing) -> float:
        """Return when a configured limit allows the next attempt."""
        self._is_spaced = True
        is_early = not self._n_measured and self.throttle.n_started < _CALLS_TO_SEE_TOKENS
        if spacing.token_s and is_early and self.throttle.in_flight:
            # Nothing is known yet of how many tokens a call takes.
            return math.inf
        return self._last_start + max(spacing.request_s, spacing.token_s * self._tokens_owed)

    def start(self, now: float) -> Turn:
        turn = self.throttle.start(now)
        self._last_start = now
        self._tokens_owed = turn.tokens_reserved = self._mean_tokens
        return turn

    def end(self, turn: Turn, *, answered: bool, tokens: int) -> None:
        """End an attempt. The tokens that it used replace the estimate that it reserved."""
        self.throttle.end(answered=answered)
        self._tokens_owed += tokens - turn.tokens_reserved
        if tokens:
            self._n_measured += 1
            self._mean_tokens += (tokens - self._mean_tokens) / min(self._n_measured, 20)
        self.queue.notify()


@dataclass
class Pacers:
    """The pacing that the runs of one command, or the batches of one job, have in common."""

    by_origin: dict[Key, Pacer] = field(default_factory=dict)
    _health: dict[object, Health] = field(default_factory=dict)
    n_shards: int = 1

    def shared_among(self, n_shards: int) -> "Pacers":
        """Return the pacers for one of several shards, which run at once under the same limits."""
        return replace(self, n_shards=n_shards)

    def spacing(
        self, requests_per_minute: float | None, tokens_per_minute: float | None
    ) -> Spacing:
        seconds = 60 * self.n_shards
        return Spacing(
            *(seconds / (n or math.inf) for n in (requests_per_minute, tokens_per_minute))
        )

    def pacer(self, key: Key, backoff_s: float, *, ramps_up: bool) -> Pacer:
        if len(self.by_origin) >= _MAX_PACERS:
            self.by_origin.clear()
        # A copy, because the runs of a service add pacers from their own threads.
        known = self.by_origin.copy()
        if key in known:
            return known[key]
        peers = next((one.peers for other, one in known.items() if other[0] == key[0]), [])
        peers.append(Pacer(backoff_s, ramps_up=ramps_up, peers=peers))
        return self.by_origin.setdefault(key, peers[-1])

    def health(self, key: object, backoff_s: float) -> Health:
        return self._health.setdefault(key, Health(backoff_s))
