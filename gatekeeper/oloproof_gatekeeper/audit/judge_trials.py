"""The judges that correction by labels and widening by misses are tried on."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln, xlogy

from oloproof_gatekeeper.audit.coverage import ALPHA, CoverageCheck, Effort, simulated
from oloproof_gatekeeper.intervals import (
    clopper_pearson,
    gaffke,
    judge_misses,
    ppi,
    separate_bounds,
)
from oloproof_gatekeeper.intervals.judge_misses import Accuracy, least_share
from oloproof_gatekeeper.intervals.method import Bounds, Floats

# From a judge that passes everything to one that misses nothing.
_CATCH_RATES = (0.0, 0.2, 0.5, 0.8, 0.95, 1.0)


def _of_labels(
    cells: list[float], labels: int, others: int, lost: float, random: Generator
) -> Bounds:
    """`lost` is the share of cases that have no verdict. People would fail them all."""
    missing = int(random.binomial(labels + others, lost))
    passes = int(random.binomial(others - missing, cells[0] + cells[2]))
    drawn = random.multinomial(labels, cells).tolist()
    seen = ppi.Verdicts._make([*drawn, 0, 0, passes, others - missing - passes])
    return ppi.interval(seen, missing, 0, ALPHA)


def of_corrections(effort: Effort) -> Iterator[CoverageCheck]:
    # The chances that both pass a case, that both fail it, that only the judge or a person passes.
    judges = {
        "a judge that is 96% right": [0.768, 0.192, 0.008, 0.032],
        "a lenient judge": [0.7, 0.1, 0.2, 0.0],
        "a judge that passes everything": [0.9, 0.0, 0.1, 0.0],
        "a judge that guesses": [0.25, 0.25, 0.25, 0.25],
    }
    for name, labels in product(judges, effort.sizes([10, 40, 200], [40])):
        cells = judges[name]
        interval = partial(_of_labels, cells, labels, 9 * labels, 0.0)
        scenario = f"{name}, {labels} labels among {10 * labels}"
        yield simulated(scenario, cells[0] + cells[3], effort.trials(1000), interval)
    interval = partial(_of_labels, [0.3, 0.1, 0.0, 0.6], 40, 360, 0.3)
    scenario = "a harsh judge with no verdict on the worst 30% of cases"
    yield simulated(scenario, 0.9 * 0.7, effort.trials(1000), interval)


def _chances_of_counts(size: int, chance: float) -> Floats:
    counts = np.arange(size + 1)
    ways = gammaln(size + 1) - gammaln(counts + 1) - gammaln(size - counts + 1)
    weights: Floats = np.exp(ways + xlogy(counts, chance) + xlogy(size - counts, 1 - chance))
    return weights


def _widened_rate(n_cases: int, labels: int) -> CoverageCheck:
    """Check a widened rate. Each end rests on the run's passes and one of the judge's counts."""
    shares = [least_share(right, labels, ALPHA) for right in range(labels + 1)]
    judged = (clopper_pearson.interval(k, n_cases - k, 0, ALPHA) for k in range(n_cases + 1))
    ends = np.array([[judge_misses.rate(one, Accuracy(s, s)) for s in shares] for one in judged])
    worst = 0.0
    truths = (0.02, 0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
    for truth, caught, passed in product(truths, _CATCH_RATES, (0.5, 0.8, 0.95, 1.0)):
        runs = _chances_of_counts(n_cases, truth * passed + (1 - truth) * (1 - caught))
        too_high = runs @ (ends[..., 0] > truth) @ _chances_of_counts(labels, caught)
        too_low = runs @ (ends[..., 1] < truth) @ _chances_of_counts(labels, passed)
        worst = max(worst, float(too_high), float(too_low))
    return CoverageCheck(
        scenario=f"a rate of {n_cases} cases, {labels} labels of each kind", error=worst
    )


def _measured_judge(caught: float, labels: int, random: Generator) -> Accuracy:
    """Return the bounds that labels give on a judge that passes every good output."""
    return Accuracy(
        least_share(random.binomial(labels, caught), labels, ALPHA),
        least_share(labels, labels, ALPHA),
    )


def _widened_difference(caught: float, labels: int, random: Generator) -> Bounds:
    """A tenth of 300 cases regress, and the rest keep their output, and so their verdict."""
    regressed = random.binomial(300, 0.1)
    changes = np.arange(300) < random.binomial(regressed, caught)
    seen = gaffke.count_values(-changes.astype(float))
    judge = _measured_judge(caught, labels, random)
    return judge_misses.difference(gaffke.interval(seen, seen, (-1, 1), ALPHA), judge)


def _beside_plain_checks(caught: float, labels: int, random: Generator) -> Bounds:
    """A judge decides 800 of 1,000 cases, of which 30% regress. Plain checks decide the rest.

    Those all improve, which hides most of the loss from an interval on the paired verdicts.
    """
    n_judged = random.binomial(1000, 0.8)
    passes = 1000 - random.binomial(n_judged, 0.3 * caught), n_judged
    judge = _measured_judge(caught, labels, random)

    def run(n_passed: int, alpha: float) -> Bounds:
        judged = clopper_pearson.interval(n_passed, 1000 - n_passed, 0, alpha)
        return judge_misses.rate(judged, judge)

    return separate_bounds.interval(partial(run, passes[0]), partial(run, passes[1]), ALPHA)


def _widened_trials(needs_all: bool, labels: int, random: Generator) -> Bounds:
    """Of 1,000 cases with three trials, 20% fail, and the judge's misses hide as many as they can.

    For pass^3, half of those fail every trial and are caught, and half fail one, which is missed.
    For pass@3 the judge misses one of the three failures in half of them.
    """
    n_seen = random.binomial(1000, 0.1)
    judge = _measured_judge(3 / 4 if needs_all else 5 / 6, labels, random)
    judge = judge._replace(n_calls=3) if needs_all else judge._replace(n_tries=3)
    return judge_misses.rate(clopper_pearson.interval(1000 - n_seen, n_seen, 0, ALPHA), judge)


def _beside_a_plain_criterion(labels: int, random: Generator) -> Bounds:
    """30% of 1,000 cases pass a plain criterion, and all are good by the judge's.

    The judge fails a tenth of all the cases, and only among those.
    """
    n_passed = random.binomial(1000, 0.2)
    judge = Accuracy(1.0, least_share(random.binomial(labels, 0.9), labels, ALPHA))
    judge = judge._replace(criteria=((judge.caught, judge.passed), (1.0, 1.0)))
    return judge_misses.rate(clopper_pearson.interval(n_passed, 1000 - n_passed, 0, ALPHA), judge)


def _two_judges(labels: int, random: Generator) -> Bounds:
    """Both judges catch the same 20% of 1,000 cases, and each misses another 8% of its own."""
    n_seen = random.binomial(1000, 0.2)
    judges = [_measured_judge(20 / 28, labels, random) for _ in range(2)]
    both = min(judges)._replace(criteria=tuple((one.caught, one.passed) for one in judges))
    return judge_misses.rate(clopper_pearson.interval(1000 - n_seen, n_seen, 0, ALPHA), both)


def of_widening(effort: Effort) -> Iterator[CoverageCheck]:
    for name, truth, of_criteria in (
        ("a judge and a plain criterion", 0.3, _beside_a_plain_criterion),
        ("two judges", 0.64, _two_judges),
    ):
        scenario = f"{name}, with errors that change the most cases, 200 labels of each kind"
        yield simulated(scenario, truth, effort.trials(1000), partial(of_criteria, 200))
    for name, needs_all in (("pass^3", True), ("pass@3", False)):
        scenario = f"{name}, with misses that hide the most cases, 200 labels of each kind"
        interval = partial(_widened_trials, needs_all, 200)
        yield simulated(scenario, 0.8, effort.trials(1000), interval)
    for labels in effort.sizes([5, 30, 200], [30]):
        for n_cases in effort.sizes([30, 100, 1000], [100]):
            yield _widened_rate(n_cases, labels)
        for caught in _CATCH_RATES:
            scenario = (
                f"a difference, {caught:.0%} of failures caught, {labels} labels of each kind"
            )
            yield simulated(
                scenario, -0.1, effort.trials(1000), partial(_widened_difference, caught, labels)
            )
        scenario = f"a difference beside plain checks, half of failures caught, {labels} labels"
        interval = partial(_beside_plain_checks, 0.5, labels)
        yield simulated(scenario, 0.2 - 0.8 * 0.3, effort.trials(1000), interval)
