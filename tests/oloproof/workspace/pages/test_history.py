from types import SimpleNamespace

import pytest

from oloproof.workspace.pages.history import chart
from oloproof_gatekeeper.policy import IntervalThresholdRule, ReleasePolicy
from oloproof_gatekeeper.results import Interval, MetricResult


def measured(estimate, interval, version="a"):
    counts = {"n_total": 9, "n_eligible": 9, "n_observed": 9, "n_missing": 0}
    metric = MetricResult(
        metric="m",
        type="MEAN",
        estimate=estimate,
        interval=interval and Interval(lower=interval[0], upper=interval[1]),
        confidence_level=0.95,
        method="any",
        evaluator_versions=[version],
        **counts,
    )
    return SimpleNamespace(metrics=[metric])


def test_the_band_follows_each_interval_and_breaks_where_there_is_none():
    runs = [measured(4, (2, 6)), measured(None, None), measured(8, (6, None), "b")]
    rule = IntervalThresholdRule(id="r", metric="m", direction="min", threshold=10)
    policy = ReleasePolicy(rules=[rule])
    drawn = chart("m", [*reversed(runs), SimpleNamespace(metrics=[])], policy)
    assert drawn.ticks == {1: "2", 0.75: "4", 0.5: "6", 0.25: "8", 0: "10"}
    assert drawn.thresholds == {0: "r: at least 10"}
    assert drawn.band == (
        "M0.0000,0.5000L0.3333,0.5000L0.3333,1.0000L0.0000,1.0000Z"
        "M0.6667,0.0000L1.0000,0.0000L1.0000,0.5000L0.6667,0.5000Z"
    )
    assert drawn.line == "M0.1667,0.7500M0.8333,0.2500"
    assert [point.changed for point in drawn.points] == [False, False, True]


@pytest.mark.parametrize("values", [(0, 0), (-1.7e308, 1.7e308), (1.7e308, 1.79e308), (0, 5e-324)])
def test_any_values_stay_on_the_chart(values):
    drawn = chart("m", [measured(value, values) for value in values], None)
    assert all(0 <= point.y <= 1 for point in drawn.points)
