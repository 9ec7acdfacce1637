"""The clusters of a comparison, in which two cases are related if either run says so."""

from dataclasses import replace

import numpy as np

from oloproof_gatekeeper.intervals.method import Integers
from oloproof_gatekeeper.metrics.pairs import Pairs


def join_clusters(pairs: Pairs) -> Pairs:
    """Give both sides the finest grouping that splits no cluster of either run."""
    # Only a clustered suite pays for this import.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    n_rows = len(pairs.candidate.position)
    starts, ends = [], []
    for side in (pairs.candidate, pairs.baseline):
        rows = np.flatnonzero(side.position >= 0)
        _, first, member = np.unique(side.cluster[rows], return_index=True, return_inverse=True)
        starts.append(rows)
        ends.append(rows[first][member])
    links = np.concatenate(starts), np.concatenate(ends)
    graph = coo_array((np.ones(len(links[0])), links), shape=(n_rows, n_rows))
    joined: Integers = connected_components(graph, directed=False)[1].astype(np.int64)
    return Pairs(replace(pairs.candidate, cluster=joined), replace(pairs.baseline, cluster=joined))


def largest_shared_cluster(pairs: Pairs) -> int:
    """Return the most cases of one cluster that both runs have."""
    shared = (pairs.candidate.position >= 0) & (pairs.baseline.position >= 0)
    return int(np.bincount(pairs.candidate.cluster[shared]).max(initial=0))
