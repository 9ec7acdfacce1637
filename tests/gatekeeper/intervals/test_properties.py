"""What must hold of every interval, whatever the data."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oloproof_gatekeeper.metrics.evidence import as_bounds
from support.gatekeeper import (
    at_least,
    at_most,
    comparing,
    decide,
    difference_of,
    failures_within,
    metric_of,
    observe,
    tally,
)

few = settings(max_examples=40)
VERDICTS = st.sampled_from([1, 1, 1, 0, None])
SCORES = st.one_of(st.floats(0, 1), st.floats(0, 1), st.sampled_from([0, 0.5, 1, None]))
SHAPES = {
    "rate": (VERDICTS, {}),
    "replicates": (VERDICTS, {"replicates": 2}),
    "every_replicate": (VERDICTS, {"kind": "every_replicate", "replicates": 2}),
    "pass_at_k": (VERDICTS, {"kind": "pass_at_k", "k": 2, "replicates": 3}),
    "mean": (SCORES, {"kind": "mean", "range": (0, 1)}),
    "cost": (SCORES, {"kind": "cost", "range": (0, 1)}),
    "quantile": (SCORES, {"kind": "quantile", "quantile": 0.5}),
    "clusters": (VERDICTS, {}),
    "auc": (SCORES, {"kind": "roc_auc"}),
}
EXACT = {"max_cluster_size": 3}
every_shape = pytest.mark.parametrize("shape", SHAPES)
SLACK = 1e-7


def draw_cases(data, shape, size=None):
    """Each case is its position in the suite and one value a replicate."""
    values, options = SHAPES[shape]
    size = size or data.draw(st.integers(1, 30))
    calls = st.tuples(*[values] * options.get("replicates", 1))
    return list(enumerate(data.draw(st.lists(calls, min_size=size, max_size=size))))


def run_of(cases, shape):
    options = dict(SHAPES[shape][1], case_keys=[str(n) for n, _ in cases])
    if shape == "clusters":
        options["clusters"] = [n // 3 for n, _ in cases]
    if shape == "auc":
        options["truths"] = [n % 2 == 0 for n, _ in cases]
    return observe([value for _, calls in cases for value in calls], **options)


def bounds(result):
    return as_bounds(result.interval) if result.interval else (-math.inf, math.inf)


def contains(outer, inner):
    return outer[0] <= inner[0] + SLACK and inner[1] - SLACK <= outer[1]


def lose_one(data, cases):
    lost = data.draw(st.integers(0, len(cases) - 1))
    return [(n, (None, *calls[1:]) if n == lost else calls) for n, calls in cases]


@every_shape
@few
@given(data=st.data())
def test_an_interval_holds_its_estimate(shape, data):
    cases = draw_cases(data, shape)
    ours, theirs = run_of(cases, shape), run_of(draw_cases(data, shape, len(cases)), shape)
    for result in (metric_of(ours, **EXACT), difference_of(ours, theirs)):
        lower, upper = bounds(result)
        assert result.estimate is None or lower <= result.estimate <= upper
        assert result.n_eligible == result.n_observed + result.n_missing
        # Tied values can pin a quantile down exactly.
        assert lower < upper or shape == "quantile"


@every_shape
@few
@given(data=st.data(), threshold=st.floats(0, 1))
def test_losing_a_result_never_narrows_an_interval_or_earns_a_pass(shape, data, threshold):
    cases = draw_cases(data, shape)
    before, after = run_of(cases, shape), run_of(lose_one(data, cases), shape)
    baseline = run_of(draw_cases(data, shape, len(cases)), shape)
    rules = [at_least(threshold), at_most(threshold), comparing("non_inferiority", threshold + 0.1)]
    if before.metrics[0].kind.counts_cases:
        rules.append(failures_within(2))
    for rule in rules:
        old, new = (
            decide(run, rule, baseline=baseline, advise=False, **EXACT) for run in (before, after)
        )
        assert new.state != "PASS" or old.state == "PASS"
        assert new.state != "FAIL" or old.state == "FAIL"
        # AUC drops a missing case, and its rules refuse to read the interval instead.
        assert shape == "auc" or contains(bounds(new.evidence), bounds(old.evidence))


@every_shape
@few
@given(data=st.data())
def test_the_order_of_the_cases_changes_nothing(shape, data):
    cases = draw_cases(data, shape)
    baseline = run_of(draw_cases(data, shape, len(cases)), shape)
    ours, shuffled = run_of(cases, shape), run_of(data.draw(st.permutations(cases)), shape)
    first, second = (
        metric_of(run, **EXACT).model_dump(exclude={"flaky_cases"}) for run in (ours, shuffled)
    )
    assert first == second
    assert difference_of(ours, baseline) == difference_of(shuffled, baseline)


@every_shape
@few
@given(data=st.data())
def test_swapping_the_runs_mirrors_the_difference(shape, data):
    ours, theirs = (run_of(draw_cases(data, shape), shape) for _ in range(2))
    forward, backward = difference_of(ours, theirs), difference_of(theirs, ours)
    lower, upper = bounds(backward)
    assert bounds(forward) == pytest.approx((-upper, -lower), abs=SLACK)
    assert forward.estimate == (None if backward.estimate is None else -backward.estimate)
    assert forward.candidate_only == backward.baseline_only


@every_shape
@few
@given(data=st.data(), levels=st.lists(st.floats(0.01, 1 - 1e-9), min_size=2, max_size=2))
def test_more_confidence_never_narrows(shape, data, levels):
    ours, theirs = (run_of(draw_cases(data, shape), shape) for _ in range(2))
    for measure in (
        lambda level: metric_of(ours, confidence_level=level, **EXACT),
        lambda level: difference_of(ours, theirs, confidence_level=level),
    ):
        assert contains(bounds(measure(max(levels))), bounds(measure(min(levels))))


@every_shape
@pytest.mark.parametrize("options", [EXACT, {"allow_approximate_methods": True}])
@pytest.mark.parametrize(
    "values", [[], [1], [1] * 4, [0] * 4, [None] * 4, [math.nan] * 4, [1, math.nan]], ids=str
)
def test_degenerate_data_gives_a_reason_and_advice(shape, options, values):
    replicates = SHAPES[shape][1].get("replicates", 1)
    run = run_of([(n, (value,) * replicates) for n, value in enumerate(values)], shape)
    for rule in (at_least(0.5), comparing("equivalence", 0.1)):
        decision = decide(run, rule, baseline=run, **options)
        lower, upper = bounds(decision.evidence)
        assert decision.state in ("INSUFFICIENT_EVIDENCE", "MANUAL_REVIEW")
        assert decision.reasons and decision.advice.line and lower < upper


def test_equal_scores_do_not_give_a_point():
    lower, upper = bounds(metric_of(observe([0.7] * 1000, "mean", range=(0, 1))))
    weight = 1 - 0.025 ** (1 / 1000)
    assert (lower, upper) == pytest.approx((0.7 - 0.7 * weight, 0.7 + 0.3 * weight))


def test_a_score_of_nan_is_missing():
    assert metric_of(observe([1, 0, math.nan])) == metric_of(observe(tally(1, 1, 1)))
