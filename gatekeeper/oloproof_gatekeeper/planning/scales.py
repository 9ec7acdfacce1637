"""For each kind of metric, the results that a sample can give, and the interval of each."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oloproof_gatekeeper.intervals import (
    clopper_pearson,
    cluster_bootstrap,
    cluster_gaffke,
    cluster_means,
    gaffke,
    hoeffding_auc,
    judge_misses,
    order_statistics,
    separate_bounds,
)
from oloproof_gatekeeper.intervals.judge_misses import Accuracy
from oloproof_gatekeeper.intervals.method import Bounds
from oloproof_gatekeeper.intervals.select import Design
from oloproof_gatekeeper.observations import MetricKind, MetricSpec
from oloproof_gatekeeper.policy import (
    ComparisonRule,
    IntervalThresholdRule,
)
from oloproof_gatekeeper.rules.thresholds import IntervalRule
from oloproof_gatekeeper.text import plural


@dataclass(frozen=True)
class OutcomeScale:
    """The results that a sample can give, numbered from the flawless one, 0, to the worst."""

    bounds: Callable[[int, int], Bounds]
    """Takes a result's number and the size of the sample."""
    describe: Callable[[int, int], str]
    estimate: Callable[[int, int], float] | None = None
    steps_per_case: int = 1


def _highs(rule: IntervalRule, step: int, size: int) -> int:
    """Return how many cases are at the top of the range, when `step` of them are at the bad end."""
    return size - step if rule.direction == "min" else step


def levels(rule: IntervalThresholdRule, spec: MetricSpec, alpha: float) -> OutcomeScale:
    if spec.kind == MetricKind.QUANTILE:
        return _ranks(rule, spec.quantile or 0.0, alpha)
    low, high = spec.range or (0.0, 1.0)

    def estimate(step: int, size: int) -> float:
        return low + (high - low) * _highs(rule, step, size) / size

    def bounds(step: int, size: int) -> Bounds:
        if spec.kind.is_ranking:
            return hoeffding_auc.interval(estimate(step, size), size / 2, alpha)
        # Values at the two ends of the range give the widest interval that a mean can have.
        highs = _highs(rule, step, size)
        lower, upper = clopper_pearson.interval(highs, size - highs, 0, alpha)
        return low + (high - low) * lower, low + (high - low) * upper

    def describe(step: int, size: int) -> str:
        if spec.kind.is_rate:
            return f"{_highs(rule, step, size):,} of {size:,} passing"
        if spec.kind.is_ranking:
            return f"an AUC of {estimate(step, size):.4g} on equal classes"
        return f"a mean of {estimate(step, size):.4g}{' at the widest spread' if step else ''}"

    return OutcomeScale(bounds, describe, estimate)


def _ranks(rule: IntervalThresholdRule, quantile: float, alpha: float) -> OutcomeScale:
    """Return a quantile's scale. Only the side of the threshold that a value is on matters."""
    below, above = (math.nextafter(rule.threshold, end) for end in (-math.inf, math.inf))

    def bounds(step: int, size: int) -> Bounds:
        highs = _highs(rule, step, size)
        from_below = order_statistics.safe_rank(size, quantile, alpha)
        from_above = order_statistics.safe_rank(size, 1 - quantile, alpha)
        return (
            (below if from_below <= size - highs else above) if from_below else -math.inf,
            (above if from_above <= highs else below) if from_above else math.inf,
        )

    side = "below" if rule.direction == "min" else "above"
    return OutcomeScale(bounds, lambda step, _: f"{plural(step, 'case')} {side} {rule.threshold:g}")


def clusters(
    rule: IntervalThresholdRule, design: Design, mean_size: float, alpha: float
) -> OutcomeScale:
    """Return the scale of clusters that each lie wholly at one end of the metric's range."""
    low, high = design.spec.range or (0.0, 1.0)
    largest, of_cases = design.max_cluster_size, levels(rule, design.spec, alpha)

    def shares(step: int, size: int) -> Bounds:
        good = _highs(rule, step, size)
        columns = [[mean_size, 0], [0, mean_size], [mean_size, mean_size], [good, size - good]]
        present = np.array(columns, dtype=float)[:, [good > 0, good < size]]
        tallied = cluster_gaffke.Clusters(*present)
        if largest is None:
            return cluster_bootstrap.simulate(tallied, alpha).bounds
        return cluster_gaffke.interval(tallied, largest, alpha)

    def bounds(step: int, size: int) -> Bounds:
        lower, upper = shares(step, size)
        return low + (high - low) * lower, low + (high - low) * upper

    def describe(step: int, size: int) -> str:
        if not design.spec.kind.is_rate:
            return of_cases.describe(step, size)
        return f"{_highs(rule, step, size):,} of {size:,} whole clusters passing"

    return OutcomeScale(bounds, describe, of_cases.estimate)


