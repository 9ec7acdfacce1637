"""Means and differences on a clustered suite, given max_cluster_size."""

import numpy as np
import pytest

from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.planning.outlook import outlook
from oloproof_gatekeeper.policy import ReleasePolicy
from support.gatekeeper import (
    at_least,
    at_most,
    codes,
    comparing,
    decide,
    difference_of,
    ends,
    metric_of,
    observe,
    tally,
    validated,
    verdict_on,
)

OPEN = "INSUFFICIENT_EVIDENCE"
SIZES = [1, 4, 2, 3, 4, 1, 1, 2, 4, 3, 2, 2]
UNEVEN = np.repeat(range(len(SIZES)), SIZES).tolist()


def in_groups(n_cases, size, shift=0):
    return [(n + shift) // size for n in range(n_cases)]


def by_simulation(values, limits, largest):
    random, found = np.random.default_rng(1), []
    for end, level in zip(limits, (0.025, 0.975), strict=True):
        sums = np.bincount(UNEVEN, np.nan_to_num(np.array(values, dtype=float), nan=end))
        weights = random.dirichlet(np.ones(len(SIZES) + 1), 100_000)
        means = weights @ [*sums, largest * end] / (weights @ [*SIZES, largest])
        found.append(np.quantile(means, level))
    return pytest.approx(found, abs=0.004 * (limits[1] - limits[0]))


def test_a_mean_matches_a_plain_dirichlet_simulation():
    scores = [None, *np.random.default_rng(2).uniform(2, 5, len(UNEVEN) - 1)]
    result = metric_of(observe(scores, "mean", range=(1, 5), clusters=UNEVEN), max_cluster_size=6)
    assert (result.method, result.approximate) == ("gaffke_clustered_mean@1", False)
    assert ends(result) == by_simulation(scores, (1, 5), 6)


def test_a_difference_matches_a_plain_dirichlet_simulation():
    ours, theirs = np.random.default_rng(3).integers(0, 2, (2, len(UNEVEN))).tolist()
    run, baseline = observe([None, *ours[1:]], clusters=UNEVEN), observe(theirs, clusters=UNEVEN)
    result = difference_of(run, baseline, max_cluster_size=4)
    assert result.method == "gaffke_clustered_difference@1"
    assert ends(result) == by_simulation([None, *np.subtract(ours, theirs)[1:]], (-1, 1), 4)


def test_copies_of_a_case_in_its_cluster_add_no_evidence():
    scores = [0.1, 0.7, 0.9, 1.0, None] * 6
    alone = observe(scores, "mean", range=(0, 1))
    copied = observe(scores * 5, "mean", range=(0, 1), clusters=[*range(30)] * 5)
    assert ends(metric_of(copied, max_cluster_size=5)) == pytest.approx(ends(metric_of(alone)))
    calls = observe(tally(300), replicates=2, clusters=in_groups(150, 5))
    assert ends(metric_of(calls, max_cluster_size=5)) == pytest.approx((0.884297, 1), abs=1e-6)


def test_a_cost_is_bounded_above_only_while_its_ceiling_holds():
    def state(cost):
        run = observe([cost, *[0.1] * 59], "cost", range=(0, 1), clusters=in_groups(60, 2))
        return decide(run, at_most(0.5), max_cluster_size=2, advise=False).state

    assert [state(0.1), state(1.5), state(None)] == ["PASS", OPEN, "PASS"]


def test_without_the_limit_the_advice_names_it():
    run = observe(tally(40), "mean", range=(0, 1), clusters=in_groups(40, 2))
    for rule in (at_least(0.1), comparing("non_inferiority", 0.9)):
        decision = decide(run, rule, baseline=run, allow_approximate_methods=True)
        assert codes(decision) == ("MANUAL_REVIEW", "unsupported_dependence_structure")
        assert "max_cluster_size" in decision.advice.line
    barred = comparing("superiority", judge_bias_bar=0.1)
    advice = decide(run, barred, baseline=run, max_cluster_size=2).advice
    assert "remove judge_bias_bar" in advice.line
    median = observe(tally(40), "quantile", quantile=0.5, clusters=in_groups(40, 2))
    assert decide(median, at_most(2), max_cluster_size=2).state == "MANUAL_REVIEW"


def test_cases_count_as_related_if_either_run_groups_them():
    def interval(ours, theirs):
        run, baseline = observe(tally(24), clusters=ours), observe(tally(12, 12), clusters=theirs)
        return ends(difference_of(run, baseline, max_cluster_size=4))

    fours, pairs = in_groups(24, 4), in_groups(24, 2)
    crossed = [n // 4 * 2 + n % 2 for n in range(24)]
    groupings = [(None, fours), (fours, None), (pairs, fours), (pairs, crossed)]
    assert {interval(*one) for one in groupings} == {interval(fours, fours)}
    assert interval(pairs, pairs) != interval(fours, fours)


def test_groupings_that_join_beyond_the_limit_decide_no_comparison():
    run, baseline = (observe(tally(24), clusters=in_groups(24, 2, shift)) for shift in (0, 1))
    with pytest.raises(UnanswerableError, match="cluster of 24 cases, but max_cluster_size is 2"):
        difference_of(run, baseline, max_cluster_size=2)
    assert decide(run, at_least(0.5), baseline=baseline, max_cluster_size=2).state == "PASS"


def test_a_case_of_one_run_alone_joins_no_clusters():
    keys = [f"case-{n}" for n in range(22)]
    run = observe(tally(21), clusters=in_groups(21, 2), case_keys=keys[:21])
    baseline = observe(tally(20), clusters=in_groups(20, 2))
    same = ends(difference_of(baseline, baseline, max_cluster_size=2))
    assert ends(difference_of(run, baseline, max_cluster_size=2)) == same
    assert ends(difference_of(baseline, run, max_cluster_size=2)) == same


def test_slices_and_families_count_clusters():
    def states(size):
        suite = {"clusters": in_groups(60, size), "slices": {"slice/metadata.a=b": [*range(30)]}}
        rules = [
            comparing("superiority", id="all"),
            comparing("superiority", id="part", scope="slice/metadata.a=b", min_support=1),
        ]
        verdict = verdict_on(
            observe(tally(0, 30) + tally(30), **suite),
            *rules,
            baseline=observe(tally(60), **suite),
            families=[{"id": "f", "rules": ["all", "part"]}],
            max_cluster_size=size,
            advise=False,
        )
        return [one.state for one in verdict.decisions]

    assert [states(3), states(6)] == [["FAIL", "FAIL"], [OPEN, OPEN]]


def test_a_judges_misses_widen_a_clustered_difference():
    run = observe(tally(60), clusters=in_groups(60, 2), **validated(bad=(15, 20)))
    result = difference_of(run, run, max_cluster_size=2)
    assert result.interval.lower < result.judge.judged_interval.lower * 1.5 < 0


@pytest.mark.parametrize("rule", [at_least(4.5), comparing("non_inferiority", 0.4)])
def test_the_plan_and_the_advice_name_the_suite_that_passes(rule):
    def decision(n_cases):
        run = observe([5] * n_cases, "mean", range=(1, 5), clusters=in_groups(n_cases, 2))
        return decide(run, rule, baseline=run, max_cluster_size=3)

    policy = ReleasePolicy(rules=[rule], max_cluster_size=3)
    metrics = observe([], "mean", range=(1, 5)).metrics
    plan = outlook(policy, metrics, 20, cluster_sizes=[2] * 10).rules[0]
    assert plan.line.startswith("Cannot pass with 10 clusters")
    assert decision(plan.fewest_cases).state == "PASS"
    assert decision(plan.fewest_cases - 2).state == OPEN
    assert plan.fewest_cases - 20 - decision(20).advice.more_cases in (0, 1)
