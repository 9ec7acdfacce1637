"""Rules, verdicts and looks exactly at their limits."""

import hashlib
import math

import pytest

from oloproof_gatekeeper.early_stopping import comparison_alpha, plan_looks, shuffled_order
from oloproof_gatekeeper.observations import Look
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.rules.thresholds import read_interval
from oloproof_gatekeeper.rules.verdict import reach_verdict
from support.gatekeeper import (
    at_least,
    at_look,
    at_most,
    codes,
    comparing,
    decide,
    failures_within,
    observe,
    tally,
    verdict_on,
)

PASS, FAIL, OPEN, REVIEW = "PASS", "FAIL", "INSUFFICIENT_EVIDENCE", "MANUAL_REVIEW"
GOOD = observe(tally(8, 2))


@pytest.mark.parametrize(
    ("rule", "bounds", "state"),
    [
        (at_least(0.5), (0.5, 0.75), PASS),
        (at_least(0.5), (0.25, 0.5), OPEN),
        (at_least(0.5), (0.5, math.inf), PASS),
        (at_most(0.5), (0.25, 0.5), PASS),
        (at_most(0.5), (0.5, 0.75), OPEN),
        (at_most(0.5), (-math.inf, 0.5), PASS),
        (comparing("superiority"), (0, 0.5), OPEN),
        (comparing("superiority"), (-0.5, 0), OPEN),
        (comparing("superiority"), (1e-9, 0.5), PASS),
        (comparing("superiority", direction="max"), (-0.5, 0), OPEN),
        (comparing("non_inferiority", 0.25), (-0.25, 0), OPEN),
        (comparing("non_inferiority", 0.25), (-0.5, -0.25), OPEN),
        (comparing("equivalence", 0.25), (-0.25, 0.25), PASS),
        (comparing("equivalence", 0.25), (-0.5, 0), OPEN),
        (comparing("equivalence", 0.25), (0.25, 0.5), OPEN),
    ],
)
def test_an_interval_that_touches_the_limit(rule, bounds, state):
    assert read_interval(rule, bounds).state == state


def test_a_decision_that_neither_blocks_nor_warns_allows():
    rules = at_least(0.1), at_least(0.8, "close")
    verdict = verdict_on(GOOD, *rules, block_on=[FAIL], warn_on=[OPEN], advise=False)
    assert [one.release_action for one in verdict.decisions] == ["ALLOW", "WARN"]
    verdict = verdict_on(GOOD, rules[0])
    assert (verdict.release_action, verdict.reasons) == ("ALLOW", [])


@pytest.mark.parametrize(
    ("rules", "settled"),
    [
        ([at_least(0.1)], True),
        ([at_least(0.8)], False),
        ([at_least(0.8), at_least(0.999, "hopeless")], True),
        ([at_least(0.1), comparing("superiority")], True),
    ],
)
def test_what_settles_a_run(rules, settled):
    assert verdict_on(GOOD, *rules, advise=False).settled is settled


def test_no_decision_settles_nothing():
    assert reach_verdict([], ReleasePolicy(rules=[at_least(0)]), [GOOD], []).settled is False


@pytest.mark.parametrize(("index", "settled"), [(0, False), (1, True)])
def test_an_ordered_suite_is_settled_only_at_its_last_look(index, settled):
    run = at_look(tally(0, 26), index, time_ordered=True)
    assert verdict_on(run, failures_within(0)).settled is settled


def test_the_looks_of_a_suite_whose_batches_are_a_power():
    assert plan_looks(128, 1) == [1, 2, 4, 8, 16, 32, 64, 128]
    assert plan_looks(2187, 1) == [3**n for n in range(8)]


def test_the_order_is_that_of_the_digests():
    keys = list("abcdefgh")
    expected = sorted(keys, key=lambda key: hashlib.sha256(f"7:{key}".encode()).digest())
    assert [keys[position] for position in shuffled_order(keys, 7)] == expected


def stopped(sample, planned=(1, 2, 3)):
    look = Look(planned=list(planned), index=planned.index(len(sample)), sample=sample)
    return observe(tally(3), look=look)


@pytest.mark.parametrize(
    ("candidate", "baseline", "share"),
    [
        (stopped([0]), stopped([0, 1, 2]), 0.2),
        (stopped([0, 1, 2]), stopped([0]), 0.2),
        (stopped([0, 1, 2]), stopped([2, 1, 0]), 0.6),
        (stopped([0]), stopped([2, 1, 0]), 0.2 * 0.6 / 2),
        (stopped([0]), stopped([0], planned=(1, 3)), 0.2 * 0.4),
        (stopped([0]), observe(tally(3)), 0.2),
        (observe(tally(3)), stopped([0]), 0.2),
    ],
)
def test_the_share_of_error_that_two_stopped_runs_may_spend(candidate, baseline, share):
    assert comparison_alpha(0.025, candidate, baseline) == pytest.approx(0.025 * share)


def test_one_lost_case_is_counted():
    decision = decide(observe(tally(9, 0, 1)), at_least(0, max_missing_fraction=0))
    assert codes(decision) == (OPEN, "missingness_exceeds_policy")


def test_lost_cases_are_a_share_of_those_that_early_stopping_started():
    look = Look(planned=[4, 8], index=0, sample=[0, 1, 2, 3])
    run = observe(tally(3, 0, 5), look=look)
    found = [decide(run, at_least(0, max_missing_fraction=most)).reasons for most in (0.24, 0.25)]
    assert found == [["missingness_exceeds_policy"], ["missing_could_change_outcome"]]


def test_a_whole_ranking_needs_no_leave_to_drop_cases():
    assert decide(observe([0, 1], "roc_auc", truths=[False, True]), at_least(0)).state == PASS


@pytest.mark.parametrize(("least", "state"), [(10, PASS), (11, OPEN)])
def test_exactly_enough_support_and_clusters(least, state):
    rule = comparing("non_inferiority", 0.9, min_support=least)
    assert decide(GOOD, rule, baseline=GOOD).state == state
    options = {"allow_approximate_methods": True, "min_clusters": least}
    assert (
        decide(observe(tally(10), clusters=[*range(10)]), at_least(0.1), **options).state == state
    )


def test_a_baseline_that_only_errored_is_no_baseline():
    def against(values, errored, **options):
        options |= {"on_execution_error": "fail"}
        ours = observe([1] * len(values), **options)
        theirs = observe(values, errored_calls=errored, **options)
        return decide(ours, comparing("non_inferiority", 0.99), baseline=theirs, advise=False)

    assert codes(against([None] * 8, [*range(8)])) == (OPEN, "no_observations")
    assert codes(against([None] * 8, [*range(7)])) == (OPEN, "no_observations")
    assert against([None] * 7 + [0], [*range(7)]).reasons == ["errors_could_change_outcome"]
    assert against([0] * 8, []).state == PASS
    assert against([None, 1] * 8, [*range(0, 16, 2)], replicates=2).state == PASS


def test_a_comparison_with_no_baseline_still_asks_for_its_review():
    decision = decide(GOOD, comparing("superiority", requires_manual_review=True))
    assert (*codes(decision), decision.release_action) == (
        REVIEW,
        "policy_requires_review",
        "BLOCK",
    )
