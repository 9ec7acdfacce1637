"""A metric's result, with the data that rules and advice need to compute other intervals."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from oloproof_gatekeeper.intervals import judge_misses
from oloproof_gatekeeper.intervals.cases import Cases
from oloproof_gatekeeper.intervals.method import Bounds, Floats, Integers
from oloproof_gatekeeper.intervals.select import Design, Fit
from oloproof_gatekeeper.judges.limits import JudgeLimits
from oloproof_gatekeeper.metrics.pairs import Pairs
from oloproof_gatekeeper.observations import MetricKind, MetricSpec
from oloproof_gatekeeper.policy import GLOBAL
from oloproof_gatekeeper.results import Difference, Interval, JudgeMisses, MetricResult, MetricType
from oloproof_gatekeeper.vocabulary import Trust

Result_co = TypeVar("Result_co", bound=MetricResult | Difference, covariant=True)


@dataclass(frozen=True)
class MetricContext:
    """What all the scopes of one metric have in common."""

    design: Design
    alpha: float
    trusts: frozenset[Trust]
    min_slice_support: int
    complete: bool
    judges: JudgeLimits | None = None


class ScopeRows(NamedTuple):
    """The rows of `pairs` that make up one scope of a comparison."""

    pairs: Pairs
    rows: Integers
    """The scope's cases, with any new ones that the candidate puts in it."""
    unplaced: Integers
    """The cases that a result from the baseline could have put in it."""


@dataclass(frozen=True)
class MetricEvidence(Generic[Result_co]):
    result: Result_co
    context: MetricContext
    fit: Fit
    fit_observed: Callable[[], Fit]
    """Fits the observed cases alone, to show how much the missing ones widen the interval."""
    n_incomplete: int
    """Cases of the sample with a missing call."""
    lost: Floats
    """For each case of the sample, the share of its calls that are missing."""
    n_could_fail: int = 0
    """Cases with no failure so far and a call that is missing."""
    n_baseline_skipped: int = 0
    """Cases that the candidate ran, and that the baseline skipped by stopping early."""
    baseline_only_errored: bool = False
    """Whether every baseline result is an errored call that counts as a failure."""
    with_errors_missing: "Callable[[], MetricEvidence[Result_co]] | None" = None
    """The same evidence with every errored call bounded as missing, if some are not."""
    with_replacements: "Callable[[], Sequence[MetricEvidence[Result_co]]]" = tuple
    """The same evidence with the cases that were added matched to those that were removed."""
    scope_rows: Callable[[], ScopeRows] | None = None
    """For a difference."""

    def bounds(self, alpha: float) -> Bounds:
        return self.fit.bounds(alpha, 1.0) if self.fit.bounds else (-math.inf, math.inf)


AnyEvidence = MetricEvidence[MetricResult | Difference]


def as_interval(bounds: Bounds) -> Interval:
    # Adding zero turns the -0.0 of a mirrored bound into 0.0.
    lower, upper = (side + 0.0 if math.isfinite(side) else None for side in bounds)
    return Interval(lower=lower, upper=upper)


def as_bounds(interval: Interval) -> Bounds:
    return (
        -math.inf if interval.lower is None else interval.lower,
        math.inf if interval.upper is None else interval.upper,
    )


def confidence_level(alpha: float) -> float:
    return round(1 - 2 * alpha, 15)


def shared_fields(cases: Cases, fit: Fit, context: MetricContext, scope: str) -> dict[str, Any]:
    """Return the fields that a metric and a difference have in common."""
    design, spec = context.design, context.design.spec
    n_eligible, n_observed = int((~cases.excluded).sum()), int(cases.observed.sum())
    support = int(cases.in_sample.sum())
    if scope != GLOBAL and support < context.min_slice_support:
        fit = Fit(fit.estimate, fit.method)
    has_ceiling = spec.kind == MetricKind.COST and spec.range is not None
    assumptions = [fit.method.assumption] if fit.method else []
    judge = None
    if context.judges:
        raw = fit.as_judged and fit.as_judged.bounds
        judged = as_interval(raw(context.alpha, 1.0)) if raw else None
        judge = JudgeMisses(counts=context.judges.weakest, judged_interval=judged)
        assumptions += [judge_misses.METHOD.assumption] if raw else []
    return {
        "metric": spec.id,
        "scope": scope,
        "type": _metric_type(spec.kind),
        "source": spec.source,
        "estimate": fit.estimate,
        "interval": as_interval(fit.bounds(context.alpha, 1.0)) if fit.bounds else None,
        "confidence_level": confidence_level(context.alpha),
        "n_total": len(cases.value),
        "n_eligible": n_eligible,
        "n_observed": n_observed,
        "n_missing": n_eligible - n_observed,
        "n_not_run": n_eligible - support,
        "exclusions": cases.exclusions,
        "method": fit.method.id if fit.method else "unsupported",
        "assumptions": assumptions,
        "judge": judge,
        "approximate": bool(fit.method and fit.method.approximate),
        "unsupported_reasons": design.unsupported_reasons,
        "quantile": spec.quantile,
        "exploratory": scope != GLOBAL,
        "support": None if scope == GLOBAL else support,
        "cost_ceiling_exceeded": has_ceiling and not all(map(math.isfinite, cases.limits)),
    }


def errors_as_missing(spec: MetricSpec) -> MetricSpec:
    return spec.model_copy(update={"on_execution_error": "missing"})


def _metric_type(kind: MetricKind) -> MetricType:
    if kind.is_rate:
        return "BINARY_RATE"
    if kind.is_ranking:
        return "RANKING"
    return "QUANTILE" if kind == MetricKind.QUANTILE else "MEAN"
