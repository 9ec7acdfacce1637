"""The data that each method is tried on: the kinds on which intervals usually go wrong."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln, ndtr, ndtri

from oloproof_gatekeeper.audit import cluster_trials, judge_trials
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
from oloproof_gatekeeper.intervals.method import INDEPENDENT_CASES, Bounds, Floats, Method

Trial = Callable[[Effort], Iterator[CoverageCheck]]
Draw = Callable[[Generator, int], Floats]

_SMALL = range(1, 61)
_CLUSTER_SIZE = 5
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
    ppi.METHOD.id: judge_trials.of_corrections,
    judge_misses.METHOD.id: judge_trials.of_widening,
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
