"""The distribution-free interval of a quantile, between two of the sorted values."""

import math
from bisect import bisect_left

from scipy.special import betainc

from oloproof_gatekeeper.intervals.method import INDEPENDENT_CASES, Bounds, Floats, Method

METHOD = Method(
    id="order_statistics_missing_bounded@1",
    purpose="A quantile, such as the 95th percentile of latency",
    assumption=INDEPENDENT_CASES,
)


def estimate(ordered: Floats, quantile: float) -> float:
    # 0.07 * 100 is a hair above 7 in floating point.
    rank = math.ceil(round(quantile * len(ordered), 9))
    return float(ordered[max(rank, 1) - 1])


def interval(
    ordered: Floats, missing: int, quantile: float, alpha: float, growth: float = 1.0
) -> Bounds:
    """Place missing cases below everything for the lower bound and above for the upper.

    `growth` gives the interval of a suite that many times as large, with the same values.
    """
    size = round((len(ordered) + missing) * growth)
    from_below = math.ceil(safe_rank(size, quantile, alpha) / growth) - missing
    from_above = math.ceil(safe_rank(size, 1 - quantile, alpha) / growth) - missing
    return (
        float(ordered[min(from_below, len(ordered)) - 1]) if from_below > 0 else -math.inf,
        float(ordered[-min(from_above, len(ordered))]) if from_above > 0 else math.inf,
    )


def safe_rank(size: int, quantile: float, alpha: float) -> int:
    """Return the largest rank r with P(Binomial(size, quantile) < r) ≤ alpha, or 0."""

    def is_too_high(rank: int) -> bool:
        return bool(betainc(size - rank + 1, rank, 1 - quantile) > alpha)

    return bisect_left(range(1, size + 1), True, key=is_too_high)
