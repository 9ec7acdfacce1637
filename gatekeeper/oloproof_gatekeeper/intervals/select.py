"""Chooses the interval method that a metric admits, and applies it to a sample."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from oloproof_gatekeeper.intervals import (
    clopper_pearson,
    cluster_bootstrap,
    cluster_gaffke,
    cluster_means,
    gaffke,
    hoeffding_auc,
    order_statistics,
    rank_statistics,
)
from oloproof_gatekeeper.intervals.cases import Cases
from oloproof_gatekeeper.intervals.judge_misses import Accuracy
from oloproof_gatekeeper.intervals.method import Bounds, Method
from oloproof_gatekeeper.observations import MetricKind, MetricSpec
from oloproof_gatekeeper.vocabulary import Reason


@dataclass(frozen=True)
class Design:
    """What decides a metric's method, apart from its values."""

    spec: MetricSpec
    replicates: int = 1
    clustered: bool = False
    time_ordered: bool = False
    paired: bool = False
    max_cluster_size: int | None = None

    @property
    def unsupported_reasons(self) -> list[Reason]:
        kind = self.spec.kind
        no_method = (
            kind == MetricKind.AVERAGE_PRECISION
            or (kind in (MetricKind.MEAN, MetricKind.COST) and self.spec.range is None)
            or (not kind.is_average and self.replicates > 1 and not self.spec.first_call_only)
        )
        can_bootstrap = kind.is_rate and self.replicates == 1 and not self.paired
        handles_clusters = can_bootstrap or (kind.is_average and self.max_cluster_size is not None)
        dependent = self.time_ordered or (self.clustered and not handles_clusters)
        found = {
            Reason.UNSUPPORTED_METHOD: no_method,
            Reason.UNSUPPORTED_DEPENDENCE_STRUCTURE: dependent,
        }
        return [reason for reason, applies in found.items() if applies]


@dataclass(frozen=True)
class Fit:
    estimate: float | None
    method: Method | None = None
    bounds: Callable[[float, float], Bounds] | None = None
    """Takes alpha and a size multiplier: 1 for this sample, 2 for a like one twice as large."""
    bands: Callable[[float], tuple[Bounds, Bounds]] | None = None
    """The simulation's uncertainty about each bound, at an alpha."""
    with_labels: Callable[[float, int], Bounds] | None = None
    """Takes alpha and how many of this sample's cases would be labelled."""
    as_judged: "Fit | None" = None
    """The fit to a judge's own verdicts, if this one was widened by its misses."""
    with_judge: "Callable[[Accuracy], Fit] | None" = None
    """This fit, had the judge been shown that accurate."""


def fit(sample: Cases, design: Design) -> Fit:
    """Fit a sample that holds only observed and missing cases."""
    if design.spec.kind == MetricKind.QUANTILE:
        fitted = _fit_quantile(sample, design.spec.quantile or 0.0)
    elif design.spec.kind.is_ranking:
        fitted = _fit_ranking(sample, design.spec.kind)
    else:
        fitted = _fit_average(sample, design)
    if design.unsupported_reasons:
        return Fit(fitted.estimate)
    return fitted if len(sample.value) else Fit(None, fitted.method)


def widened(judged: Fit, step: Callable[[Bounds, Accuracy], Bounds], judge: Accuracy) -> Fit:
    """Apply a step of `judge_misses` to every interval of a fit."""
    bounds, bands = judged.bounds, judged.bands
    if bounds is None:
        return judged

    def wider_bands(alpha: float) -> tuple[Bounds, Bounds]:
        assert bands is not None
        first, second = (step(ends, judge) for ends in zip(*bands(alpha), strict=True))
        return (first[0], second[0]), (first[1], second[1])

    return replace(
        judged,
        bounds=lambda alpha, growth: step(bounds(alpha, growth), judge),
        bands=wider_bands if bands else None,
        as_judged=judged,
        with_judge=lambda other: widened(judged, step, other),
    )


def with_upper_of(fitted: Fit, higher: Fit) -> Fit:
    """Take the lower end of one fit and the upper end of another."""
    lower, upper, lower_bands, upper_bands = (
        fitted.bounds,
        higher.bounds,
        fitted.bands,
        higher.bands,
    )
    if lower is None or upper is None:
        return fitted
    return replace(
        fitted,
        bounds=lambda alpha, growth: (lower(alpha, growth)[0], upper(alpha, growth)[1]),
        bands=(lambda alpha: (lower_bands(alpha)[0], upper_bands(alpha)[1]))
        if lower_bands and upper_bands
        else None,
    )


