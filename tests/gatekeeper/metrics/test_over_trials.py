"""pass^k and pass@k."""

from collections import Counter
from itertools import combinations, product
from statistics import fmean

import pytest

from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.intervals.cases import read_cases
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


def test_fewer_replicates_do_not_look_steadier():
    twice = trials([1, 0] * 100, "every_replicate", None, 2)
    once = trials([1] * 100, "every_replicate", None, 1)
    assert [difference_of(*runs).estimate for runs in ((once, twice), (twice, once))] == [0, 0]


# The true verdicts on a case's three trials, the judge's, and how many cases in ten are so.
HIDDEN_SLIPS = [("000", "000", 1), ("011", "111", 1), ("111", "111", 8)]
ONE_MISS_EACH = [("000", "100", 1), ("001", "001", 4), ("111", "111", 5)]


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize(
    ("kind", "cases"),
    [
        ("pass_all_k", HIDDEN_SLIPS),
        ("every_replicate", HIDDEN_SLIPS),
        ("pass_at_k", ONE_MISS_EACH),
    ],
)
def test_a_judges_errors_may_fall_where_they_hide_the_most(kind, cases, is_mirrored):
    if is_mirrored:
        flip = str.maketrans("01", "10")
        cases = [(true.translate(flip), seen.translate(flip), n) for true, seen, n in cases]
        kind = "pass_all_k" if kind == "pass_at_k" else "pass_at_k"
    suite = [(true, seen) for true, seen, n in cases for _ in range(200 * n)]
    outputs = Counter(pair for true, seen in suite for pair in zip(true, seen, strict=True))
    labels = [(outputs[v, v], outputs[v, "0"] + outputs[v, "1"]) for v in "10"]
    calls = [int(call) for _, seen in suite for call in seen]
    run = trials(calls, kind, 3 if kind in JOINS else None, 3, **validated(*labels))
    truth = fmean(JOINS.get(kind, all)(map(int, true)) for true, _ in suite)
    lower, upper = ends(metric_of(run))
    assert lower <= truth <= upper
    if cases is HIDDEN_SLIPS:
        assert lower == pytest.approx(truth, abs=0.05)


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
