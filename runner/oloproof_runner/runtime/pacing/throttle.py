"""Finds the pace that an endpoint allows, from the attempts that it refuses.

A limit is used up at each refusal, so the calls accepted from one pause to the next, over the time
between them, are the allowed rate. The pace then rises, slowly at first, until the next refusal or
until the limit turns out to be gone. Every method takes the time, so this module has no clock.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

_FIRST_WAVE = 8
# The calls in flight double in this many backoffs, so that a limit refuses few of the first ones.
_DOUBLING_BACKOFFS = 0.4
# Until any response has come, its refusals may still be on their way.
_FIRST_DOUBLING_BACKOFFS = 3
_RAMP_END = 64
# The pace is e times higher after this many calls with no refusal, and again for each third more.
_GROWTH_CALLS = 30
_FREE_AFTER_CALLS = 120
# Refusals of two calls within this many attempts show a limit. One call may be refused for itself.
_NEARBY_ATTEMPTS = 48
_LONGEST_PAUSE_BACKOFFS = 16
_LONGEST_BACKOFFS = 120
_NEARLY = 0.75
# Fewer calls than this between two pauses are too few to measure a rate by.
_SHORT_CYCLE = 8
# A real limit is found in fewer steps. After this many, the calls try full speed again.
_USELESS_SLOWDOWNS = 6
_TRIAL_REFUSALS = 16


@dataclass(slots=True)
class Turn:
    """One attempt's place in the order of starts."""

    number: int
    started_at: float
    tokens_reserved: float = 0


@dataclass(slots=True)
class _Trial:
    """Calls at full speed, for an endpoint that may refuse a share of them at any pace."""

    slow_interval_s: float
    started_at: float
    n_started: int
    saved_s: float = 0
    """The time gained over the slow pace, so that one unlucky stretch does not end the trial."""
    n_refused: int = 0


def pause_s(backoff_s: float, n_pauses: int) -> float:
    """Return the wait before the next probe of an endpoint, after `n_pauses` earlier waits."""
    return backoff_s * min(2.0 ** min(n_pauses, 16), _LONGEST_PAUSE_BACKOFFS)


