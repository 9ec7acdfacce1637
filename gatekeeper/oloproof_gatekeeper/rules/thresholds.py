"""Compares an interval or a count with a rule's threshold."""

import math
from typing import NamedTuple

from oloproof_gatekeeper.intervals.method import Bounds
from oloproof_gatekeeper.policy import ComparisonRule, IntervalThresholdRule, ObservedCountRule
from oloproof_gatekeeper.vocabulary import DecisionState, Reason

IntervalRule = IntervalThresholdRule | ComparisonRule


class ThresholdResult(NamedTuple):
    state: DecisionState
    reasons: tuple[Reason, ...]

    @property
    def is_decided(self) -> bool:
        return self.state in (DecisionState.PASS, DecisionState.FAIL)


def undecided(reason: Reason) -> ThresholdResult:
    return ThresholdResult(DecisionState.INSUFFICIENT_EVIDENCE, (reason,))


# For a pass, a failure and neither. A comparison's codes are the same in both directions.
_CODES = {
    "min": (
        Reason.LOWER_BOUND_MEETS_MINIMUM,
        Reason.UPPER_BOUND_BELOW_MINIMUM,
        Reason.INTERVAL_OVERLAPS_THRESHOLD,
    ),
    "max": (
        Reason.UPPER_BOUND_MEETS_MAXIMUM,
        Reason.LOWER_BOUND_ABOVE_MAXIMUM,
        Reason.INTERVAL_OVERLAPS_THRESHOLD,
    ),
    "superiority": (
        Reason.DIFFERENCE_ABOVE_ZERO,
        Reason.DIFFERENCE_BELOW_ZERO,
        Reason.INTERVAL_OVERLAPS_ZERO,
    ),
    "non_inferiority": (
        Reason.LOWER_BOUND_ABOVE_MARGIN,
        Reason.UPPER_BOUND_BELOW_MARGIN,
        Reason.INTERVAL_OVERLAPS_MARGIN,
    ),
    "equivalence": (
        Reason.INTERVAL_WITHIN_MARGINS,
        Reason.INTERVAL_OUTSIDE_MARGINS,
        Reason.INTERVAL_OVERLAPS_MARGINS,
    ),
}


def acceptable(rule: IntervalRule) -> Bounds:
    """Return the true values that satisfy the rule."""
    if isinstance(rule, IntervalThresholdRule):
        edge = rule.threshold
    else:
        margin = rule.margin or 0.0
        if rule.kind == "equivalence":
            return -margin, margin
        edge = -margin if rule.direction == "min" else margin
    return (edge, math.inf) if rule.direction == "min" else (-math.inf, edge)


def read_interval(rule: IntervalRule, bounds: Bounds) -> ThresholdResult:
    is_threshold = isinstance(rule, IntervalThresholdRule)
    passing, failing, overlapping = _CODES[rule.direction if is_threshold else rule.kind]
    (lower, upper), (floor, ceiling) = bounds, acceptable(rule)
    if upper < floor or lower > ceiling:
        return ThresholdResult(DecisionState.FAIL, (failing,))
    # How far inside each edge of the rule the interval ends.
    clearances = [lower - floor] if math.isfinite(floor) else []
    clearances += [ceiling - upper] if math.isfinite(ceiling) else []
    may_touch = is_threshold or rule.kind == "equivalence"
    if min(clearances) > 0 or (may_touch and min(clearances) == 0):
        return ThresholdResult(DecisionState.PASS, (passing,))
    return undecided(Reason.INTERVAL_UNBOUNDED if -math.inf in clearances else overlapping)


def read_count(rule: ObservedCountRule, failures: int, could_fail: int) -> ThresholdResult:
    if failures > rule.max_failures:
        return ThresholdResult(DecisionState.FAIL, (Reason.OBSERVED_FAILURES_EXCEED_LIMIT,))
    if failures + could_fail > rule.max_failures:
        return undecided(Reason.MISSING_COULD_CHANGE_OUTCOME)
    return ThresholdResult(DecisionState.PASS, (Reason.OBSERVED_FAILURES_WITHIN_LIMIT,))
