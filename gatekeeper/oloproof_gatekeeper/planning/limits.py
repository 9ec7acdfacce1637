"""Limits for a first policy, loose enough that the same system passes them on a fresh run."""

import math

import numpy as np

from oloproof_gatekeeper.intervals import clopper_pearson, gaffke, judge_misses
from oloproof_gatekeeper.intervals.cases import Cases
from oloproof_gatekeeper.intervals.method import Floats
from oloproof_gatekeeper.metrics.evidence import MetricEvidence
from oloproof_gatekeeper.observations import MetricKind
from oloproof_gatekeeper.planning.scales import mean_interval
from oloproof_gatekeeper.policy import Direction
from oloproof_gatekeeper.results import MetricResult

# One run cannot show how flaky a system is, so every case is taken to be. Two such runs differ by
# √2 standard errors. This tail lies 2.3 of those beyond the 1.96 of the next run's own interval.
_NEXT_INTERVAL_ALPHA = 1e-7
# A count has no interval of its own, so it needs only the 2.3.
_NEXT_COUNT_ALPHA = 5e-4
# The standard errors by which an unlucky rerun trails its baseline.
_UNLUCKY = 2
# As a share of the range. A wider margin would only look like a check.
_WIDEST_MARGIN = 2 / 3
# A CI machine can be several times slower, and can stall a call that takes next to no time.
_SLOWDOWN, _STALL_MS = 3, 100
# The room for a quantile that is no duration, such as of tokens.
_GROWTH = 1.5


def threshold(evidence: MetricEvidence[MetricResult], direction: Direction) -> float | None:
    """Return a `min` or a `max`, or None if the evidence shows none that excludes any result."""
    spec = evidence.context.design.spec
    if spec.kind == MetricKind.QUANTILE:
        return _quantile_ceiling(evidence)
    lower, upper = evidence.bounds(_NEXT_INTERVAL_ALPHA)
    if not math.isfinite(lower - upper):
        return None
    low, high = spec.range or (0.0, 1.0)
    digits = _digits(high - low)
    if direction == "max":
        ceiling = _rounded_up(upper, digits)
        return ceiling if ceiling < high else None
    floor = -_rounded_up(-lower, digits)
    # Guessing gives an AUC of a half.
    return floor if floor > (0.5 if spec.kind.is_ranking else low) else None


def margin(
    evidence: MetricEvidence[MetricResult], cases: Cases, direction: Direction
) -> float | None:
    """Return a `non_inferiority` margin for a rate or a mean that an unlucky rerun still meets.

    Return None if the metric has no interval, or if the margin would allow almost any result.
    """
    result, context = evidence.result, evidence.context
    low, high = cases.limits
    if result.interval is None or result.estimate is None or not 0 < high - low < math.inf:
        return None
    span, n_cases = high - low, result.n_eligible
    shares = (cases.value[cases.observed] - low) / span
    # At worst, the cases of a cluster move together, and each by the whole range.
    size = result.n_clusters or n_cases
    moved = 2 * size * _rerun_variance(shares, context.design.replicates)
    # A missing result counts against the candidate, whichever run lacks it.
    lost = size * float(evidence.lost.mean())
    behind = lost + _UNLUCKY * math.sqrt(moved + lost)
    worse = max(behind, (moved + lost + behind) / 2)
    counts = {-1.0: worse, 0.0: size - (2 * worse - behind), 1.0: worse - behind}
    if counts[0.0] < 0:
        return None
    present = {value: count for value, count in counts.items() if count > 0}
    rerun = gaffke.ValueCounts(tuple(present), tuple(present.values()))
    bounds = mean_interval(rerun, (-1, 1), context.design, n_cases / size, context.alpha)
    if context.judges:
        bounds = judge_misses.difference(bounds, context.judges.accuracy())
    found = _rounded_up(-bounds[0] * span, _digits(span))
    room = result.estimate - low if direction == "min" else high - result.estimate
    return found if found < min(room, _WIDEST_MARGIN * span) else None


def _rerun_variance(shares: Floats, replicates: int) -> float:
    """Return how much a case's value, from 0 to 1, may vary between runs of one system."""
    # A few cases at each end of the range allow for a run that happened to vary little.
    variance = float(np.var(np.append(shares, [0, 1] * 3)))
    if replicates == 1:
        return variance
    # Replicates show how much of that is flakiness, and how much is the cases' own difficulty.
    padded = np.append(shares, [0.5, 0.5])
    return min(variance, float(np.mean(padded * (1 - padded))) / (replicates - 1))


def failure_limit(evidence: MetricEvidence[MetricResult]) -> int | None:
    """Return a `max_failures` for a pass rate, or None if it would allow every case to fail."""
    n_cases = evidence.result.n_eligible
    n_bad = (evidence.result.observed_failures or 0) + evidence.n_could_fail
    lower, _ = clopper_pearson.interval(n_cases - n_bad, n_bad, 0, _NEXT_COUNT_ALPHA)
    limit = math.ceil(n_cases * (1 - lower))
    return limit if limit < n_cases else None


def _quantile_ceiling(evidence: MetricEvidence[MetricResult]) -> float | None:
    # A high quantile has no bound at the strict level unless the suite is large.
    upper = evidence.bounds(_NEXT_INTERVAL_ALPHA)[1]
    # With a few more missing calls, the next run would have no bound at the usual level either.
    if math.isinf(upper) and not evidence.n_incomplete:
        upper = evidence.bounds(evidence.context.alpha)[1]
    if math.isinf(upper):
        return None
    is_duration = evidence.result.source.endswith("_ms")
    ceiling = _SLOWDOWN * upper + _STALL_MS if is_duration else _GROWTH * upper
    return _rounded_up(ceiling, 1 - math.floor(math.log10(ceiling))) if ceiling > 0 else 0.0


def _digits(span: float) -> int:
    """Return the decimals that give two digits of a range: hundredths for a rate."""
    return 2 - math.floor(math.log10(span)) if span > 0 else 0


def _rounded_up(value: float, digits: int) -> float:
    return round(math.ceil(value * 10.0**digits) / 10.0**digits, digits)
