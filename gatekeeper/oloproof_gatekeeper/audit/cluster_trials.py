"""The data on which the bounds for means and differences in clusters are tried."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
from numpy.random import Generator

from oloproof_gatekeeper.audit.coverage import ALPHA, CoverageCheck, Effort, enumerated, simulated
from oloproof_gatekeeper.intervals import cluster_means
from oloproof_gatekeeper.intervals.method import Bounds, Floats, Integers

_LARGEST = 5
# Takes a number of clusters, and returns each case's value and cluster.
_Draw = Callable[[Generator, int], tuple[Floats, Integers]]


def _interval(values: Floats, clusters: Integers, limits: Bounds) -> Bounds:
    """NaN stands for a missing case."""
    lowest, highest = (
        cluster_means.count_means(np.nan_to_num(values, nan=end), clusters) for end in limits
    )
    return cluster_means.interval(lowest, highest, limits, _LARGEST, ALPHA)


def _members(sizes: Integers) -> Integers:
    return np.repeat(np.arange(len(sizes)), sizes)


def _of_whole(values: tuple[float, ...], limits: Bounds, counts: tuple[int, ...]) -> Bounds:
    clusters = _members(np.full(sum(counts), _LARGEST))
    return _interval(np.repeat(values, counts)[clusters], clusters, limits)


def _related_scores(random: Generator, n_clusters: int) -> tuple[Floats, Integers]:
    clusters = _members(random.integers(1, _LARGEST + 1, n_clusters))
    centres = random.beta(0.2, 0.3, n_clusters)
    return 0.8 * centres[clusters] + 0.2 * random.random(len(clusters)), clusters


def _worst_missing(random: Generator, n_clusters: int) -> tuple[Floats, Integers]:
    scores, clusters = _related_scores(random, n_clusters)
    return np.where(scores < 0.05, np.nan, scores), clusters


def _related_changes(random: Generator, n_clusters: int) -> tuple[Floats, Integers]:
    clusters = _members(random.integers(1, _LARGEST + 1, n_clusters))
    way = random.choice([-1.0, 0.0, 1.0], n_clusters, p=[0.2, 0.7, 0.1])
    return way[clusters] * (random.random(len(clusters)) < 0.8), clusters


def _regressions_missing(random: Generator, n_clusters: int) -> tuple[Floats, Integers]:
    changes, clusters = _related_changes(random, n_clusters)
    return np.where(changes < 0, np.nan, changes), clusters


def _rare_large(
    usual: float, rare: float, random: Generator, n_clusters: int
) -> tuple[Floats, Integers]:
    large = random.random(n_clusters) < 0.05
    clusters = _members(np.where(large, _LARGEST, 1))
    return np.where(large, rare, usual)[clusters], clusters


# The share of the cases that the rare large clusters hold.
_IN_LARGE = 0.05 * _LARGEST / (0.95 + 0.05 * _LARGEST)


def _trials(
    whole: tuple[float, ...], limits: Bounds, draws: dict[str, tuple[float, _Draw]], effort: Effort
) -> Iterator[CoverageCheck]:
    def of_drawn(draw: _Draw, n_clusters: int, random: Generator) -> Bounds:
        return _interval(*draw(random, n_clusters), limits)

    scenario = f"whole clusters at {' or '.join(f'{value:g}' for value in whole)}"
    sizes = effort.sizes([*range(1, 21), 30, 45, 60], [1, 6])
    yield enumerated(scenario, whole, sizes, partial(_of_whole, whole, limits))
    for name, size in product(draws, effort.sizes([5, 40, 200], [40])):
        truth, draw = draws[name]
        trials = effort.trials(1000 if size < 100 else 400)
        yield simulated(f"{size} clusters, {name}", truth, trials, partial(of_drawn, draw, size))


of_means = partial(
    _trials,
    (0.0, 0.9, 1.0),
    (0.0, 1.0),
    {
        "two-humped scores": (0.42, _related_scores),
        "the worst scores missing": (0.42, _worst_missing),
        "the rare large ones scoring 0": (0.9 * (1 - _IN_LARGE), partial(_rare_large, 0.9, 0.0)),
    },
)
of_differences = partial(
    _trials,
    (-1.0, 0.0, 1.0),
    (-1.0, 1.0),
    {
        "most cases of one changing together": (-0.08, _related_changes),
        "the regressions missing": (-0.08, _regressions_missing),
        "the rare large ones regressing": (-_IN_LARGE, partial(_rare_large, 0.0, -1.0)),
    },
)
