"""The data that each method is tried on: the kinds on which intervals usually go wrong."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln, ndtr, ndtri, xlogy

from oloproof_gatekeeper.audit import cluster_trials
from oloproof_gatekeeper.audit.coverage import ALPHA, CoverageCheck, Effort, enumerated, simulated
from oloproof_gatekeeper.early_stopping import look_alpha, plan_looks
from oloproof_gatekeeper.intervals import (
    clopper_pearson,
    cluster_bootstrap,
    cluster_gaffke,
    cluster_means,
    gaffke,
    hoeffding_auc,
    judge_misses,
    order_statistics,
    ppi,
    rank_statistics,
    separate_bounds,
)
from oloproof_gatekeeper.intervals.cluster_gaffke import Clusters
from oloproof_gatekeeper.intervals.judge_misses import Accuracy, least_share
from oloproof_gatekeeper.intervals.method import INDEPENDENT_CASES, Bounds, Floats, Method

Trial = Callable[[Effort], Iterator[CoverageCheck]]
Draw = Callable[[Generator, int], Floats]

_SMALL = range(1, 61)
_CLUSTER_SIZE = 5
# From a judge that passes everything to one that misses nothing.
_CATCH_RATES = (0.0, 0.2, 0.5, 0.8, 0.95, 1.0)
# Scores between 0 and 1, each with its true mean.
_SCORES: dict[str, tuple[float, Draw]] = {
    "skewed": (0.5 / 5.5, lambda random, n: random.beta(0.5, 5, n)),
    "two-humped": (0.4, lambda random, n: random.beta(0.2, 0.3, n)),
    "rare-outlier": (
        0.98 * 0.9,
        lambda random, n: random.uniform(0.85, 0.95, n) * (random.random(n) > 0.02),
    ),
    "constant": (0.7, lambda _, n: np.full(n, 0.7)),
}


def _pass_rate(effort: Effort) -> Iterator[CoverageCheck]:
    yield enumerated(
        "passes and failures",
        (1, 0),
        _SMALL,
        lambda seen: clopper_pearson.interval(seen[0], seen[1], 0, ALPHA),
    )
    yield enumerated(
        "failures hidden as missing",
        (1, 0, 0),
        effort.sizes(_SMALL, [1, 5, 20]),
        lambda seen: clopper_pearson.interval(seen[0], seen[1], seen[2], ALPHA),
    )
    for rate in (0.5, 0.85, 0.99):
        yield _stopping_early(rate, 2000)


def _stopping_early(rate: float, n_cases: int) -> CoverageCheck:
    """Carry the chance of each count of passes from look to look, less the runs that stopped."""
    looks = plan_looks(n_cases, 25)
    running, wrong = np.ones(1), np.zeros(2)
    for index, size in enumerate(looks):
        new = size + 1 - len(running)
        passes = np.arange(new + 1)
        ways = gammaln(new + 1) - gammaln(passes + 1) - gammaln(new - passes + 1)
        added = np.exp(ways + passes * math.log(rate) + (new - passes) * math.log(1 - rate))
        running, alpha = np.convolve(running, added), look_alpha(ALPHA, len(looks), index)
        bounds = [clopper_pearson.interval(k, size - k, 0, alpha) for k in range(size + 1)]
        lower, upper = np.array(bounds).T
        wrong += running[lower >= rate].sum(), running[upper < rate].sum()
        running[(lower >= rate) | (upper < rate)] = 0
    scenario = f"early stopping at a true rate of {rate} on the threshold, n = {n_cases}"
    return CoverageCheck(scenario=scenario, error=float(wrong.max()))


def _of_counts(values: tuple[float, ...], limits: Bounds, counts: tuple[int, ...]) -> Bounds:
    seen = gaffke.count_values(np.repeat(values, counts))
    return gaffke.interval(seen, seen, limits, ALPHA)


def _of_scores(draw: Draw, size: int, hidden_below: float, random: Generator) -> Bounds:
    scores = draw(random, size)
    lowest, highest = (np.where(scores < hidden_below, end, scores) for end in (0.0, 1.0))
    return gaffke.interval(gaffke.count_values(lowest), gaffke.count_values(highest), (0, 1), ALPHA)


def _mean(effort: Effort) -> Iterator[CoverageCheck]:
    for values in ((0.0, 1.0), (0.0, 0.9), (0.0, 0.9, 1.0)):
        full = _SMALL if len(values) == 2 else [*range(1, 21), 30, 45, 60]
        sizes = effort.sizes(full, [1, 4, 12])
        scenario = f"scores of {' or '.join(f'{value:g}' for value in values)}"
        yield enumerated(scenario, values, sizes, partial(_of_counts, values, (0, 1)))
    for name, size in product(_SCORES, effort.sizes([5, 30, 200, 1000], [30])):
        truth, draw = _SCORES[name]
        trials = effort.trials(2000 if size < 100 else 400)
        interval = partial(_of_scores, draw, size, 0.0)
        yield simulated(f"{name} scores, n = {size}", truth, trials, interval)
    truth, draw = _SCORES["two-humped"]
    interval = partial(_of_scores, draw, 50, 0.001)
    yield simulated("the worst scores missing, n = 50", truth, effort.trials(2000), interval)


def _paired(effort: Effort) -> Iterator[CoverageCheck]:
    changes = (-1.0, 0.0, 1.0)
    interval = partial(_of_counts, changes, (-1, 1))
    sizes = effort.sizes(_SMALL, [1, 6, 16])
    yield enumerated("cases that regress, stay or improve", changes, sizes, interval)

    def stopping_early(random: Generator) -> Bounds:
        looks, drawn = plan_looks(500, 25), random.choice(changes, 500, p=[0.1, 0.8, 0.1])
        for index, size in enumerate(looks):
            seen = gaffke.count_values(drawn[:size])
            bounds = gaffke.interval(seen, seen, (-1, 1), look_alpha(ALPHA, len(looks), index))
            if not bounds[0] <= 0 <= bounds[1]:
                break
        return bounds

    scenario = "early stopping with no true difference, n = 500"
    yield simulated(scenario, 0.0, effort.trials(1000), stopping_early)


def _of_latencies(
    size: int, quantile: float, timeout: float, random: Generator, alpha: float = ALPHA
) -> Bounds:
    latencies = np.sort(random.lognormal(size=size))
    seen = latencies[latencies < timeout]
    return order_statistics.interval(seen, size - len(seen), quantile, alpha)


def _quantile(effort: Effort) -> Iterator[CoverageCheck]:
    for size, quantile in product(effort.sizes([5, 40, 200, 1000], [200]), (0.5, 0.95)):
        for name, timeout in (("long-tailed latency", math.inf), ("the slowest missing", 8.0)):
            yield simulated(
                f"{name}, quantile {quantile}, n = {size}",
                math.exp(ndtri(quantile)),
                effort.trials(10_000),
                partial(_of_latencies, size, quantile, timeout),
            )


def _of_ranking(
    positives: int, negatives: int, buried: float, random: Generator, alpha: float = ALPHA
) -> Bounds:
    """Positives score two deviations higher, but for a share that score below everything."""
    truths = np.arange(positives + negatives) < positives
    scores = random.normal(size=len(truths)) + 2 * truths
    scores[truths & (random.random(len(truths)) < buried)] = -100
    return hoeffding_auc.interval(
        rank_statistics.roc_auc(scores, truths), min(positives, negatives), alpha
    )


def _auc(effort: Effort) -> Iterator[CoverageCheck]:
    for size, buried in product(effort.sizes([5, 30, 200], [30]), (0.0, 0.05, 0.5)):
        yield simulated(
            f"{size} positives among {5 * size}, {buried:.0%} of them ranked last",
            (1 - buried) * float(ndtr(math.sqrt(2))),
            effort.trials(2000),
            partial(_of_ranking, size, 4 * size, buried),
        )


def _separate(effort: Effort) -> Iterator[CoverageCheck]:
    def difference(one_run: Callable[[Generator, float], Bounds], random: Generator) -> Bounds:
        return separate_bounds.interval(partial(one_run, random), partial(one_run, random), ALPHA)

    for size in effort.sizes([10, 100, 1000], [100]):
        runs = {
            "medians": partial(_of_latencies, size, 0.5, math.inf),
            "AUCs": partial(_of_ranking, size // 2, size // 2, 0.05),
        }
        for name, run in runs.items():
            scenario = f"equal {name}, n = {size}"
            yield simulated(scenario, 0.0, effort.trials(1000), partial(difference, run))


def _in_clusters(interval: Callable[[Clusters], Bounds], effort: Effort) -> Iterator[CoverageCheck]:
    def of(passes: Floats, sizes: Floats) -> Bounds:
        return interval(cluster_gaffke.count_clusters(passes, sizes - passes, sizes))

    def whole(counts: tuple[int, ...]) -> Bounds:
        size = float(_CLUSTER_SIZE)
        return of(np.repeat([size, 0], counts), np.full(sum(counts), size))

    def varying(random: Generator) -> Bounds:
        sizes = random.integers(1, _CLUSTER_SIZE + 1, 40)
        return of(
            random.binomial(sizes, random.beta(9.2, 0.8, 40)).astype(float), sizes.astype(float)
        )

    def large_ones_fail(random: Generator) -> Bounds:
        large = random.random(40) < 0.05
        return of(np.where(large, 0.0, 1.0), np.where(large, _CLUSTER_SIZE, 1.0))

    sizes = effort.sizes(range(20, 61), [20, 35])
    yield enumerated("clusters that pass or fail whole", (1, 0), sizes, whole)
    yield simulated("40 mildly varying clusters", 0.92, effort.trials(1000), varying)
    # The bootstrap assumes this away, and is wrong whenever no large cluster is drawn: 13%.
    if interval is _exact:
        truth = 0.95 / (0.95 + 0.05 * _CLUSTER_SIZE)
        scenario = "40 clusters, the rare large ones failing"
        yield simulated(scenario, truth, effort.trials(1000), large_ones_fail)


def _exact(clusters: Clusters) -> Bounds:
    return cluster_gaffke.interval(clusters, _CLUSTER_SIZE, ALPHA)


def _bootstrap(pseudo_weight: float, clusters: Clusters) -> Bounds:
    return cluster_bootstrap.simulate(clusters, ALPHA, pseudo_weight).bounds


def _of_labels(
    cells: list[float], labels: int, others: int, lost: float, random: Generator
) -> Bounds:
    """`lost` is the share of cases that have no verdict. People would fail them all."""
    missing = int(random.binomial(labels + others, lost))
    passes = int(random.binomial(others - missing, cells[0] + cells[2]))
    drawn = random.multinomial(labels, cells).tolist()
    seen = ppi.Verdicts._make([*drawn, 0, 0, passes, others - missing - passes])
    return ppi.interval(seen, missing, 0, ALPHA)


def _corrected(effort: Effort) -> Iterator[CoverageCheck]:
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


def _widened(effort: Effort) -> Iterator[CoverageCheck]:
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


def _normal(_: Effort) -> Iterator[CoverageCheck]:
    def interval(counts: tuple[int, ...]) -> Bounds:
        rate = counts[0] / sum(counts)
        reach = -float(ndtri(ALPHA)) * math.sqrt(rate * (1 - rate) / sum(counts))
        return rate - reach, rate + reach

    yield enumerated("passes and failures", (1, 0), range(30, 61), interval)


OF_METHODS: dict[str, Trial] = {
    clopper_pearson.METHOD.id: _pass_rate,
    gaffke.METHOD.id: _mean,
    gaffke.PAIRED_METHOD.id: _paired,
    order_statistics.METHOD.id: _quantile,
    hoeffding_auc.METHOD.id: _auc,
    separate_bounds.METHOD.id: _separate,
    cluster_gaffke.METHOD.id: partial(_in_clusters, _exact),
    cluster_means.METHOD.id: cluster_trials.of_means,
    cluster_means.PAIRED_METHOD.id: cluster_trials.of_differences,
    cluster_bootstrap.METHOD.id: partial(_in_clusters, partial(_bootstrap, 0.5)),
    ppi.METHOD.id: _corrected,
    judge_misses.METHOD.id: _widened,
}

OF_CONTROLS: list[tuple[Method, Trial]] = [
    (
        Method(id="normal_approximation@1", purpose="A pass rate", assumption=INDEPENDENT_CASES),
        _normal,
    ),
    (
        cluster_bootstrap.METHOD.model_copy(
            update={"id": "plain_cluster_bootstrap@1", "purpose": "A pass rate in clusters"}
        ),
        partial(_in_clusters, partial(_bootstrap, 0.0)),
    ),
]
