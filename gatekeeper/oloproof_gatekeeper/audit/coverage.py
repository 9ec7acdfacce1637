"""Measures an interval's error rate, by enumerating every sample or by simulation."""

import math
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import gammaln, xlogy

from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.intervals.method import Bounds, Floats

ALPHA = 0.025
_ROUNDING = 1e-9


class CoverageCheck(Model):
    scenario: str
    error: float
    """How often the worse side of the interval was on the wrong side of the truth."""
    trials: int | None = None
    """None where every possible sample was enumerated, so that the error is exact."""

    def is_within(self, allowed: float) -> bool:
        noise = 3 * math.sqrt(allowed * (1 - allowed) / self.trials) if self.trials else _ROUNDING
        return self.error <= allowed + noise


@dataclass(frozen=True)
class Effort:
    quick: bool

    def trials(self, full: int) -> int:
        return full // 20 if self.quick else full

    def sizes(self, full: Iterable[int], quick: Sequence[int]) -> Sequence[int]:
        return quick if self.quick else list(full)


def enumerated(
    scenario: str,
    values: Sequence[float],
    sizes: Sequence[int],
    interval: Callable[[tuple[int, ...]], Bounds],
) -> CoverageCheck:
    """Return the worst error in the mean of these values, over a grid of their true chances.

    `interval` takes how often each value occurred.
    """
    chances = _chances(len(values))
    truths = chances @ np.array(values)
    worst = 0.0
    for size in sizes:
        heads = product(range(size + 1), repeat=len(values) - 1)
        samples = [(*head, size - sum(head)) for head in heads if sum(head) <= size]
        lower, upper = np.array([interval(sample) for sample in samples]).T
        counts = np.array(samples)
        logs = gammaln(size + 1) - gammaln(counts + 1).sum(axis=1)
        for column, chance in zip(counts.T, chances.T, strict=True):
            logs = logs + xlogy(column, chance[:, None])
        weights = np.exp(logs)
        for missed in (lower > truths[:, None] + _ROUNDING, upper < truths[:, None] - _ROUNDING):
            worst = max(worst, float((weights * missed).sum(axis=1).max()))
    return CoverageCheck(scenario=f"{scenario}, n from {sizes[0]} to {sizes[-1]}", error=worst)


def _chances(n_values: int) -> Floats:
    """Return distributions over two or three values, the rare events included."""
    rare = np.array([0, 1e-4, 1e-3, 0.003, 0.01, 0.02])
    shares = np.union1d(np.linspace(0, 1, 2001 if n_values == 2 else 31), [*rare, *(1 - rare)])
    if n_values == 2:
        return np.stack([shares, 1 - shares], axis=1)
    return np.array([(a, (1 - a) * b, (1 - a) * (1 - b)) for a, b in product(shares, shares)])


def simulated(
    scenario: str, truth: float, trials: int, draw: Callable[[np.random.Generator], Bounds]
) -> CoverageCheck:
    """`draw` makes one random sample and returns its interval."""
    random = np.random.default_rng(zlib.crc32(scenario.encode()))
    lower, upper = np.array([draw(random) for _ in range(trials)]).T
    misses = max((lower > truth + _ROUNDING).sum(), (upper < truth - _ROUNDING).sum())
    return CoverageCheck(scenario=scenario, error=int(misses) / trials, trials=trials)