def changes(
    rule: ComparisonRule, design: Design, alpha: float, mean_size: float = 1
) -> OutcomeScale:
    """Return the scale of a difference. In a clustered suite, its steps are whole clusters."""
    spec, unit = design.spec, "whole cluster" if design.clustered else "case"
    if not spec.kind.is_average:
        return _unpaired(rule, spec, alpha)
    low, high = spec.range or (0.0, 1.0)
    span, better = high - low, 1 if rule.direction == "min" else -1
    must_improve = rule.kind == "superiority"

    def gained(step: int, size: int) -> int:
        return size - step if must_improve else -step

    def estimate(step: int, size: int) -> float:
        return better * span * gained(step, size) / size

    def bounds(step: int, size: int) -> Bounds:
        moved = gained(step, size)
        counts = {math.copysign(span, better * moved): abs(moved), 0.0: size - abs(moved)}
        values = tuple(sorted(value for value in counts if counts[value]))
        seen = gaffke.ValueCounts(values, tuple(counts[value] for value in values))
        return mean_interval(seen, (-span, span), design, mean_size, alpha)

    def describe(step: int, size: int) -> str:
        moved = gained(step, size)
        if not moved:
            return "no case changed"
        if not spec.kind.is_rate:
            return f"a difference of about {estimate(step, size):+.4g}"
        ways = ("improved", "regressed") if moved > 0 else ("regressed", "improved")
        return f"{plural(abs(moved), unit)} {ways[0]} and none {ways[1]}"

    return OutcomeScale(bounds, describe, estimate, steps_per_case=2 if must_improve else 1)


def mean_interval(
    seen: gaffke.ValueCounts, limits: Bounds, design: Design, mean_size: float, alpha: float
) -> Bounds:
    """Bound the mean of these cases, or of these clusters if the suite has them."""
    if not design.clustered or design.max_cluster_size is None:
        return gaffke.interval(seen, seen, limits, alpha)
    sizes = np.full(len(seen.values), mean_size)
    means = cluster_means.ClusterMeans(np.array(seen.values), sizes, np.array(seen.counts))
    return cluster_means.interval(means, means, limits, design.max_cluster_size, alpha)


def _unpaired(rule: ComparisonRule, spec: MetricSpec, alpha: float) -> OutcomeScale:
    """Return a scale of the flawless result alone: the others depend on several numbers."""
    gain = (1 if rule.direction == "min" else -1) if rule.kind == "superiority" else 0

    def bounds(_: int, size: int) -> Bounds:
        if spec.kind.is_ranking:
            reach = 1 - hoeffding_auc.interval(1.0, size / 2, alpha / 2)[0]
            reach *= 2 if gain else 1
        else:
            tail = min(spec.quantile or 0.0, 1 - (spec.quantile or 0.0))
            reach = 0.0 if order_statistics.safe_rank(size, tail, alpha / 2) else math.inf
        return gain - reach, gain + reach

    flawless = "the two runs far apart" if gain else "the two runs alike and little spread in each"
    return OutcomeScale(bounds, lambda _step, _size: flawless, steps_per_case=0)


def widened(
    scale: OutcomeScale, widen: Callable[[Bounds, Accuracy], Bounds], judge: Accuracy | None
) -> OutcomeScale:
    if judge is None:
        return scale
    return replace(scale, bounds=lambda step, size: widen(scale.bounds(step, size), judge))


def compound_changes(
    rule: ComparisonRule, design: Design, judge: Accuracy, alpha: float, mean_size: float = 1
) -> OutcomeScale:
    """Return the scale of a rate of several verdicts, which is bounded in each run separately."""
    best = 1 if rule.direction == "min" else 0
    theirs = 1 - best if rule.kind == "superiority" else best

    def bounds(_: int, size: int) -> Bounds:
        def side(rate: int, half: float) -> Bounds:
            seen = gaffke.ValueCounts((rate,), (size,))
            return judge_misses.rate(mean_interval(seen, (0, 1), design, mean_size, half), judge)

        return separate_bounds.interval(partial(side, best), partial(side, theirs), alpha)

    flawless = "every case improved" if rule.kind == "superiority" else "two flawless runs"
    return OutcomeScale(bounds, lambda _step, _size: flawless, steps_per_case=0)
