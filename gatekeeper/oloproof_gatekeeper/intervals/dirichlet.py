"""Upper quantiles of a mean under Dirichlet weights, without simulation.

With independent weights G_j ~ Gamma(count_j), the mean Σ G_j size_j value_j / Σ G_j size_j exceeds
t exactly when Q = Σ G_j size_j (value_j − t) is positive. That chance is an inversion integral of
Q's moment generating function. Imhof (1961) takes it along the imaginary axis, where a small
chance is the difference of two halves. Here the line goes through the saddle point, so the
relative accuracy is the same at every alpha.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import betaincinv, erfc, ndtri

from oloproof_gatekeeper.intervals.method import Floats

# The trapezoid rule in x, where the height on the line is sinh(x) saddle widths.
_STEP = 0.05
_NODES = np.arange(800) * _STEP
_BLOCKS = np.split(np.stack([np.sinh(_NODES), np.cosh(_NODES) * _STEP]), 8, axis=1)
_BLOCKS[0][1, 0] /= 2
_NEGLIGIBLE = 1e-13
# Radians per unit of x. Faster oscillation integrates to nothing but would alias, so it is faded.
_FADE_CENTRE, _FADE_WIDTH = 50.0, 9.0
# In standard normal deviates. The search aims this far outside the quantile, and lands outside.
_TOLERANCE = 1e-8
# As a share of the values' span.
_RESOLUTION = 1e-14
_SECANT_STEPS = 20


def upper_quantile(values: Floats, sizes: Floats, counts: Floats, alpha: float) -> float:
    """Return the value that the weighted mean exceeds with probability alpha, rounded up."""
    least, most = float(values.min()), float(values.max())
    span = most - least
    if span == 0:
        return most
    shares = (values - least) / span
    if len(values) == 2 and sizes[0] == sizes[1]:
        low, high = counts[np.argsort(values)]
        return most - span * float(betaincinv(low, high, alpha))

    mass = counts * sizes
    mean = float(mass @ shares / mass.sum())
    spread = math.sqrt(counts @ (sizes * (shares - mean)) ** 2) / float(mass.sum())
    target = _TOLERANCE - float(ndtri(alpha))

    def excess(share: float) -> float:
        chance = _chance_positive(sizes * (shares - share), counts)
        return -float(ndtri(min(max(chance, 1e-300), 1 - 1e-16))) - target

    return min(most, least + span * root(excess, mean + target * spread, spread))


def root(excess: Callable[[float], float], guess: float, run_per_rise: float) -> float:
    """Solve an increasing function on (0, 1) by secants, bisecting when a step overshoots."""
    low, high = 0.0, 1.0
    previous: tuple[float, float] | None = None
    steps = 0
    while high - low > 2 * _RESOLUTION:
        steps += 1
        if steps > _SECANT_STEPS or not low + _RESOLUTION < guess < high - _RESOLUTION:
            guess = (low + high) / 2
        rise = excess(guess)
        if abs(rise) < _TOLERANCE / 2:
            return guess
        low, high = (guess, high) if rise < 0 else (low, guess)
        if previous and rise != previous[1]:
            run_per_rise = (guess - previous[0]) / (rise - previous[1])
        previous = guess, rise
        guess -= rise * run_per_rise
    return high


def _chance_positive(scales: Floats, counts: Floats) -> float:
    """Return P(Σ scale_j G_j > 0), for scales of both signs."""
    scales = scales / scales.max()
    saddle, width = _saddle_point(scales, counts)
    tilted = width * scales / (1 - saddle * scales)
    pole = saddle / width
    total = 0.0
    for heights, weights in _BLOCKS:
        angles = np.multiply.outer(heights, tilted)
        squares = angles * angles
        speed = np.abs((angles / (1 + squares)) @ counts)
        size = np.exp(-0.5 * (np.log1p(squares) @ counts))
        size *= 0.5 * erfc((speed - _FADE_CENTRE) / _FADE_WIDTH)
        phase = np.arctan(angles) @ counts - np.arctan(heights / pole)
        total += float((size * np.cos(phase) / np.hypot(pole, heights)) @ weights)
        if size[-1] < _NEGLIGIBLE:
            break
    return math.exp(-float(counts @ np.log1p(-saddle * scales))) * total / math.pi


def _saddle_point(scales: Floats, counts: Floats) -> tuple[float, float]:
    """Locate the least of M(s) / s on (0, 1), and its width. Any point near it will do."""
    mean, variance = float(counts @ scales), float(counts @ scales**2)
    low, high = 0.0, 1.0
    point = (math.sqrt(mean * mean + 4 * variance) - mean) / (2 * variance)
    while True:
        if not low < point < high:
            point = (low + high) / 2
        tilted = scales / (1 - point * scales)
        slope = float(counts @ tilted) - 1 / point
        width = (float(counts @ tilted**2) + point**-2) ** -0.5
        if abs(slope) * width < 0.1:
            return point, width
        low, high = (point, high) if slope < 0 else (low, point)
        point -= slope * width * width
