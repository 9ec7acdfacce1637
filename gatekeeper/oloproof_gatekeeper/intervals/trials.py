"""pass^k and pass@k of each case: the chance that all, or any, of k of its trials passed."""

from math import comb

import numpy as np

from oloproof_gatekeeper.intervals.method import Flags, Floats, Integers
from oloproof_gatekeeper.observations import MetricKind, MetricSpec


def case_bounds(spec: MetricSpec, values: Floats, excluded: Flags) -> tuple[Floats, Floats]:
    """Return each case's value if all its missing trials failed, and if they all passed.

    `values` has a row for each case. Where exclusions leave a case fewer than k trials, the
    shortfall is missing too.
    """
    k = spec.k or 1
    passes, failures = (values == 1).sum(axis=1), (values == 0).sum(axis=1)
    n_trials = np.maximum(k, (~excluded).sum(axis=1))
    if spec.kind == MetricKind.PASS_ALL_K:
        return _all_among(passes, n_trials, k), _all_among(n_trials - failures, n_trials, k)
    return 1 - _all_among(n_trials - passes, n_trials, k), 1 - _all_among(failures, n_trials, k)


def _all_among(counts: Integers, n_trials: Integers, k: int) -> Floats:
    """Return C(count, k) / C(n, k), in exact integers, since both outgrow a float."""
    pairs = list(zip(counts.tolist(), n_trials.tolist(), strict=True))
    shares = {(count, n): comb(count, k) / comb(n, k) for count, n in set(pairs)}
    return np.array([shares[pair] for pair in pairs], dtype=float)
