"""The interval methods that a rule may rest on. `audit` measures each one's error rate."""

from oloproof_gatekeeper.intervals import (
    clopper_pearson,
    cluster_bootstrap,
    cluster_gaffke,
    cluster_means,
    gaffke,
    hoeffding_auc,
    judge_misses,
    order_statistics,
    ppi,
    separate_bounds,
)
from oloproof_gatekeeper.intervals.method import Method

__all__ = ["METHODS", "Method"]

METHODS: tuple[Method, ...] = (
    clopper_pearson.METHOD,
    gaffke.METHOD,
    gaffke.PAIRED_METHOD,
    order_statistics.METHOD,
    hoeffding_auc.METHOD,
    separate_bounds.METHOD,
    cluster_gaffke.METHOD,
    cluster_means.METHOD,
    cluster_means.PAIRED_METHOD,
    cluster_bootstrap.METHOD,
    ppi.METHOD,
    judge_misses.METHOD,
)
