"""Gaffke's bound with whole clusters as the draws, for a mean in clusters of bounded size."""

import math
from typing import NamedTuple

import numpy as np

from oloproof_gatekeeper.intervals import gaffke
from oloproof_gatekeeper.intervals.dirichlet import upper_quantile
from oloproof_gatekeeper.intervals.method import (
    INDEPENDENT_CLUSTERS,
    Bounds,
    Floats,
    Integers,
    Method,
    rounded_outward,
)

_ASSUMPTION = (
    f"{INDEPENDENT_CLUSTERS} None is larger than max_cluster_size, and no value lies outside the "
    "declared range. The bound's coverage is conjectured and audited, not proved."
)
METHOD = Method(
    id="gaffke_clustered_mean@1",
    purpose="A mean, a cost or a pass rate with replicates, in clusters, given max_cluster_size",
    assumption=_ASSUMPTION,
)
PAIRED_METHOD = Method(
    id="gaffke_clustered_difference@1",
    purpose="The difference of two runs' rates, means or costs in clusters, given max_cluster_size",
    assumption=_ASSUMPTION,
)


class ClusterMeans(NamedTuple):
    """The clusters, grouped by their mean and their size, and how many each group holds."""

    means: Floats
    sizes: Floats
    counts: Floats

    def times(self, factor: float) -> "ClusterMeans":
        return self._replace(counts=self.counts * factor)


def count_means(values: Floats, clusters: Integers) -> ClusterMeans:
    """Group the clusters, given each case's value and cluster."""
    # Summed in the order of the values, so that the order of the cases cannot move the last digit.
    order = np.argsort(values)
    _, member, sizes = np.unique(clusters[order], return_inverse=True, return_counts=True)
    means = np.bincount(member, values[order]) / sizes
    groups = [
        (mean, size, count)
        for size in np.unique(sizes)
        for mean, count in zip(*gaffke.count_values(means[sizes == size]), strict=True)
    ]
    return ClusterMeans(*np.array(groups, dtype=float).reshape(-1, 3).T)


def interval(
    lowest: ClusterMeans, highest: ClusterMeans, limits: Bounds, largest: int, alpha: float
) -> Bounds:
    """Bound the mean over cases, given the lowest and the highest mean of each cluster."""
    lower = -_upper_bound(lowest._replace(means=-lowest.means), -limits[0], largest, alpha)
    return rounded_outward(lower, _upper_bound(highest, limits[1], largest, alpha), limits)


def _upper_bound(seen: ClusterMeans, limit: float, largest: int, alpha: float) -> float:
    if math.isinf(limit):
        return limit
    # A mean of values at the limit can differ from it by a rounding.
    means = np.append(np.minimum(seen.means, limit), limit)
    return upper_quantile(means, np.append(seen.sizes, largest), np.append(seen.counts, 1), alpha)
