"""The pass rate that people would give, from a judge's verdicts and a random labelled sample.

Prediction-powered inference: the judge's rate on the unlabelled cases, plus the mean of human
minus judge on the labelled ones.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaincinv, ndtr, ndtri

from oloproof_gatekeeper.intervals import clopper_pearson, gaffke
from oloproof_gatekeeper.intervals.dirichlet import root
from oloproof_gatekeeper.intervals.method import INDEPENDENT_CASES, Bounds, Floats, Method

METHOD = Method(
    id="ppi_judge_rate@1",
    purpose="A judge's pass rate, corrected by a random labelled sample",
    assumption=(
        f"{INDEPENDENT_CASES} The labelled cases were drawn at random, and the labels are right. "
        "The bound's coverage is audited, not proved."
    ),
)

_LEAST_UNLABELLED_PER_LABEL = 3
# The part of alpha spent on how common the cases without a verdict are.
_UNJUDGED_SHARE = 0.2
# The trapezoid rule's step, and how far outside the quantile to aim, in normal deviates.
_STEP, _MARGIN = 0.25, 0.004


class Verdicts(NamedTuple):
    """The cases that the judge gave a verdict on."""

    both_pass: float = 0
    both_fail: float = 0
    judge_only: float = 0
    """The judge passed these and a person failed them."""
    human_only: float = 0
    skipped_passes: float = 0
    skipped_failures: float = 0
    """Drawn for labelling and left without a label, by the judge's verdict."""
    other_passes: float = 0
    other_failures: float = 0
    """Not drawn."""

    @property
    def n_skipped(self) -> float:
        return self.skipped_passes + self.skipped_failures

    @property
    def n_labels(self) -> float:
        return self.both_pass + self.both_fail + self.judge_only + self.human_only

    @property
    def n_drawn(self) -> float:
        return self.n_labels + self.n_skipped

    @property
    def n_others(self) -> float:
        return self.other_passes + self.other_failures

    @property
    def labels_alone(self) -> bool:
        return self.n_others < _LEAST_UNLABELLED_PER_LABEL * self.n_drawn

    def times(self, drawn: float, others: float) -> "Verdicts":
        return Verdicts(*(n * drawn for n in self[:6]), *(n * others for n in self[6:]))

    def mirrored(self) -> "Verdicts":
        """Swap passing and failing."""
        return Verdicts(*(self[index ^ 1] for index in range(len(self))))

    def bias(self, alpha: float) -> Bounds:
        """Bound judge minus human. A skipped case may agree or not."""
        drawn = self.n_drawn

        def changes(below: float, above: float) -> gaffke.ValueCounts:
            counts = {-1.0: below, 0.0: drawn - below - above, 1.0: above}
            present = {value: count for value, count in counts.items() if count > 1e-9}
            return gaffke.ValueCounts(tuple(present), tuple(present.values()))

        lowest = changes(self.human_only + self.skipped_failures, self.judge_only)
        highest = changes(self.human_only, self.judge_only + self.skipped_passes)
        return gaffke.interval(lowest, highest, (-1, 1), alpha)


def estimate(seen: Verdicts) -> float:
    if seen.labels_alone:
        return (seen.both_pass + seen.human_only) / seen.n_labels
    correction = (seen.human_only - seen.judge_only) / seen.n_labels
    return min(1.0, max(0.0, seen.other_passes / seen.n_others + correction))


def interval(seen: Verdicts, missing: float, errors: float, alpha: float) -> Bounds:
    """Bound the rate. `missing` cases have no verdict, and `errors` count as failures."""
    if not missing and not errors:
        return _of_judged(seen, alpha)
    # Labels say nothing about cases with no verdict, so the correction must not spread to them.
    lower, upper = _of_judged(seen, alpha * (1 - _UNJUDGED_SHARE))

    def with_unjudged(rate: float, fill: float) -> gaffke.ValueCounts:
        counts: dict[float, float] = {}
        for value, count in sorted([(rate, sum(seen)), (fill, missing), (0.0, errors)]):
            if count:
                counts[value] = counts.get(value, 0) + count
        return gaffke.ValueCounts(tuple(counts), tuple(counts.values()))

    sides = with_unjudged(lower, 0.0), with_unjudged(upper, 1.0)
    return gaffke.interval(*sides, (0, 1), alpha * _UNJUDGED_SHARE)


def _of_judged(seen: Verdicts, alpha: float) -> Bounds:
    if seen.labels_alone:
        passes = seen.both_pass + seen.human_only
        failures = seen.both_fail + seen.judge_only
        return clopper_pearson.interval(passes, failures, seen.n_skipped, alpha)
    return 1 - _upper_bound(seen.mirrored(), alpha), _upper_bound(seen, alpha)


class _Beta(NamedTuple):
    """A Beta distribution. A count of zero makes it a constant."""

    ones: float
    zeros: float

    @property
    def mean(self) -> float:
        return self.ones / (self.ones + self.zeros)

    @property
    def deviation(self) -> float:
        return math.sqrt(self.mean * (1 - self.mean) / (self.ones + self.zeros + 1))

    def at(self, deviates: Floats) -> Floats:
        if not self.deviation:
            return np.full(len(deviates), self.mean)
        quantiles: Floats = betaincinv(self.ones, self.zeros, ndtr(deviates))
        return quantiles

    def below(self, values: Floats) -> Floats:
        chances: Floats = betainc(self.ones, self.zeros, np.clip(values, 0, 1))
        return chances


def _upper_bound(seen: Verdicts, alpha: float) -> float:
    """Return the 1 − alpha quantile of rate + raised − (1 − raised) · lowered.

    `raised` is the Dirichlet weight of the cases where human minus judge is 1, and `lowered` the
    share of the remaining weight at −1, so all three are independent Beta variables. The widest is
    integrated exactly, which leaves a smooth function of the other two.
    """
    ups = seen.human_only + seen.skipped_failures
    level = seen.both_pass + seen.both_fail + seen.skipped_passes
    if not level + seen.judge_only:
        return 1.0
    rate = _Beta(seen.other_passes + 1, seen.other_failures)
    raised, lowered = _Beta(ups + 1, level + seen.judge_only), _Beta(seen.judge_only, level)
    widths = [
        rate.deviation,
        raised.deviation * (1 + lowered.mean),
        lowered.deviation * (1 - raised.mean),
    ]
    target = _MARGIN - float(ndtri(alpha))
    reach = min(8.0, math.sqrt(target**2 + 25))
    deviates = np.arange(-reach, reach, _STEP)
    first, second = np.nonzero(np.add.outer(deviates**2, deviates**2) <= reach**2)
    weights = np.exp(-0.5 * (deviates[first] ** 2 + deviates[second] ** 2))
    weights /= weights.sum()
    widest = int(np.argmax(widths))
    one, other = (part for index, part in enumerate((rate, raised, lowered)) if index != widest)
    x, y = one.at(deviates)[first], other.at(deviates)[second]

    def excess(total: float) -> float:
        if widest == 0:
            above = 1 - rate.below(total - x + (1 - x) * y)
        elif widest == 1:
            above = 1 - raised.below((total - x + y) / (1 + y))
        else:
            above = lowered.below((x + y - total) / np.maximum(1 - y, 1e-300))
        return -float(ndtri(min(max(float(weights @ above), 1e-300), 1 - 1e-16))) - target

    if excess(1.0) <= 0:
        return 1.0
    centre, spread = rate.mean + raised.mean - (1 - raised.mean) * lowered.mean, math.hypot(*widths)
    return root(excess, centre + target * spread, spread)