class Throttle:
    def __init__(self, backoff_s: float, *, ramps_up: bool = True) -> None:
        self._backoff_s = backoff_s
        self._ramps_up = ramps_up
        self.in_flight = self.n_started = 0
        self.most_served = 0
        """The most calls that were in flight when one was answered."""
        self.has_recovered = False
        """Whether a call that was refused has later been answered."""
        self._refusals: deque[tuple[int, Any]] = deque(maxlen=_NEARBY_ATTEMPTS)
        self._refusal_s = 0.0
        self.release()

    def release(self) -> None:
        """Forget the limit."""
        self.is_slowed = False
        self.interval_s = 0.0
        self.max_in_flight: int | None = None
        self.n_pauses = 0
        """The pauses in a row with no call accepted between them."""
        self._next_at = self._widened_at = -math.inf
        self._width = _FIRST_WAVE if self._ramps_up else math.inf
        """The most calls that have been in flight, while that number is still being raised."""
        self._probe: Turn | None = None
        """The first attempt since the last pause."""
        self._trial: _Trial | None = None
        self._longest_s = _LONGEST_BACKOFFS * self._backoff_s
        self._last_cut = self.n_started
        self._n_ignored = self._n_short = self._n_slowdowns = 0
        self._n_accepted = self._cycle_start = self._blocked_since = 0.0
        self._last_interval_s = self._steady_interval_s = 0.0

    @property
    def is_paused(self) -> bool:
        return self._probe is None and self.n_pauses > 1

    def ready_at(self) -> float:
        """Return when the next attempt may start: infinity if one in flight must end first."""
        if self.max_in_flight and self.in_flight + 2 > self.max_in_flight + self._growth():
            return math.inf
        if self.in_flight < self._width:
            return self._next_at
        has_heard = self.n_started > self.in_flight
        backoffs = _DOUBLING_BACKOFFS if has_heard else _FIRST_DOUBLING_BACKOFFS
        step_s = backoffs * self._backoff_s * math.log2(1 + 1 / self._width)
        return max(self._next_at, self._widened_at + step_s)

    def start(self, now: float) -> Turn:
        self.in_flight += 1
        self.n_started += 1
        turn = Turn(self.n_started, now)
        if self.in_flight >= self._width:
            if self.in_flight > self._width or self._widened_at == -math.inf:
                self._widened_at = now
            self._width = self.in_flight if self.in_flight < _RAMP_END else math.inf
        if not self.is_slowed:
            self._probe = self._probe or turn
        elif self._probe is None:
            self._probe = turn
            longest_s = min(2 * (now - self._blocked_since), self._longest_s)
            self.interval_s = min(self._mean_interval_s(now), longest_s)
            if self.max_in_flight:
                # Some spacing stays, or a limit on the rate would refuse calls that start together.
                self.interval_s /= 3
            self._next_at = now + self.interval_s
            self.hold(now)
        elif self.n_started - self._last_cut > _FREE_AFTER_CALLS:
            self.is_slowed, self.interval_s, self.max_in_flight = False, 0, None
        else:
            self._next_at = now + self.interval_s / self._growth()
        return turn

    def hold(self, now: float) -> None:
        """Let the last attempt go alone, for as long as a refusal would take to arrive."""
        self._next_at = max(self._next_at, now + 2 * self._refusal_s)

    def end(self, *, answered: bool) -> None:
        if answered and self.in_flight > self.most_served:
            self.most_served = self.in_flight
        self.in_flight -= 1

    def others_refused(self, call: object) -> list[Any]:
        """Return the other calls that were refused lately."""
        since = self.n_started - _NEARBY_ATTEMPTS
        return [other for number, other in self._refusals if number > since and other is not call]

    def refused(
        self, turn: Turn, call: object, now: float, retry_after: float | None, *, is_suspect: bool
    ) -> None:
        """Slow down after a refusal, unless the call itself or chance may be the cause.

        A suspect has been refused before, while later calls were answered.
        """
        follows_one = any(number == turn.number - 1 for number, _ in self._refusals)
        self._refusals.append((turn.number, call))
        self._refusal_s = min(now - turn.started_at, self._backoff_s)
        if turn.number > self._last_cut:
            is_alone = not (self.is_slowed or self.others_refused(call))
            may_be_own = is_suspect and not follows_one and turn is not self._probe
            if self._is_faster_unpaced(now) or is_alone or may_be_own:
                self._n_ignored += 1
                return
            if self._is_slowing_in_vain(turn):
                trial = _Trial(self.interval_s, now, self.n_started)
                self.release()
                self._trial = trial
                return
            self._cut(turn, now)
        elif not self.is_slowed:
            return
        self._n_accepted -= 1
        if self.in_flight >= _NEARLY * (self.most_served or 4) and self.n_pauses <= 2:
            # Refused only with this many in flight, so the limit may be on those.
            self.max_in_flight, self._next_at = self.in_flight, now
        else:
            self.max_in_flight = None
            # The refused call always obeys Retry-After. The others do once two in a row got it.
            asked_s = (retry_after or 0) if self.n_pauses > 1 else 0
            self._next_at = max(self._next_at, now + max(self._pause_s(now), asked_s))

    def _cut(self, turn: Turn, now: float) -> None:
        """Begin a pause. The attempts that are already in flight cause no other."""
        assert self._probe is not None
        n_calls = self.n_started - self._last_cut - self._n_ignored
        if turn is self._probe and self.is_slowed:
            self.n_pauses += 1
        else:
            if n_calls > _SHORT_CYCLE or not self.is_slowed or self._n_short > 1:
                self._cycle_start, self._n_accepted = self._probe.started_at, 0
            elif self.n_pauses > 2:
                # A long pause earned only these few calls.
                self._cycle_start, self._n_accepted = self._blocked_since, 1
            else:
                # Measure these together with the calls before them, which get half the weight.
                self._cycle_start = (self._cycle_start + self._probe.started_at) / 2
                self._n_accepted /= 2
            self._blocked_since = turn.started_at - self.interval_s
            self.n_pauses = 1
        self._n_accepted += n_calls
        self._last_cut, self._n_ignored = self.n_started, 0
        self.is_slowed, self._probe, self._next_at = True, None, now

    def _is_slowing_in_vain(self, turn: Turn) -> bool:
        """Whether the refusals go on, though the pace falls and falls."""
        if turn is self._probe or not self.is_slowed:
            return False
        is_short = self.n_started - self._last_cut <= _SHORT_CYCLE
        self._n_short = self._n_short + 1 if is_short else 0
        if not self.max_in_flight:
            is_slower = self.interval_s > 1.03 * self._last_interval_s
            self._n_slowdowns = max(self._n_slowdowns + (1 if is_slower else -1), 0)
            self._last_interval_s = self.interval_s
        if self._n_slowdowns <= 1:
            self._steady_interval_s = self.interval_s
        is_far_slower = self.interval_s > 1.5 * self._steady_interval_s
        return max(self._n_short, self._n_slowdowns * is_far_slower) >= _USELESS_SLOWDOWNS

    def _is_faster_unpaced(self, now: float) -> bool:
        """Whether a trial goes on. Under a real limit, full speed gets no more calls accepted."""
        if (trial := self._trial) is None:
            return False
        trial.n_refused += 1
        if trial.n_refused < _TRIAL_REFUSALS:
            return True
        n_accepted = self.n_started - trial.n_started - trial.n_refused
        slow_s = trial.slow_interval_s
        saved_s = trial.saved_s + n_accepted * slow_s - 1.5 * (now - trial.started_at)
        if saved_s > 0:
            self._trial = _Trial(slow_s, now, self.n_started, min(saved_s, _SHORT_CYCLE * slow_s))
        else:
            self._trial = None
            if n_accepted > 2:
                # The endpoint accepts at least as many as it did at full speed.
                self._longest_s = (now - trial.started_at) / (n_accepted - 2)
        return self._trial is not None

    def _pause_s(self, now: float) -> float:
        if self.n_pauses == 1:
            return min(self._mean_interval_s(now), max(self.interval_s, self._backoff_s))
        if self.n_pauses == 2 and self._last_interval_s:
            return min(2 * self.interval_s, max(self.interval_s, self._backoff_s))
        return max(pause_s(self._backoff_s, self.n_pauses - 2), self._last_interval_s / 2)

    def _mean_interval_s(self, now: float) -> float:
        return (now - self._cycle_start) / max(self._n_accepted, 1)

    def _growth(self) -> float:
        # A rate that was measured on few calls is tested sooner.
        calls = min(_GROWTH_CALLS, _SHORT_CYCLE + 3 * max(self._n_accepted, 0))
        x = (self.n_started - self._last_cut) / calls
        return math.exp(x**3 if x < 1 else 3 * x - 2)
