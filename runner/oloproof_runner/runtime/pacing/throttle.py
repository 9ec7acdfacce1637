"""Sets the pace of the calls to an endpoint, from the attempts that it refuses.

After a refusal the calls pause, and go on at the measured rate. The pace then rises until the next
refusal, or until the limit turns out to be gone. Every method takes the time: there is no clock.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

from oloproof_runner.runtime.pacing.rate import SHORT_CYCLE, RateEstimate

# The calls in flight double in this many backoffs, so that a limit refuses few of the first ones.
_DOUBLING_BACKOFFS = 0.5
_FIRST_WAVE, _LAST_WAVE = 4, 64
_FREE_AFTER_CALLS = 120
# A pace that could grow this much was measured too low.
_LARGE_GROWTH = 1.3
# Under a limit on the calls in flight, they start this many times closer than their mean interval.
_CLOSER = 3
# Refusals of two calls within this many attempts show a limit. One call may be refused for itself.
_NEARBY_ATTEMPTS = 48
_LONGEST_PAUSE_BACKOFFS = 16
_NEARLY = 0.75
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
    had_enough: bool = False
    """Whether a fair share of the calls was accepted in the last stretch."""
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
        self._refusal_s = self._last_start = 0.0
        self.release()

    def release(self) -> None:
        """Forget the limit."""
        self.is_slowed = False
        self.interval_s = self._last_interval_s = 0.0
        self.max_in_flight = self._last_max_in_flight = 0
        """The calls that were in flight at the last refusal, if that many may have caused it."""
        self.limits_in_flight = False
        """Whether two cycles in a row ended with the same number in flight."""
        self.n_pauses = 0
        """The pauses in a row with no call accepted between them."""
        self._rate = RateEstimate()
        self._next_at = self._widened_at = self._blocked_since = -math.inf
        self._width = _FIRST_WAVE if self._ramps_up else math.inf
        """The most calls that have been in flight, while that number is still being raised."""
        self._probe: Turn | None = None
        """The first attempt since the last pause."""
        self._trial: _Trial | None = None
        self._reached_s = math.inf
        """The last interval that was accepted, if the pace had grown a lot by then."""
        self._last_cut = self.n_started
        self._n_ignored = self._n_short = 0

    @property
    def is_paused(self) -> bool:
        return self._probe is None and self.n_pauses > 1

    @property
    def was_refused(self) -> bool:
        return bool(self._refusals)

    def ready_at(self) -> float:
        """Return when the next attempt may start: infinity if one in flight must end first."""
        if most := self.max_in_flight:
            extra = (self._growth() - 1) * (1 if self.limits_in_flight else most)
            if self.in_flight + 1 > most + extra:
                return math.inf
            if self.limits_in_flight and self.in_flight >= most:
                # A whole interval apart, so that a limit on the rate would accept it.
                gap_s = _CLOSER * self.interval_s / self._growth()
                return max(self._next_at, self._last_start + gap_s)
        if self.in_flight < self._width:
            return self._next_at
        step_s = _DOUBLING_BACKOFFS * self._backoff_s * math.log2(1 + 1 / self._width)
        return max(self._next_at, self._widened_at + step_s)

    def start(self, now: float) -> Turn:
        self.in_flight += 1
        self.n_started += 1
        turn, self._last_start = Turn(self.n_started, now), now
        if self.in_flight >= self._width:
            if self.in_flight > self._width or self._widened_at == -math.inf:
                self._widened_at = now
            self._width = self.in_flight if self.in_flight < _LAST_WAVE else math.inf
        if not self.is_slowed:
            self._probe = self._probe or turn
        elif self._probe is None:
            self._probe = turn
            self._resume(now)
        elif self.n_started - self._last_cut > _FREE_AFTER_CALLS:
            self.release()
            self._probe, self._width = turn, max(self._width, self.in_flight)
        else:
            self._next_at = now + self.interval_s / self._growth()
        return turn

    def _resume(self, now: float) -> None:
        """Set the pace that follows a pause."""
        interval_s = min(self._rate.interval_s(now), 2 * (now - self._blocked_since))
        if self._rate.n_cycles > 1:
            # Where refusals count against the limit, a long pause makes the rate look too low.
            interval_s = min(interval_s, max(3 * self._last_interval_s, 4 * self._backoff_s))
        if self._reached_s < interval_s:
            # A limit with no burst loses what a slow pace leaves unused, so it allows more.
            interval_s = math.sqrt(interval_s * self._reached_s)
        most, self._last_max_in_flight = self._last_max_in_flight, self.max_in_flight
        self.limits_in_flight = abs(self.max_in_flight - most) < 0.1 * most
        self.interval_s = interval_s / _CLOSER if self.limits_in_flight else interval_s
        if self._ramps_up:
            self._width = max(_FIRST_WAVE, self.max_in_flight, self.in_flight)
        self._next_at = now + self.interval_s
        self.hold(now)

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
                slow_s = min(self._rate.interval_s(now), self._rate.best_interval_s)
                trial = _Trial(slow_s, now, self.n_started)
                self.release()
                self._trial = trial
                return
            self._cut(turn, now)
        elif not self.is_slowed:
            return
        self._rate.refused()
        if self.in_flight >= _NEARLY * (self.most_served or 4) and self.n_pauses <= 2:
            # Refused only with this many in flight, so the limit may be on those.
            self.max_in_flight, self._next_at = self.in_flight, now
        else:
            self.max_in_flight = 0
            # The refused call always obeys Retry-After. The others do once two in a row got it.
            # It is rounded up to whole seconds, so they wait a second less.
            asked_s = (retry_after or 0) - 1 if self.n_pauses > 1 else 0
            self._next_at = max(self._next_at, now + max(self._pause_s(now), asked_s))

    def _cut(self, turn: Turn, now: float) -> None:
        """Begin a pause. The attempts that are already in flight cause no other."""
        assert self._probe is not None
        n_calls = self.n_started - self._last_cut - self._n_ignored
        if turn is self._probe and self.is_slowed:
            self._rate.add_probes(n_calls)
            self.n_pauses += 1
            if self.n_pauses > 2:
                self._reached_s = math.inf
        else:
            growth = self._rate.growth(self.n_started - self._last_cut - 2)
            was_low = self.is_slowed and growth > _LARGE_GROWTH and not self.limits_in_flight
            self._reached_s = self.interval_s / growth if was_low else math.inf
            self._rate.end_cycle(self._probe.started_at, turn.started_at, n_calls)
            self._blocked_since = turn.started_at - self.interval_s
            self._last_interval_s = self.interval_s
            self.n_pauses = 1
        self._last_cut, self._n_ignored = self.n_started, 0
        self.is_slowed, self._probe, self._next_at = True, None, now

    def _is_slowing_in_vain(self, turn: Turn) -> bool:
        """Whether the refusals stay frequent at a slower pace."""
        if turn is self._probe:
            return False
        is_short = self.n_started - self._last_cut <= SHORT_CYCLE
        self._n_short = max(self._n_short + (1 if is_short else -1), 0)
        is_far_slower = self.interval_s > 1.5 * self._rate.best_interval_s
        return self._n_short >= (3 if is_far_slower else 6)

    def _is_faster_unpaced(self, now: float) -> bool:
        """Whether a trial goes on. Under a real limit, full speed gets no more calls accepted."""
        if (trial := self._trial) is None:
            return False
        trial.n_refused += 1
        if trial.n_refused < _TRIAL_REFUSALS:
            return True
        # Later attempts may yet be refused, so they are left to the next stretch.
        last = max(number for number, _ in self._refusals)
        n_accepted = last - trial.n_started - trial.n_refused
        slow_s = trial.slow_interval_s
        saved_s = trial.saved_s + n_accepted * slow_s - 1.5 * (now - trial.started_at)
        are_enough = n_accepted > _TRIAL_REFUSALS / 4
        if saved_s > 0 and (are_enough or trial.had_enough):
            self._trial = _Trial(slow_s, now, last, min(saved_s, 8 * slow_s), are_enough)
        else:
            self._trial = None
            if are_enough:
                self._rate.best_interval_s = (now - trial.started_at) / (n_accepted - 2)
        return self._trial is not None

    def _pause_s(self, now: float) -> float:
        mean_s = self._rate.interval_s(now)
        if self.n_pauses == 1:
            return min(mean_s, max(self.interval_s, self._backoff_s))
        wait_s = pause_s(self._backoff_s, self.n_pauses - 2)
        if self._rate.n_cycles == 1:
            return wait_s
        if self.n_pauses == 2:
            return 1.5 * self.interval_s
        # A fast endpoint is probed more often, so that little of its next window is missed.
        return max(min(wait_s, max(10 * mean_s, 4 * self._backoff_s)), 2 * self._last_interval_s)

    def _growth(self) -> float:
        return self._rate.growth(self.n_started - self._last_cut)
