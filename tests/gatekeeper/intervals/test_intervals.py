"""Each method against a known value, or a second way of computing it."""

import math

import numpy as np
import pytest
from scipy import stats

from oloproof_gatekeeper.intervals import (
    cluster_bootstrap,
    cluster_gaffke,
    gaffke,
    hoeffding_auc,
    order_statistics,
)
from oloproof_gatekeeper.intervals.dirichlet import upper_quantile
from support.gatekeeper import difference_of, ends, metric_of, observe, tally


@pytest.mark.parametrize(("passes", "failures"), [(0, 10), (10, 0), (17, 7), (515, 804), (999, 1)])
def test_a_pass_rate_has_the_exact_binomial_interval(passes, failures):
    expected = stats.binomtest(passes, passes + failures).proportion_ci()
    assert ends(metric_of(observe(tally(passes, failures)))) == pytest.approx(expected, abs=1e-9)


def test_missing_cases_fail_in_the_lower_bound_and_pass_in_the_upper():
    result = metric_of(observe(tally(45, 5, 3)))
    assert result.estimate == 0.9
    assert ends(result) == pytest.approx((0.72407882, 0.96865319), abs=1e-8)


def test_a_bounded_mean_matches_its_known_value():
    result = metric_of(observe([0] * 2 + [0.5] * 5 + [1] * 13, "mean", range=(0, 1)))
    assert ends(result) == pytest.approx((0.57057746, 0.90487096), abs=1e-7)


def test_a_paired_difference_matches_its_known_value():
    candidate, baseline = tally(500, 19_500), tally(0, 19_500) + tally(500)
    result = difference_of(observe(candidate), observe(baseline))
    assert ends(result) == pytest.approx((-0.00315092, 0.00315092), abs=1e-8)
    assert (result.candidate_only, result.baseline_only, result.concordant) == (500, 500, 19_000)


def test_a_mean_of_the_two_ends_is_a_scaled_pass_rate():
    mean = metric_of(observe([10] * 17 + [-10] * 7 + [None], "mean", range=(-10, 10)))
    rate = metric_of(observe(tally(17, 7, 1)))
    assert ends(mean) == pytest.approx([20 * end - 10 for end in ends(rate)])


@pytest.mark.parametrize("alpha", [0.25, 0.025, 0.001])
@pytest.mark.parametrize(
    ("values", "sizes", "counts"),
    [
        ([0, 0.3, 1], [1, 1, 1], [1, 1, 1]),
        ([0, 0.001, 1], [1, 1, 1], [300, 200, 1]),
        ([0, 0.2, 0.5, 1], [5, 5, 2, 9], [12, 3, 4, 1]),
    ],
)
def test_the_integral_agrees_with_drawing_the_weights(values, sizes, counts, alpha):
    values, sizes, counts = np.array([values, sizes, counts], dtype=float)
    weights = np.random.default_rng(1).dirichlet(counts, 300_000) * sizes
    above = (weights @ values / weights.sum(axis=1)) > upper_quantile(values, sizes, counts, alpha)
    assert above.mean() == pytest.approx(alpha, abs=4 * math.sqrt(alpha / len(above)))


@pytest.mark.parametrize("alpha", [1e-3, 1e-6, 1e-9])
def test_the_integral_holds_at_tiny_error_rates(alpha):
    # Over three flat weights, the chance of exceeding t is (1 − t)² / (1 − 0.3).
    found = upper_quantile(np.array([0, 0.3, 1]), np.ones(3), np.ones(3), alpha)
    assert 1 - found == pytest.approx(math.sqrt(0.7 * alpha), rel=1e-6)


def test_many_distinct_scores_widen_the_bounds_by_a_hair():
    scores = np.sort(np.random.default_rng(2).beta(0.3, 3, 3000))
    whole = gaffke.ValueCounts(tuple(scores), (1.0,) * len(scores))
    lower, upper = gaffke.interval(whole, whole, (0, 1), 0.025)
    found = ends(metric_of(observe(scores.tolist(), "mean", range=(0, 1))))
    assert lower - 1e-6 < found[0] <= lower and upper <= found[1] < upper + 1e-6
    assert len(gaffke.count_values(scores).values) <= 512


@pytest.mark.parametrize(
    ("quantile", "missing", "estimate", "expected"),
    [(0.5, 0, 20, (14, 27)), (0.99, 0, 40, (38, None)), (0.5, 4, 20, (12, 29))],
)
def test_a_quantile_lies_between_two_of_the_values(quantile, missing, estimate, expected):
    result = metric_of(observe([*range(1, 41), *[None] * missing], "quantile", quantile=quantile))
    assert (result.estimate, ends(result)) == (estimate, expected)


def test_the_rank_of_a_quantile_survives_floating_point():
    assert metric_of(observe(list(range(1, 101)), "quantile", quantile=0.07)).estimate == 7


