"""What each rule can decide with a suite of a given size, before any case has run."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from oloproof_gatekeeper.advice import standing_advice
from oloproof_gatekeeper.answerable import require_fitting_clusters, require_fitting_rules
from oloproof_gatekeeper.fitting import Design
from oloproof_gatekeeper.intervals import (
    clopper_pearson,
    cluster_bootstrap,
    cluster_gaffke,
    gaffke,
    hoeffding_auc,
    order_statistics,
)
from oloproof_gatekeeper.intervals.method import Bounds
from oloproof_gatekeeper.looks import look_alpha, plan_looks
from oloproof_gatekeeper.model import Model
from oloproof_gatekeeper.observations import MetricKind, MetricSpec
from oloproof_gatekeeper.policy import (
    GLOBAL,
    ComparisonRule,
    IntervalThresholdRule,
    ObservedCountRule,
    ReleasePolicy,
    Rule,
)
from oloproof_gatekeeper.readings import IntervalRule, read_interval
from oloproof_gatekeeper.search import MOST_CASES, fewest
from oloproof_gatekeeper.vocabulary import DecisionState, Reason
from oloproof_gatekeeper.wording import count


class RuleOutlook(Model):
    """One rule's prospects if no case is missing or excluded."""

    rule_id: str
    metric: str
    can_pass: bool
    """Whether a flawless result passes. Against a margin, that is one equal to the baseline's."""
    fewest_cases: int | None = None
    """The smallest suite, or slice, on which a flawless result passes."""
    passes_at: float | None = None
    """The worst estimate that passes, where the estimate alone settles that."""
    fails_at: float | None = None
    """The best estimate that fails. Between the two the rule is undecided."""
    reasons: list[Reason] = []
    """What stands in the way whatever the results."""
    line: str


class Outlook(Model):
    n_cases: int
    looks: list[int]
    """The number of cases at each look. Without early stopping there is one."""
    rules: list[RuleOutlook]


@dataclass(frozen=True)
class _Scale:
    """The results that a sample can give, numbered from the flawless one, 0, to the worst."""

    bounds: Callable[[int, int], Bounds]
    """Takes a result's number and the size of the sample."""
    describe: Callable[[int, int], str]
    estimate: Callable[[int, int], float] | None = None
    steps_per_case: int = 1


def outlook(
    policy: ReleasePolicy,
    metrics: Sequence[MetricSpec],
    n_cases: int,
    *,
    replicates: int = 1,
    cluster_sizes: Sequence[int] | None = None,
    time_ordered: bool = False,
    slice_sizes: Mapping[str, int] | None = None,
    min_slice_support: int = 30,
) -> Outlook:
    """Say what result each rule would take, or raise `UnanswerableError`.

    A slice that `slice_sizes` does not list is taken to hold the whole suite.
    """
    require_fitting_rules(policy.rules, metrics)
    require_fitting_clusters(cluster_sizes or (), policy)
    stops_early = policy.early_stopping and not cluster_sizes and not time_ordered
    looks = plan_looks(n_cases, policy.early_stopping_batch_size) if stops_early else [n_cases]
    alpha = look_alpha(policy.alpha, len(looks), len(looks) - 1)
    specs = {spec.id: spec for spec in metrics}

    def foresee(rule: Rule) -> RuleOutlook:
        design = Design(
            specs[rule.metric],
            replicates=replicates,
            clustered=bool(cluster_sizes),
            time_ordered=time_ordered,
            paired=isinstance(rule, ComparisonRule),
            max_cluster_size=policy.max_cluster_size,
        )
        if reasons := _standing_reasons(rule, design, policy):
            advice = standing_advice(reasons[0], design)
            assert advice is not None
            return _of(rule, False, advice.line, reasons=reasons)
        if isinstance(rule, ObservedCountRule):
            line = f"Passes with at most {count(rule.max_failures, 'case')} failed or missing."
            return _of(rule, n_cases > 0, line, fewest_cases=1)
        if isinstance(rule, ComparisonRule):
            size = (slice_sizes or {}).get(rule.scope, n_cases)
            least = max(rule.min_support or 1, 1 if rule.scope == GLOBAL else min_slice_support)
            found = _along(_changes(rule, design, alpha), rule, size, least)
            if rule.judge_bias_bar is None:
                return found
            line = f"{found.line} Its judge_bias_bar also needs a labelled sample of each run."
            return found.model_copy(update={"line": line})
        if cluster_sizes:
            least = policy.min_clusters if policy.max_cluster_size is None else 1
            mean_size = n_cases / len(cluster_sizes)
            scale = _clusters(rule, mean_size, policy.max_cluster_size, alpha)
            return _along(scale, rule, len(cluster_sizes), least, "cluster", mean_size)
        return _along(_levels(rule, design.spec, alpha), rule, n_cases, 1)

    return Outlook(n_cases=n_cases, looks=looks, rules=[foresee(rule) for rule in policy.rules])


