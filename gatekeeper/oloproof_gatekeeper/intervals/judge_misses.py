"""Widens an interval on a judge's verdicts to one on the verdicts that people would give."""

from typing import NamedTuple, Self

from oloproof_gatekeeper.intervals import clopper_pearson
from oloproof_gatekeeper.intervals.method import Bounds, Method
from oloproof_gatekeeper.observations import JudgeCounts

METHOD = Method(
    id="judge_miss_widening@1",
    purpose="A step after any interval on a judge's verdicts, in a run with no labels",
    assumption="The judge misses as often now as it did on the outputs that were labelled.",
)
# A count of verdicts means something only if the judge sees most of the failures.
LEAST_CAUGHT_FOR_A_COUNT = 0.5


class Accuracy(NamedTuple):
    """Lower bounds on two shares: bad outputs that a judge fails, and good ones that it passes."""

    caught: float
    passed: float

    @classmethod
    def shown_by(cls, counts: JudgeCounts, alpha: float) -> Self:
        return cls(
            least_share(counts.n_bad_caught, counts.n_bad, alpha),
            least_share(counts.n_good_passed, counts.n_good, alpha),
        )


def least_share(right: float, labelled: float, alpha: float) -> float:
    return clopper_pearson.interval(right, labelled - right, 0, alpha)[0]


def rate(bounds: Bounds, judge: Accuracy) -> Bounds:
    """Widen a rate. The judge fails at least `caught` of the bad outputs, which caps their share.

    The upper bound follows in the same way from the good outputs that it passes.
    """
    lower, upper = bounds
    return (
        max(0.0, 1 - (1 - lower) / judge.caught) if judge.caught else 0.0,
        min(1.0, upper / judge.passed) if judge.passed else 1.0,
    )


def difference(bounds: Bounds, judge: Accuracy) -> Bounds:
    """Widen a difference, which a judge's errors shrink towards zero by Youden's index."""
    (lower, upper), index = bounds, judge.caught + judge.passed - 1
    if index <= 0:
        return -1.0, 1.0
    return max(-1.0, min(lower, lower / index)), min(1.0, max(upper, upper / index))
