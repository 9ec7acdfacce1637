"""The exact interval of a pass rate (Clopper and Pearson, 1934)."""

from scipy.special import betaincinv

from oloproof_gatekeeper.intervals.method import INDEPENDENT_CASES, Bounds, Method, rounded_outward

METHOD = Method(
    id="clopper_pearson_missing_bounded@1",
    purpose="A pass rate",
    assumption=INDEPENDENT_CASES,
)


def interval(passes: float, failures: float, missing: float, alpha: float) -> Bounds:
    """Count missing cases as failures in the lower bound and as passes in the upper."""
    return rounded_outward(
        _least_share(passes, failures + missing, alpha),
        1 - _least_share(failures, passes + missing, alpha),
    )


def _least_share(count: float, others: float, alpha: float) -> float:
    return float(betaincinv(count, others + 1, alpha)) if count else 0.0
