"""pass^k and pass@k."""

from itertools import combinations, product
from statistics import fmean

import pytest

from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.intervals.cases import read_cases
from oloproof_gatekeeper.intervals.judge_misses import least_share
from oloproof_gatekeeper.policy import RegressionsRule
from support.gatekeeper import (
    at_least,
    at_most,
    comparing,
    decide,
    difference_of,
    ends,
    failures_within,
    metric_of,
    observe,
    validated,
)

JOINS = {"pass_all_k": all, "pass_at_k": any}
both_kinds = pytest.mark.parametrize("kind", JOINS)
OPEN = "INSUFFICIENT_EVIDENCE"


def trials(calls, kind, k=2, replicates=4, **options):
    return observe(calls, kind, k=k, replicates=replicates, **options)


@both_kinds
@pytest.mark.parametrize("k", [1, 2, 3, 4])
def test_a_case_spans_every_way_that_its_missing_trials_could_have_gone(kind, k):
    patterns = list(product([1, 0, None], repeat=4))
    run = trials([call for pattern in patterns for call in pattern], kind, k)
    cases = read_cases(run, run.metrics[0])
    for position, pattern in enumerate(patterns):
        fillings = product(*([0, 1] if call is None else [call] for call in pattern))
        possible = [fmean(map(JOINS[kind], combinations(one, k))) for one in fillings]
        found = cases.lowest[position], cases.highest[position]
        assert found == pytest.approx((min(possible), max(possible)))
        assert cases.observed[position] == (len(set(possible)) == 1)


def test_the_trials_that_are_left_earn_no_pass_and_the_lost_ones_no_failure():
    run = trials([1, 1, None, None] * 200 + [1] * 4, "pass_all_k")
    assert metric_of(run).n_observed == 1
    states = [decide(run, at_least(floor)).state for floor in (0.1, 0.2, 0.99)]
    assert states == ["PASS", OPEN, OPEN]


def test_exclusions_that_leave_fewer_than_k_trials_are_bounded():
    exclusions = dict.fromkeys([2, 3, 5, 6, 7, 8, 9, 10, 11], "why")
    run = trials([1, 1, None, None, 1, *[None] * 7], "pass_all_k", exclusions=exclusions)
    result = metric_of(run)
    assert (result.n_eligible, result.n_observed, result.estimate) == (2, 1, 1)


@both_kinds
def test_errors_that_count_as_failures_never_pass_a_ceiling(kind):
    errors = {"on_execution_error": "fail", "errored_calls": list(range(400))}
    run = trials([None] * 400, kind, **errors)
    assert [decide(run, rule).state for rule in (at_least(0.5), at_most(0.5))] == ["FAIL", OPEN]


def test_many_trials_do_not_overflow():
    run = trials([1] * 1999 + [0], "pass_all_k", k=1000, replicates=2000)
    assert metric_of(run).estimate == 0.5


@both_kinds
def test_runs_with_different_replicates_compare(kind):
    ours, theirs = trials([1, 1, 0, 0] * 60, kind), trials([1, 0] * 60, kind, replicates=2)
    expected = 1 / 6 if kind == "pass_all_k" else -1 / 6
    assert difference_of(ours, theirs).estimate == pytest.approx(expected)


@both_kinds
def test_clusters_count_once(kind):
    run = trials([1] * 400, kind, clusters=[n // 10 for n in range(100)])
    assert decide(run, at_least(0.5)).state == "MANUAL_REVIEW"
    alone = ends(metric_of(trials([1] * 40, kind)))
    assert ends(metric_of(run, max_cluster_size=10)) == pytest.approx(alone, abs=1e-3)


@pytest.mark.parametrize(("kind", "powers"), [("pass_all_k", (1, 2)), ("pass_at_k", (2, 1))])
def test_a_judges_misses_compound_over_the_trials(kind, powers):
    calls = [1, 1, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0] * 100
    caught, passed = least_share(190, 200, 0.025), least_share(196, 200, 0.025)
    lower, upper = ends(metric_of(trials(calls, kind)))
    judged = metric_of(trials(calls, kind, **validated((196, 200), (190, 200))))
    widened = 1 - (1 - lower) / caught ** powers[0], upper / passed ** powers[1]
    assert ends(judged) == pytest.approx(widened)


def test_a_judge_that_misses_a_fifth_does_not_lift_a_hopeless_system():
    # Every trial is bad, and the judge passes each with a chance of one in five.
    calls = [int(draw == 0) for draws in product(range(5), repeat=4) for draw in draws]
    run = trials(calls, "pass_at_k", k=4, **validated((500, 500), (400, 500)))
    assert metric_of(run).estimate == pytest.approx(1 - 0.8**4)
    assert ends(metric_of(run))[0] == 0


@both_kinds
@pytest.mark.parametrize("rule", [at_least(0.5), comparing("non_inferiority", 0.2)])
def test_an_unvalidated_judge_decides_nothing(kind, rule):
    run = trials([1] * 400, kind, trust="UNVALIDATED")
    assert "evaluator_not_validated" in decide(run, rule, baseline=run).reasons


@pytest.mark.parametrize(
    ("k", "rule", "message"),
    [
        (5, at_least(0.5), "more than the run's replicates of 4"),
        (None, at_least(0.5), "needs k"),
        (2, failures_within(0), "gives each case a chance"),
        (2, RegressionsRule(id="r", metric="m"), "gives each case a chance"),
    ],
)
def test_what_cannot_be_decided_is_refused(k, rule, message):
    with pytest.raises(UnanswerableError, match=message):
        decide(trials([1] * 8, "pass_at_k", k), rule)
