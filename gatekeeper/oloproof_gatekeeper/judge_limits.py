"""What a judge's measured misses let it decide, and how many more labels would let it do more."""

from collections.abc import Callable

from oloproof_gatekeeper.intervals import clopper_pearson, judge_misses
from oloproof_gatekeeper.intervals.judge_misses import Accuracy, least_share
from oloproof_gatekeeper.observations import JudgeCounts
from oloproof_gatekeeper.search import fewest

_MOST_LABELS = 10_000


def highest_floor(counts: JudgeCounts, n_cases: int, alpha: float) -> float:
    """Return the highest `min` that a run passes when the judge passes all of its cases."""
    return _flawless(Accuracy.shown_by(counts, alpha), n_cases, alpha)


def failures_for_floor(counts: JudgeCounts, floor: float, n_cases: int, alpha: float) -> int | None:
    """Return how many more labelled failures would let such a run pass `min: floor`."""
    return more_failures(counts, alpha, lambda judge: _flawless(judge, n_cases, alpha) >= floor)


def failures_for_count(counts: JudgeCounts, alpha: float) -> int | None:
    """Return how many more labelled failures would let a `max_failures` rule pass."""
    return more_failures(
        counts, alpha, lambda judge: judge.caught >= judge_misses.LEAST_CAUGHT_FOR_A_COUNT
    )


def more_failures(
    counts: JudgeCounts, alpha: float, suffices: Callable[[Accuracy], bool]
) -> int | None:
    """Return 0 if those labelled suffice, and None if no number would.

    The judge is taken to go on catching the share that it has caught so far.
    """
    now = Accuracy.shown_by(counts, alpha)
    return _more(
        counts.n_bad_caught, counts.n_bad, alpha, lambda c: suffices(now._replace(caught=c))
    )


def more_good_outputs(
    counts: JudgeCounts, alpha: float, suffices: Callable[[Accuracy], bool]
) -> int | None:
    now = Accuracy.shown_by(counts, alpha)
    return _more(
        counts.n_good_passed, counts.n_good, alpha, lambda s: suffices(now._replace(passed=s))
    )


def projected(right: int, labelled: int, more: int, alpha: float) -> float:
    """Return the bound on a share after `more` labels. With none yet, the judge gets all right."""
    total = labelled + more
    return least_share(min(total, right * total / labelled) if labelled else total, total, alpha)


def _more(right: int, labelled: int, alpha: float, suffices: Callable[[float], bool]) -> int | None:
    return fewest(lambda more: suffices(projected(right, labelled, more, alpha)), 0, _MOST_LABELS)


def _flawless(judge: Accuracy, n_cases: int, alpha: float) -> float:
    return judge_misses.rate(clopper_pearson.interval(n_cases, 0, 0, alpha), judge)[0]
