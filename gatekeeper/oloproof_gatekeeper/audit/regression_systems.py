"""The simulated systems and changes on which the regressions rule is measured."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from oloproof_gatekeeper.intervals.method import Floats

N_CASES = 60
# Each case's chance of passing: on the baseline, and on the candidate.
Chances = tuple[Floats, Floats]


class SimulatedChange(NamedTuple):
    system: str
    change: str
    draw: Callable[[Generator], Chances]


def _flaky(random: Generator) -> Floats:
    """The law is fitted to an agent's repeated trials on tau-bench."""
    return random.beta(0.64, 0.86, N_CASES)


def _steady(random: Generator) -> Floats:
    """54 cases always pass, and the others never do."""
    return random.permutation(np.arange(N_CASES) < 54).astype(float)


def _scaled(chances: Floats, factor: float) -> Chances:
    return chances, chances * factor


def _best_breaks(chances: Floats) -> Chances:
    return chances, np.where(np.arange(N_CASES) == chances.argmax(), 0.0, chances)


def _good_case_breaks(random: Generator) -> Chances:
    chances, chosen = _flaky(random), np.arange(N_CASES) == random.integers(N_CASES)
    return np.where(chosen, 0.9, chances), np.where(chosen, 0.0, chances)


CHANGES = (
    SimulatedChange("Flaky", "Harmless", lambda r: _scaled(_flaky(r), 1)),
    SimulatedChange("Flaky", "Its most reliable case breaks", lambda r: _best_breaks(_flaky(r))),
    SimulatedChange("Flaky", "A case that passed 90% of the time breaks", _good_case_breaks),
    SimulatedChange("Steady", "Harmless", lambda r: _scaled(_steady(r), 1)),
    SimulatedChange("Steady", "One case breaks", lambda r: _best_breaks(_steady(r))),
    SimulatedChange("Steady", "Every case falls to 70%", lambda r: _scaled(_steady(r), 0.7)),
    SimulatedChange("Steady", "Every case falls to 90%", lambda r: _scaled(_steady(r), 0.9)),
)
