"""Gaffke's bound on the mean of values in a known range (Learned-Miller and Thomas, 2019)."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from oloproof_gatekeeper.intervals.dirichlet import upper_quantile
from oloproof_gatekeeper.intervals.method import (
    INDEPENDENT_CASES,
    Bounds,
    Floats,
    Method,
    rounded_outward,
)

_ASSUMPTION = (
    f"{INDEPENDENT_CASES} No value lies outside the declared range. "
    "The bound's coverage is conjectured and audited, not proved."
)
METHOD = Method(
    id="gaffke_bounded_mean@1",
    purpose="A mean with a range, a cost with a ceiling, or a pass rate with replicates",
    assumption=_ASSUMPTION,
)
PAIRED_METHOD = Method(
    id="gaffke_paired_difference@1",
    purpose="The difference of two runs' rates, means or costs, case by case",
    assumption=_ASSUMPTION,
)

_MOST_DISTINCT = 512


class ValueCounts(NamedTuple):
    """Distinct values in rising order, and how often each occurs."""

    values: tuple[float, ...]
    counts: tuple[float, ...]

    def times(self, factor: float) -> "ValueCounts":
        return ValueCounts(self.values, tuple(count * factor for count in self.counts))


def count_values(values: Floats) -> ValueCounts:
    distinct, occurrences = np.unique(values, return_counts=True)
    counts = occurrences.astype(float)
    if len(distinct) > _MOST_DISTINCT and np.isfinite(distinct).all():
        distinct, counts = _spread_over_knots(distinct, counts)
    return ValueCounts(tuple(distinct.tolist()), tuple(counts.tolist()))


def _spread_over_knots(values: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Share each value between the knots either side of it.

    This keeps the mean and only adds variance, so the bounds move outward, and by far less than
    if each value were rounded. Knots are even in value and in rank, for outliers and for the bulk.
    """
    each = _MOST_DISTINCT // 2
    by_rank = values[np.linspace(0, len(values) - 1, each).astype(int)]
    knots = np.union1d(np.linspace(values[0], values[-1], each), by_rank)
    above = np.clip(np.searchsorted(knots, values), 1, len(knots) - 1)
    share = (values - knots[above - 1]) / (knots[above] - knots[above - 1])
    spread = np.zeros(len(knots))
    np.add.at(spread, above, counts * share)
    np.add.at(spread, above - 1, counts * (1 - share))
    return knots[spread > 0], spread[spread > 0]


def interval(lowest: ValueCounts, highest: ValueCounts, limits: Bounds, alpha: float) -> Bounds:
    """Bound the mean, given the lowest and the highest value that each case could have."""
    mirrored = ValueCounts(tuple(-value for value in lowest.values[::-1]), lowest.counts[::-1])
    lower = -upper_bound(mirrored, -limits[0], alpha)
    return rounded_outward(lower, upper_bound(highest, limits[1], alpha), limits)


# Slices and the rules of a family ask about the same few counts again and again.
@lru_cache(maxsize=256)
def upper_bound(seen: ValueCounts, limit: float, alpha: float) -> float:
    if math.isinf(limit):
        return limit
    counts = dict(zip(seen.values, seen.counts, strict=True))
    counts[limit] = counts.get(limit, 0.0) + 1
    values = np.array(list(counts), dtype=float)
    return upper_quantile(values, np.ones(len(values)), np.array(list(counts.values())), alpha)
