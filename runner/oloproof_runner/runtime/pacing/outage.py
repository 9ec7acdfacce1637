"""Tells an endpoint that has gone down from one that fails on some calls, and paces the probes."""

import math

from oloproof_runner.runtime.pacing.queue import CallQueue
from oloproof_runner.runtime.pacing.throttle import pause_s

# Failures in a row are an outage once the earlier share of failures makes them this unlikely.
_CHANCE = 1e-3
# The same for a call that is about to be lost, with no other call to show whose fault it is.
_CHANCE_ALONE = 0.02
_CALLS_TO_FAIL = 4
_IDLE_S = 5
_MAX_OUTAGES = 3
# As long as the waits between four attempts.
RETRIES_BACKOFFS = 7


class Health:
    """What the attempts at one system or one model have shown of it."""

    def __init__(self, backoff_s: float) -> None:
        self._backoff_s = backoff_s
        self.queue = CallQueue()
        self.n_answers = self._n_failures = 0
        self.newest_answer = 0
        """The number of the last attempt to start that has been answered."""
        self.failing_since: float | None = None
        """When the attempts began to fail, if none has been answered since."""
        self.has_given_up = False
        """Whether calls are retried on their own, with no pacing, until one is answered."""
        self.down_since: float | None = None
        self.down_s = 0.0
        """How long the earlier outages lasted."""
        self._n_outages = 0
        self.streak = 1
        """Numbers the runs of failures with no answer between them."""
        self._first_failed = self._n_in_a_row = self._n_probes = 0
        self._failed_calls: set[object] = set()
        self._probe_at = self._failed_at = self._counts_from = -math.inf

    @property
    def keeps_going_down(self) -> bool:
        return self._n_outages >= _MAX_OUTAGES

    def may_wait(self, patience_s: float) -> bool:
        """Whether another outage would be waited for."""
        return self.down_s < patience_s and not self.keeps_going_down

    def answered(self, number: int, now: float) -> None:
        self.n_answers += 1
        self.failing_since, self.has_given_up = None, False
        if number > self.newest_answer:
            self.newest_answer = number
        # A call that began before the failures says nothing about them.
        if not self._n_in_a_row or number < self._first_failed:
            return
        if self.down_since is None:
            self._n_failures += self._n_in_a_row
        self._n_in_a_row = 0
        self.streak += 1
        self._failed_calls.clear()
        self.stop_waiting(now)

    def note_failure_time(self, call_began_at: float, now: float) -> None:
        """Set `failing_since`. Time with no call at all does not count."""
        if self.failing_since is None or call_began_at > self._failed_at + _IDLE_S:
            self.failing_since = now
        self._failed_at = now

    def failed(self, number: int, call: object | None) -> None:
        """Note a failure. `call` is None for one that has failed while others were answered."""
        if number < self.newest_answer:
            self._n_failures += 1
            return
        if not self._n_in_a_row:
            self._first_failed = number
        self._n_in_a_row += 1
        if call is not None and len(self._failed_calls) < _CALLS_TO_FAIL:
            self._failed_calls.add(call)

    def look_for_outage(self, now: float, concurrency: int, *, one_is_enough: bool) -> None:
        """Hold the calls if several have failed, more often in a row than chance explains."""
        if self.down_since is not None or not self.n_answers or self.has_given_up:
            return
        usual = (self._n_failures + 1) / (self._n_failures + self.n_answers + 2)
        chance = usual**self._n_in_a_row
        are_several = len(self._failed_calls) >= min(max(concurrency, 2), _CALLS_TO_FAIL)
        if (are_several and chance < _CHANCE) or (one_is_enough and chance < _CHANCE_ALONE):
            self.down_since, self._n_probes = now, 0
            # An outage that a call's own attempts would have outlasted does not count.
            retries_s = 0 if one_is_enough else RETRIES_BACKOFFS * self._backoff_s
            self._counts_from = (self.failing_since or now) + retries_s
            self._n_failures += self._n_in_a_row
            self.probe(now)

    def stop_waiting(self, now: float) -> None:
        if self.down_since is None:
            return
        self.down_s += now - self.down_since
        self.down_since, self._probe_at = None, -math.inf
        self._n_outages += now > self._counts_from
        with self.queue.lock:
            self.queue.notify()

    def probe_at(self) -> float:
        return self._probe_at

    def probe(self, now: float) -> None:
        if self.down_since is not None:
            self._probe_at = now + pause_s(self._backoff_s, self._n_probes)
            self._n_probes += 1
