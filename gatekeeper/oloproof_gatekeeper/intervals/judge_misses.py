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
    n_calls: int = 1
    """How many of a case's outputs must all pass for it to pass."""
    n_tries: int = 1
    """How many must all fail for it to fail."""
    criteria: tuple[tuple[float, float], ...] = ()
    """Both shares for each criterion, if a case must pass several. A plain one has 1 and 1."""
    judged_per_case: float = 1
    """Above 1 if cases that the rate leaves out were judged too."""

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
    if judge.criteria:
        return _rate_of_criteria(bounds, judge)
    lower, upper = bounds
    return (
        1 - _largest_share(1 - lower, judge.caught, n_all=judge.n_tries, n_any=judge.n_calls),
        _largest_share(upper, judge.passed, n_all=judge.n_calls, n_any=judge.n_tries),
    )


def _rate_of_criteria(bounds: Bounds, judge: Accuracy) -> Bounds:
    """Widen the rate of cases that pass every criterion, wherever the judges' errors fall.

    At worst, every judge caught each case that failed, and each miss hides a case of its own. And
    every false failure hits a case of its own that passed the rest, while a bad case is bad only on
    the criterion with the fewest false failures.
    """
    (lower, upper), (caught, passed) = bounds, zip(*judge.criteria, strict=True)
    missed = (1 - lower) * sum((1 - one) / one for one in caught) if all(caught) else 1.0
    false_failures = judge.judged_per_case * sum(1 - one for one in passed)
    best = max(passed)
    return (
        max(0.0, lower - missed),
        min(1.0, (upper + false_failures - (1 - best)) / best) if best else 1.0,
    )


def _largest_share(seen: float, right: float, n_all: int, n_any: int) -> float:
    """Bound the share of cases that deserve a verdict, if the judge gave it to at most `seen`.

    A case has the verdict when all of `n_all` outputs do, or any of `n_any`, and the judge gives it
    to at least `right` of the outputs that deserve it. Its errors may fall anywhere: at worst each
    hides a case of its own, and each output that it got right pays for (1 - right) / right of them.
    """
    if not right:
        return 1.0
    # At most: all the outputs of a case that was seen, and all but one of `n_all` in any other.
    more_outputs = (n_any - 1) * seen + n_all - 1
    return min(1.0, (seen + (1 - right) * more_outputs) / right)


def difference(bounds: Bounds, judge: Accuracy) -> Bounds:
    """Widen a difference, which a judge's errors shrink towards zero by Youden's index."""
    (lower, upper), index = bounds, judge.caught + judge.passed - 1
    if index <= 0:
        return -1.0, 1.0
    return max(-1.0, min(lower, lower / index)), min(1.0, max(upper, upper / index))
