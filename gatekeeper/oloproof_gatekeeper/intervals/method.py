"""`Method`, the description of an interval method, and the types that the methods share."""

import math

import numpy as np
from numpy.typing import NDArray
from pydantic import computed_field

from oloproof_gatekeeper.base_model import Model

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
# An infinite side is unbounded.
Bounds = tuple[float, float]

INDEPENDENT_CASES = "Cases are independent draws from the traffic that the suite stands for."
INDEPENDENT_CLUSTERS = "Clusters are independent draws from the traffic that the suite stands for."

# Of a metric's range. Far above floating-point error and far below anything a rule reads.
_ROUNDING = 1e-12


class Method(Model):
    id: str
    """`name@version`."""
    purpose: str
    assumption: str
    approximate: bool = False

    @computed_field  # type: ignore[prop-decorator]
    @property
    def name(self) -> str:
        return self.id.partition("@")[0]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def version(self) -> int:
        return int(self.id.partition("@")[2])


def rounded_outward(lower: float, upper: float, limits: Bounds = (0.0, 1.0)) -> Bounds:
    """Widen by more than any rounding error, so that none can decide a rule."""
    span = limits[1] - limits[0]
    slack = _ROUNDING * span if math.isfinite(span) else 0.0
    return max(limits[0], float(lower) - slack), min(limits[1], float(upper) + slack)
