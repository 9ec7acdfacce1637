"""The two tests of the regressions rule. Each spends half of the rule's error rate."""

from bisect import bisect_left
from functools import lru_cache

import numpy as np
from scipy.special import betainc

from oloproof_gatekeeper.intervals.method import Floats

BASELINE_CALLS = 7
BASELINE_MAJORITY = 4
"""This many passes of the baseline's repeats confirm a suspect. As many failures clear it."""
MOST_ERRORS = 3
"""A side is given up on after this many repeats in a row without a result."""

# The worst pass rate is near 5 / m, so a geometric grid finds it equally well for any m.
_PASS_RATES = np.geomspace(1e-6, 1, 5_001)[:-1]


def sign_test_p_value(n_worse: int, n_better: int) -> float:
    """Return the chance of at least `n_worse` heads in `n_worse + n_better` fair tosses."""
    return float(betainc(n_worse, n_better + 1, 0.5)) if n_worse else 1.0


def fewest_to_fail_sign_test(alpha: float) -> int:
    """Return how many suspects fail the sign test of a rule at `alpha`, if no case improved."""
    return bisect_left(range(2_000), True, key=lambda n: sign_test_p_value(n, 0) <= alpha / 2)


@lru_cache
def failures_to_confirm(n_cases: int, alpha: float) -> int:
    """Return m: the least number of failures in a row that no unchanged case is likely to reach.

    A case that passes with chance p on both sides is confirmed with chance
    p * P(Binomial(7, p) >= 4) * (1 - p)^m. At the worst p, all cases together get `alpha` / 2.
    """
    # The m that each pass rate needs, solved from the bound.
    needed = np.log(alpha / 2 / (max(n_cases, 1) * _baseline_holds())) / np.log1p(-_PASS_RATES)
    return max(1, int(np.ceil(needed.max())))


def worst_pass_rate(m: int) -> float:
    """Return the pass rate at which an unchanged case is likeliest to be confirmed."""
    return float(_PASS_RATES[(_baseline_holds() * (1 - _PASS_RATES) ** m).argmax()])


def _baseline_holds() -> Floats:
    """Return the chance, at each pass rate, that the baseline's first call and its repeats pass."""
    n_others = BASELINE_CALLS - BASELINE_MAJORITY
    found: Floats = _PASS_RATES * betainc(BASELINE_MAJORITY, n_others + 1, _PASS_RATES)
    return found
