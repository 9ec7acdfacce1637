"""Measures the rate that an endpoint allows.

A limit is used up at each refusal, so the calls accepted from one pause to the next, over the time
between them, are the allowed rate. That stretch is a cycle.
"""

import math

SHORT_CYCLE = 15
"""A real limit, once found, lets more calls than this through between two refusals."""
# The most weight, in calls, that earlier cycles keep.
_MEMORY_CALLS = 6
_MOST_GROWTH_CALLS = 50


class RateEstimate:
    def __init__(self) -> None:
        self.n_cycles = 0
        self.best_interval_s = math.inf
        """The shortest mean interval that has been accepted since the first refusal."""
        self._n_accepted = self._since = 0.0
        self._first_refusal_at = 0.0
        self._n_after_first = 0

    def end_cycle(self, began_at: float, refused_at: float, n_calls: int) -> None:
        """Add a cycle of `n_calls`, which count as accepted until `refused` takes them back."""
        # The first cycle includes the burst that the limit allows, so it is not kept.
        kept = min(_MEMORY_CALLS / max(self._n_accepted, 1), 1) if self.n_cycles > 1 else 0
        self._since = began_at - kept * (began_at - self._since)
        self._n_accepted = kept * self._n_accepted + n_calls
        if not self.n_cycles:
            self._first_refusal_at, self._n_after_first = refused_at, 0
        else:
            if self.n_cycles == 1 and n_calls <= SHORT_CYCLE:
                # The first pause earned these few calls.
                self._since = self._first_refusal_at
            self._n_after_first += n_calls
            # One is the refused call, and one may have been allowed by the time before.
            if (n_sure := self._n_after_first - 2) > 0:
                shown_s = (refused_at - self._first_refusal_at) / n_sure
                self.best_interval_s = min(self.best_interval_s, shown_s)
        self.n_cycles += 1

    def add_probes(self, n_calls: int) -> None:
        """Add the calls that were sent to see whether a pause was long enough."""
        self._n_accepted += n_calls
        self._n_after_first += n_calls

    def refused(self) -> None:
        self._n_accepted -= 1
        self._n_after_first = max(self._n_after_first - 1, 0)

    def interval_s(self, now: float) -> float:
        return (now - self._since) / max(self._n_accepted, 1)

    def growth(self, n_calls: int) -> float:
        """Return the factor on the rate after this many calls with no refusal.

        It rises slowly at first, and sooner if the rate was measured on few calls.
        """
        x = n_calls / min(_MOST_GROWTH_CALLS, 3 + 3 * max(self._n_accepted, 0))
        return math.exp(x**3 if x < 1 else min(3 * x - 2, 10))
