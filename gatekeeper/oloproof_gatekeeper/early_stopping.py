"""Early stopping: the order of the cases, when to look, and the error each look may spend."""

import hashlib
import math
from collections.abc import Sequence

from oloproof_gatekeeper.observations import Look, Observations

_MOST_LOOKS = 8
_LAST_LOOK_SHARE = 0.6


def plan_looks(n_cases: int, batch_size: int) -> list[int]:
    """Return how many cases have run at each look. The last look is the whole suite."""
    batches = n_cases / batch_size
    # Rounded first, since 128 ** (3 / 7) must be 8 and not a hair more.
    steps = (round(batches ** (look / (_MOST_LOOKS - 1)), 9) for look in range(_MOST_LOOKS - 1))
    return sorted({n_cases, *(min(n_cases, batch_size * max(1, math.ceil(s))) for s in steps)})


def shuffled_order(case_keys: Sequence[str], seed: int) -> list[int]:
    """Return the positions in running order, which depends on the keys and the seed alone."""

    def sort_key(position: int) -> bytes:
        return hashlib.sha256(f"{seed}:{case_keys[position]}".encode()).digest()

    return sorted(range(len(case_keys)), key=sort_key)


def look_alpha(alpha: float, n_looks: int, index: int) -> float:
    """Return the part of one side's error that a look spends. The parts add up to alpha."""
    if n_looks == 1:
        return alpha
    if index == n_looks - 1:
        return alpha * _LAST_LOOK_SHARE
    return alpha * (1 - _LAST_LOOK_SHARE) / (n_looks - 1)


def has_independent_cases(run: Observations) -> bool:
    return run.clusters is None and not run.time_ordered


def sampling_look(run: Observations) -> Look | None:
    """Return the run's look, if it is a random sample.

    Part of a clustered or ordered suite is not. There, cases that never ran are bounded like any
    missing case and no look spends error.
    """
    return run.look if has_independent_cases(run) else None


def run_alpha(alpha: float, run: Observations) -> float:
    look = sampling_look(run)
    return look_alpha(alpha, len(look.planned), look.index) if look else alpha


def comparison_alpha(alpha: float, candidate: Observations, baseline: Observations) -> float:
    """Return a level that holds wherever each of the two runs stopped."""
    ours, theirs = sampling_look(candidate), sampling_look(baseline)
    either_stop = run_alpha(run_alpha(alpha, candidate), baseline)
    if ours is None or theirs is None or ours.planned != theirs.planned:
        return either_stop
    our_keys = [candidate.case_keys[position] for position in ours.sample]
    their_keys = [baseline.case_keys[position] for position in theirs.sample]
    in_one_order = all(a == b for a, b in zip(our_keys, their_keys, strict=False))
    if in_one_order or set(our_keys) == set(their_keys):
        # The shared cases are then exactly those of the earlier look.
        return look_alpha(alpha, len(ours.planned), min(ours.index, theirs.index))
    # Runs in different orders still meet at the last look, which then takes more than its
    # product's share. Halving the other pairs of looks pays for that.
    return either_stop / 2
