"""A Bayesian bootstrap of clusters, with half a pseudo-cluster against each bound."""

import hashlib
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from oloproof_gatekeeper.intervals.cluster_gaffke import Clusters
from oloproof_gatekeeper.intervals.method import (
    INDEPENDENT_CLUSTERS,
    Bounds,
    Floats,
    Method,
    rounded_outward,
)

METHOD = Method(
    id="cluster_bootstrap@1",
    purpose="A pass rate in clusters, given allow_approximate_methods",
    assumption=(
        f"{INDEPENDENT_CLUSTERS} There are enough of them to show the rare bad ones, "
        "and those are not much larger than the rest."
    ),
    approximate=True,
)

_DRAWS = 20_000
_BAND_DEVIATES = float(ndtri(0.995))


class Simulated(NamedTuple):
    bounds: Bounds
    bands: tuple[Bounds, Bounds]
    """Where each bound of an infinite bootstrap lies, with 99% confidence."""


def simulate(clusters: Clusters, alpha: float, pseudo_weight: float = 0.5) -> Simulated:
    # Seeded by the data alone, so a rerun gives the same interval.
    digest = hashlib.sha256(np.stack(clusters).astype("<f8").tobytes()).digest()
    random = np.random.default_rng(int.from_bytes(digest))
    passes, failures, cases = np.zeros((3, _DRAWS))
    for passed, failed, size, count in zip(*clusters, strict=True):
        # The exponential weights of equal clusters add up to one gamma weight.
        weights = random.standard_gamma(count, _DRAWS)
        passes += weights * passed
        failures += weights * failed
        cases += weights * size
    mean_size = np.average(clusters.sizes, weights=clusters.counts)
    cases += random.standard_gamma(pseudo_weight, _DRAWS) * mean_size
    below, lower, above = _low_quantile(passes / cases, alpha)
    over, upper, under = (1 - share for share in _low_quantile(failures / cases, alpha))
    return Simulated(rounded_outward(lower, upper), ((below, above), (under, over)))


def _low_quantile(shares: Floats, alpha: float) -> list[float]:
    """Return the alpha quantile between the ends of its band. Below the first draw lies zero."""
    centre = alpha * _DRAWS
    reach = _BAND_DEVIATES * np.sqrt(centre * (1 - alpha))
    ranks = [max(0, int(centre - reach)), int(centre), int(centre + reach) + 1]
    return [float(share) for share in np.sort(np.append(shares, 0.0))[ranks]]
