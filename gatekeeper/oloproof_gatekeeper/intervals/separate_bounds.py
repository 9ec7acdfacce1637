"""The difference of two quantities that have no per-case difference, from their own intervals."""

from collections.abc import Callable

from oloproof_gatekeeper.intervals.method import INDEPENDENT_CASES, Bounds, Method

METHOD = Method(
    id="separate_bounds_difference@1",
    purpose="The difference of two runs' quantiles, ROC AUCs, or rates of several verdicts a case",
    assumption=f"{INDEPENDENT_CASES} For ROC AUC, pairs with a missing case are dropped.",
)


def interval(
    candidate: Callable[[float], Bounds], baseline: Callable[[float], Bounds], alpha: float
) -> Bounds:
    """Bound the difference. Each side uses one bound of each run, at half of alpha."""
    ours, theirs = candidate(alpha / 2), baseline(alpha / 2)
    return ours[0] - theirs[1], ours[1] - theirs[0]