def _of(rule: Rule, can_pass: bool, line: str, **known: object) -> RuleOutlook:
    names = {"rule_id": rule.id, "metric": rule.metric, "can_pass": can_pass, "line": line}
    return RuleOutlook.model_validate(names | known)


def _standing_reasons(rule: Rule, design: Design, policy: ReleasePolicy) -> list[Reason]:
    reasons = [Reason.POLICY_REQUIRES_REVIEW] if rule.requires_manual_review else []
    if isinstance(rule, ObservedCountRule):
        return reasons
    approximate = design.clustered and policy.max_cluster_size is None
    if approximate and not design.unsupported_reasons and not policy.allow_approximate_methods:
        reasons.append(Reason.APPROXIMATE_METHOD_NOT_PERMITTED)
    return reasons + design.unsupported_reasons


def _along(
    scale: _Scale,
    rule: IntervalRule,
    size: int,
    least: int,
    unit: str = "case",
    cases_per_unit: float = 1,
) -> RuleOutlook:
    def state(step: int, n: int = size) -> DecisionState:
        return read_interval(rule, scale.bounds(step, n)).state

    needed = fewest(lambda n: state(0, n) == DecisionState.PASS, least)
    fewest_cases = math.ceil(needed * cases_per_unit) if needed else None
    if size < least or state(0) != DecisionState.PASS:
        way = f"that takes {count(needed, unit)}" if needed else f"nor with {MOST_CASES:,}"
        line = f"Cannot pass with {count(size, unit)}"
        if size >= least:
            line += f", even with {scale.describe(0, size)}"
        return _of(rule, False, f"{line}; {way}.", fewest_cases=fewest_cases)
    steps = range(size * scale.steps_per_case + 1)
    passing = bisect_left(steps, True, key=lambda step: state(step) != DecisionState.PASS) - 1
    failing = bisect_left(steps, True, key=lambda step: state(step) == DecisionState.FAIL)
    line = f"Passes with {scale.describe(passing, size)}{', or better' if passing else ''}"
    if failing in steps:
        line += f"; fails with {scale.describe(failing, size)}, or worse"
    return _of(
        rule,
        True,
        f"{line}.",
        fewest_cases=fewest_cases,
        passes_at=scale.estimate(passing, size) if scale.estimate else None,
        fails_at=scale.estimate(failing, size) if scale.estimate and failing in steps else None,
    )


def _highs(rule: IntervalRule, step: int, size: int) -> int:
    """Return how many cases are at the top of the range, when `step` of them are at the bad end."""
    return size - step if rule.direction == "min" else step


def _levels(rule: IntervalThresholdRule, spec: MetricSpec, alpha: float) -> _Scale:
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

    return _Scale(bounds, describe, estimate)


def _ranks(rule: IntervalThresholdRule, quantile: float, alpha: float) -> _Scale:
    """Only the side of the threshold on which each value lies matters."""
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
    return _Scale(bounds, lambda step, _: f"{count(step, 'case')} {side} {rule.threshold:g}")


def _clusters(
    rule: IntervalThresholdRule, mean_size: float, largest: int | None, alpha: float
) -> _Scale:
    def bounds(step: int, size: int) -> Bounds:
        good = _highs(rule, step, size)
        columns = [[mean_size, 0], [0, mean_size], [mean_size, mean_size], [good, size - good]]
        present = np.array(columns, dtype=float)[:, [good > 0, good < size]]
        clusters = cluster_gaffke.Clusters(*present)
        if largest is None:
            return cluster_bootstrap.simulate(clusters, alpha).bounds
        return cluster_gaffke.interval(clusters, largest, alpha)

    return _Scale(
        bounds,
        lambda step, size: f"{_highs(rule, step, size):,} of {size:,} whole clusters passing",
        lambda step, size: _highs(rule, step, size) / size,
    )


def _changes(rule: ComparisonRule, design: Design, alpha: float) -> _Scale:
    spec = design.spec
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
        seen = gaffke.Tally(values, tuple(counts[value] for value in values))
        return gaffke.interval(seen, seen, (-span, span), alpha)

    def describe(step: int, size: int) -> str:
        moved = gained(step, size)
        if not moved:
            return "no case changed"
        if not spec.kind.is_rate:
            return f"a difference of about {estimate(step, size):+.4g}"
        ways = ("improved", "regressed") if moved > 0 else ("regressed", "improved")
        return f"{count(abs(moved), 'case')} {ways[0]} and none {ways[1]}"

    return _Scale(bounds, describe, estimate, steps_per_case=2 if must_improve else 1)


def _unpaired(rule: ComparisonRule, spec: MetricSpec, alpha: float) -> _Scale:
    """Beyond the flawless result, these differences depend on more than one number."""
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
    return _Scale(bounds, lambda _step, _size: flawless, steps_per_case=0)
