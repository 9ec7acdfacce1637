"""Gaffke's bound with whole clusters as the draws, for a pass rate in clusters of bounded size."""

from typing import NamedTuple

import numpy as np

from oloproof_gatekeeper.intervals.dirichlet import upper_quantile
from oloproof_gatekeeper.intervals.method import (
    INDEPENDENT_CLUSTERS,
    Bounds,
    Floats,
    Method,
    rounded_outward,
)

METHOD = Method(
    id="gaffke_clustered_rate@1",
    purpose="A pass rate in clusters, given max_cluster_size",
    assumption=(
        f"{INDEPENDENT_CLUSTERS} None is larger than max_cluster_size. "
        "The bound's coverage is conjectured and audited, not proved."
    ),
)


class Clusters(NamedTuple):
    """The clusters, grouped by their counts of results, and the size of each group."""

    passes: Floats
    failures: Floats
    sizes: Floats
    counts: Floats

    def times(self, factor: float) -> "Clusters":
        return self._replace(counts=self.counts * factor)


def count_clusters(passes: Floats, failures: Floats, sizes: Floats) -> Clusters:
    """Group equal clusters. Cases that neither passed nor failed are missing."""
    distinct, counts = np.unique(np.stack([passes, failures, sizes]), axis=1, return_counts=True)
    return Clusters(distinct[0], distinct[1], distinct[2], counts.astype(float))


def interval(clusters: Clusters, largest: int, alpha: float) -> Bounds:
    sizes, counts = np.append(clusters.sizes, largest), np.append(clusters.counts, 1)

    def most_besides(known: Floats) -> float:
        return upper_quantile(np.append(1 - known / clusters.sizes, 1), sizes, counts, alpha)

    return rounded_outward(1 - most_besides(clusters.passes), most_besides(clusters.failures))
