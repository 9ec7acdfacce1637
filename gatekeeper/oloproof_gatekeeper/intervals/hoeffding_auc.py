"""Hoeffding's (1963) relative-entropy bound, applied to ROC AUC as a two-sample statistic."""

import math

from scipy.special import rel_entr

from oloproof_gatekeeper.intervals.method import INDEPENDENT_CASES, Bounds, Method, rounded_outward

METHOD = Method(
    id="hoeffding_kl_auc@1",
    purpose="ROC AUC",
    assumption=f"{INDEPENDENT_CASES} Missing cases are dropped, as if they were like the rest.",
)


def interval(auc: float, smaller_class: float, alpha: float) -> Bounds:
    max_divergence = -math.log(alpha) / smaller_class
    return rounded_outward(_farthest(auc, 0.0, max_divergence), _farthest(auc, 1.0, max_divergence))


def _farthest(auc: float, outside: float, max_divergence: float) -> float:
    inside = auc
    for _ in range(44):
        middle = (inside + outside) / 2
        if rel_entr(auc, middle) + rel_entr(1 - auc, 1 - middle) <= max_divergence:
            inside = middle
        else:
            outside = middle
    return outside
