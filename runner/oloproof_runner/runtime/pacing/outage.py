"""Tells an endpoint that has gone down from one that fails on some calls, and paces the probes."""

import math

from oloproof_runner.runtime.pacing.queue import CallQueue
from oloproof_runner.runtime.pacing.throttle import pause_s

# Failures in a row are an outage once the earlier share of failures makes them this unlikely.
_CHANCE = 1e-3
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
        self._probe_at = self._failed_at = -math.inf

    def may_wait(self, patience_s: float) -> bool:
        """Whether another outage would be waited for. One that keeps going down is failing."""
        return self.down_s < patience_s and self._n_outages < _MAX_OUTAGES

    def answered(self, number: int, now: float) -> float:
        """Note an answer, and return the length of the outage that it ends, or 0."""
        self.n_answers += 1
        self.failing_since, self.has_given_up = None, False
        if number > self.newest_answer:
            self.newest_answer = number
        # A call that began before the failures says nothing about them.
        if not self._n_in_a_row or number < self._first_failed:
            return 0
        if self.down_since is None:
            self._n_failures += self._n_in_a_row
        self._n_in_a_row = 0
        self.streak += 1
        self._failed_calls.clear()
        return self.stop_waiting(now)

    def note_failure_time(self, call_began_at: float, now: float) -> float:
        """Return since when every attempt has failed. Time with no call at all does not count."""
        if self.failing_since is None or call_began_at > self._failed_at + _IDLE_S:
            self.failing_since = now
        self._failed_at = now
        return self.failing_since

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

    def look_for_outage(self, now: float, concurrency: int) -> None:
        """Hold the calls if several have failed, more often in a row than chance explains."""
        usual = (self._n_failures + 1) / (self._n_failures + self.n_answers + 2)
        if (
            self.down_since is None
            and self.n_answers
            and not self.has_given_up
            and len(self._failed_calls) >= min(max(concurrency, 2), _CALLS_TO_FAIL)
            and usual**self._n_in_a_row < _CHANCE
        ):
            self.down_since, self._n_probes = now, 0
            self._n_failures += self._n_in_a_row
            self.probe(now)

    def stop_waiting(self, now: float) -> float:
        """Let every call go, and return how long they were held."""
        if self.down_since is None:
            return 0
        length_s, self.down_since, self._probe_at = now - self.down_since, None, -math.inf
        self.down_s += length_s
        self._n_outages += length_s > RETRIES_BACKOFFS * self._backoff_s
        with self.queue.lock:
            self.queue.notify()
        return length_s

    def probe_at(self) -> float:
        return self._probe_at

    def probe(self, now: float) -> None:
        if self.down_since is not None:
            self._probe_at = now + pause_s(self._backoff_s, self._n_probes)
            self._n_probes += 1