def test_auc_counts_ties_as_a_half_and_rests_on_the_smaller_class():
    random = np.random.default_rng(3)
    truths = np.arange(90) < 30
    scores = (random.integers(0, 6, 90) + truths).astype(float)
    result = metric_of(observe(scores.tolist(), "roc_auc", truths=truths.tolist()))
    auc = stats.mannwhitneyu(scores[truths], scores[~truths]).statistic / (30 * 60)
    assert result.estimate == pytest.approx(auc)
    assert ends(result) == pytest.approx(hoeffding_auc.interval(auc, 30, 0.025))
    assert hoeffding_auc.interval(0.8, 100, 0.025) == pytest.approx((0.678423, 0.892764), abs=1e-6)


def test_average_precision_is_shown_without_an_interval():
    result = metric_of(
        observe([4, 3, 2, 1], "average_precision", truths=[True, False, True, False])
    )
    assert (result.estimate, result.interval) == (pytest.approx((1 + 2 / 3) / 2), None)


def test_a_difference_of_quantiles_gives_each_run_half_the_error():
    ours, theirs = (
        observe(list(range(start, start + 60)), "quantile", quantile=0.5) for start in (100, 0)
    )
    (low, high), (below, above) = (
        ends(metric_of(run, confidence_level=0.975)) for run in (ours, theirs)
    )
    assert ends(difference_of(ours, theirs)) == (low - above, high - below)


def test_thirty_perfect_clusters_are_worth_thirty_cases():
    result = metric_of(observe(tally(150), clusters=[*range(30)] * 5), max_cluster_size=5)
    assert ends(result) == pytest.approx((0.884297, 1), abs=1e-6)
    assert (result.n_clusters, result.approximate) == (30, False)


def test_the_cluster_bootstrap_depends_on_the_data_alone():
    clusters = [n // 5 for n in range(200)]
    first = metric_of(observe(tally(170, 30), clusters=clusters))
    assert first == metric_of(observe(tally(170, 30)[::-1], clusters=clusters))
    # Whole clusters pass or fail, so the simulated ratio is a Beta variable.
    expected = stats.beta.ppf(0.025, 34, 6.5), stats.beta.ppf(0.975, 34.5, 6)
    assert first.approximate and ends(first) == pytest.approx(expected, abs=0.005)


def test_the_cluster_bootstrap_agrees_with_a_weight_for_each_cluster():
    kinds = np.array([[1, 0, 1], [4, 1, 6], [20, 10, 30]], dtype=float)
    passes, failures, sizes = np.repeat(kinds, [18, 2, 1], axis=0).T
    random = np.random.default_rng(3)
    weights = random.exponential(size=(200_000, 21))
    cases = weights @ sizes + random.standard_gamma(0.5, 200_000) * sizes.mean()
    lower, upper = (np.quantile(weights @ part / cases, 0.025) for part in (passes, failures))
    found = cluster_bootstrap.simulate(
        cluster_gaffke.count_clusters(passes, failures, sizes), 0.025
    )
    assert found.bounds == pytest.approx((lower, 1 - upper), abs=0.003)


def test_the_band_of_a_simulated_bound_spans_its_binomial_ranks():
    # Rank 500 of 20,000, give or take 2.576 standard deviations of 22.08.
    ranks = np.arange(1.0, 20_001)
    assert cluster_bootstrap._low_quantile(ranks, 0.025) == [443, 500, 557]
    assert cluster_bootstrap._low_quantile(ranks, 1e-6) == [0, 0, 1]


@pytest.mark.parametrize("quantile", [0.07, 0.5, 0.9])
@pytest.mark.parametrize(("n_seen", "n_missing"), [(2, 0), (6, 0), (9, 1), (100, 0), (100, 7)])
def test_a_quantile_lies_between_the_ranks_that_the_binomial_gives(quantile, n_seen, n_missing):
    seen, size = [*range(1, n_seen + 1)], n_seen + n_missing
    result = metric_of(observe(seen + [None] * n_missing, "quantile", quantile=quantile))
    chance_of_at_most = stats.binom.cdf(range(size), size, quantile)
    low_rank = int((chance_of_at_most <= 0.025).sum())
    high_rank = int((chance_of_at_most < 0.975).sum()) + 1
    # Indexed by rank, with the missing cases at the end that widens the interval.
    lowest, highest = [None] * (n_missing + 1) + seen, [None, *seen] + [None] * (n_missing + 1)
    assert ends(result) == (lowest[low_rank], highest[high_rank])
    assert result.estimate == -(-round(quantile * 100) * n_seen // 100)


def test_a_projected_quantile_is_that_of_the_repeated_sample():
    values = np.arange(20.0)
    projected = order_statistics.interval(values, 2, 0.4, 0.025, 5)
    assert projected == order_statistics.interval(np.repeat(values, 5), 10, 0.4, 0.025)