def _fit_average(sample: Cases, design: Design) -> Fit:
    seen = sample.value[sample.observed]
    # An exact sum, so that the order of the cases cannot move the last digit.
    mean = math.fsum(seen.tolist()) / len(seen) if len(seen) else None
    kind = design.spec.kind
    one_verdict_each = design.replicates == 1 or kind == MetricKind.EVERY_REPLICATE
    if design.paired or not (kind.is_rate and one_verdict_each):
        if design.clustered and design.max_cluster_size is not None:
            return _fit_cluster_means(sample, mean, design.max_cluster_size, design.paired)
        lowest, highest = gaffke.count_values(sample.lowest), gaffke.count_values(sample.highest)
        return Fit(
            mean,
            gaffke.PAIRED_METHOD if design.paired else gaffke.METHOD,
            lambda alpha, growth: gaffke.interval(
                lowest.times(growth), highest.times(growth), sample.limits, alpha
            ),
        )
    if design.clustered:
        return _fit_clusters(sample, mean, design.max_cluster_size)
    passes = float(seen.sum())
    failures, missing = len(seen) - passes, len(sample.value) - len(seen)
    return Fit(
        mean,
        clopper_pearson.METHOD,
        lambda alpha, growth: clopper_pearson.interval(
            passes * growth, failures * growth, missing * growth, alpha
        ),
    )


def _fit_cluster_means(sample: Cases, mean: float | None, largest: int, paired: bool) -> Fit:
    lowest = cluster_means.count_means(sample.lowest, sample.cluster)
    highest = cluster_means.count_means(sample.highest, sample.cluster)
    return Fit(
        mean,
        cluster_means.PAIRED_METHOD if paired else cluster_means.METHOD,
        lambda alpha, growth: cluster_means.interval(
            lowest.times(growth), highest.times(growth), sample.limits, largest, alpha
        ),
    )


def _fit_clusters(sample: Cases, rate: float | None, largest: int | None) -> Fit:
    _, member = np.unique(sample.cluster, return_inverse=True)
    passes, failures, sizes = (
        np.bincount(member, counted).astype(float)
        for counted in (sample.value == 1, sample.value == 0, None)
    )
    clusters = cluster_gaffke.count_clusters(passes, failures, sizes)
    if largest is not None:
        return Fit(
            rate,
            cluster_gaffke.METHOD,
            lambda alpha, growth: cluster_gaffke.interval(clusters.times(growth), largest, alpha),
        )

    @cache
    def simulated(alpha: float, growth: float) -> cluster_bootstrap.Simulated:
        return cluster_bootstrap.simulate(clusters.times(growth), alpha)

    return Fit(
        rate,
        cluster_bootstrap.METHOD,
        lambda alpha, growth: simulated(alpha, growth).bounds,
        lambda alpha: simulated(alpha, 1.0).bands,
    )


def _fit_quantile(sample: Cases, quantile: float) -> Fit:
    ordered = np.sort(sample.value[sample.observed])
    missing = len(sample.value) - len(ordered)
    if not len(ordered):
        return Fit(None, order_statistics.METHOD)
    return Fit(
        order_statistics.estimate(ordered, quantile),
        order_statistics.METHOD,
        lambda alpha, growth: order_statistics.interval(ordered, missing, quantile, alpha, growth),
    )


def _fit_ranking(sample: Cases, kind: MetricKind) -> Fit:
    scores, truths = sample.value[sample.observed], sample.truth[sample.observed]
    smaller_class = min(int(truths.sum()), int((~truths).sum()))
    if kind == MetricKind.AVERAGE_PRECISION:
        return Fit(rank_statistics.average_precision(scores, truths) if smaller_class else None)
    if not smaller_class:
        return Fit(None, hoeffding_auc.METHOD)
    auc = rank_statistics.roc_auc(scores, truths)
    return Fit(
        auc,
        hoeffding_auc.METHOD,
        lambda alpha, growth: hoeffding_auc.interval(auc, smaller_class * growth, alpha),
    )
