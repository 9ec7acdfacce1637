"""The limits of a first policy, checked by giving the gate a fresh run of the same system."""

import numpy as np
import pytest
from scipy.stats import binom

from oloproof_gatekeeper.metrics.single_run import measure
from oloproof_gatekeeper.planning.limits import failure_limit, threshold
from oloproof_gatekeeper.policy import PolicyOptions
from support.gatekeeper import observe, tally


def evidence(run):
    return next(measure(run, run.metrics[0], PolicyOptions()))


@pytest.mark.parametrize("n_cases", [10, 60])
def test_a_system_whose_every_case_is_flaky_passes_again(n_cases):
    counts = np.arange(n_cases + 1)
    runs = [evidence(observe(tally(passes, n_cases - passes))) for passes in counts]
    lower = np.array([one.result.interval.lower for one in runs])
    floors = np.array([threshold(one, "min") or 0 for one in runs])
    limits = np.array([failure_limit(one) or n_cases for one in runs])
    for blocked in (lower < floors[:, None], n_cases - counts > limits[:, None]):
        chances = (binom.pmf(counts, n_cases, rate) for rate in np.linspace(0.05, 0.995, 60))
        assert 0.001 < max(chance @ blocked @ chance for chance in chances) < 0.03


def test_no_limit_is_given_that_any_result_would_meet():
    assert threshold(evidence(observe(tally(60))), "min") == 0.76
    assert threshold(evidence(observe(tally(2))), "min") is None
    assert threshold(evidence(observe([9] * 3, "mean", range=(0, 10))), "max") is None
    assert threshold(evidence(observe([9] * 99, "mean")), "min") is None
    assert failure_limit(evidence(observe(tally(1, 5)))) is None
    ranked = observe([0, 1] * 10, "roc_auc", truths=[False, True] * 10)
    assert threshold(evidence(ranked), "min") is None


def test_a_quantile_gets_room_only_if_it_has_an_upper_bound():
    def ceiling(values, source="latency_ms"):
        return threshold(evidence(observe(values, "quantile", quantile=0.95, source=source)), "max")

    assert [ceiling([210] * 72), ceiling([0.02] * 72), ceiling([210] * 71)] == [730, 110, None]
    assert [ceiling([210] * 72, "output_tokens"), ceiling([0] * 72, "agent_steps")] == [320, 0]
    assert ceiling([None, *[210] * 120]) is None
