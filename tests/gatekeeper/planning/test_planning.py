"""Plans and advice are checked by giving the gate the very results that they name."""

import pytest

from oloproof_gatekeeper.early_stopping import plan_looks
from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.planning.outlook import outlook
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.sample_size import fewest
from support.gatekeeper import (
    at_least,
    at_look,
    at_most,
    comparing,
    decide,
    failures_within,
    observe,
    tally,
)

OPEN = "INSUFFICIENT_EVIDENCE"
RATE = observe([]).metrics


def foresee(rule, n_cases, metrics=RATE, policy=None, **suite):
    return outlook(ReleasePolicy(rules=[rule], **policy or {}), metrics, n_cases, **suite).rules[0]


@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize(("rule", "worse"), [(at_least(0.85), -1), (at_most(0.3), 1)])
def test_the_results_named_are_the_very_edges(rule, worse, early):
    plan = foresee(rule, 200, policy={"early_stopping": early})

    def state(rate, step):
        passes = round(rate * 200) + step
        values = tally(passes, 200 - passes)
        run = at_look(values, len(plan_looks(200, 25)) - 1) if early else observe(values)
        return decide(run, rule, advise=False).state

    assert [state(plan.passes_at, 0), state(plan.passes_at, worse)] == ["PASS", OPEN]
    assert [state(plan.fails_at, 0), state(plan.fails_at, -worse)] == ["FAIL", OPEN]


@pytest.mark.parametrize(
    ("rule", "ours", "theirs", "spec"),
    [
        (at_least(0.85), 1, 1, {}),
        (at_most(1), 0, 0, {"kind": "mean", "range": (0, 5)}),
        (at_most(9), 1, 1, {"kind": "quantile", "quantile": 0.95}),
        (at_least(0), 1, 1, {"kind": "quantile", "quantile": 0.1}),
        (comparing("superiority"), 1, 0, {}),
        (comparing("superiority", direction="max"), 0, 1, {}),
        (comparing("non_inferiority", 0.05), 1, 1, {}),
        (comparing("equivalence", 0.5), 2, 2, {"kind": "mean", "range": (1, 5)}),
        (comparing("equivalence", 1), 2, 2, {"kind": "quantile", "quantile": 0.9}),
    ],
)
def test_the_fewest_cases_pass_and_one_fewer_does_not(rule, ours, theirs, spec):
    metrics = observe([], **spec).metrics
    n = foresee(rule, 0, metrics).fewest_cases
    for size, passes in ((n, True), (n - 1, False)):
        run, baseline = (observe([value] * size, **spec) for value in (ours, theirs))
        assert (decide(run, rule, baseline=baseline, advise=False).state == "PASS") == passes
        assert foresee(rule, size, metrics).can_pass == passes


@pytest.mark.parametrize(
    ("rule", "n_cases", "line"),
    [
        (
            at_least(0.85),
            20,
            "Cannot pass with 20 cases, even with 20 of 20 passing; that takes 23 cases.",
        ),
        (
            at_least(1),
            9,
            "Cannot pass with 9 cases, even with 9 of 9 passing; nor with 10,000,000.",
        ),
        (failures_within(1), 9, "Passes with at most 1 case failed or missing."),
        (
            comparing("non_inferiority", 0.05),
            200,
            "Passes with 3 cases regressed and none improved, or better; "
            "fails with 19 cases regressed and none improved, or worse.",
        ),
    ],
)
def test_the_outlook_in_words(rule, n_cases, line):
    assert foresee(rule, n_cases).line == line


def test_the_outlook_for_auc_assumes_equal_classes():
    n = foresee(at_least(0.9), 10, observe([], "roc_auc").metrics).fewest_cases
    for half, state in (((n + 1) // 2, "PASS"), ((n - 1) // 2, OPEN)):
        run = observe([0, 1] * half, "roc_auc", truths=[False, True] * half)
        assert decide(run, at_least(0.9)).state == state


def test_the_outlook_counts_clusters_and_slices():
    groups = {"cluster_sizes": [5] * 10}
    assert foresee(at_least(0.85), 50, **groups).reasons == ["approximate_method_not_permitted"]
    assert foresee(at_least(0.85), 50, policy={"max_cluster_size": 5}, **groups).fewest_cases == 115
    allowed = {"allow_approximate_methods": True}
    assert foresee(at_least(0.5), 50, policy=allowed, **groups).fewest_cases == 100
    rule = comparing("superiority", scope="slice/x=y", min_support=40)
    family = {"families": [{"id": "f", "rules": [rule.id]}]}
    plan = foresee(rule, 500, policy=family, slice_sizes={rule.scope: 39})
    assert (plan.can_pass, plan.fewest_cases) == (False, 40)


def test_the_outlook_names_what_no_result_can_lift():
    plan = foresee(at_least(0), 50, observe([], "mean").metrics)
    assert (plan.can_pass, plan.reasons) == (False, ["unsupported_method"])
    assert "score_range" in plan.line
    with pytest.raises(UnanswerableError, match="unknown metric"):
        foresee(at_least(0), 50, [])


@pytest.mark.parametrize(
    ("unit", "baseline", "rule", "spec", "state"),
    [
        (tally(9, 1), tally(10), at_least(0.85), {}, "PASS"),
        (tally(8, 2), tally(10), at_least(0.85), {}, "FAIL"),
        ([0.2, 0.5, 0.9], [1] * 3, at_least(0.5), {"kind": "mean", "range": (0, 1)}, "PASS"),
        ([1, 1, 0, 1], [0, 0, 1, 1], comparing("superiority"), {}, "PASS"),
    ],
)
def test_that_many_more_cases_decide_the_rule(unit, baseline, rule, spec, state):
    def repeated(times):
        ours, theirs = (observe(values * times, **spec) for values in (unit, baseline))
        return decide(ours, rule, baseline=theirs)

    advice = repeated(2).advice
    enough = 2 + -(-advice.more_cases // len(unit))
    assert advice.need == "more_cases" and state in advice.line
    assert (repeated(enough - 1).state, repeated(enough).state) == (OPEN, state)


def test_more_cases_allows_for_those_that_will_be_excluded():
    plain = decide(observe(tally(45, 5)), at_least(0.85)).advice
    halved = observe(tally(45, 5, 50), exclusions=dict.fromkeys(range(50, 100), "no_expected"))
    assert decide(halved, at_least(0.85)).advice.more_cases == 2 * plain.more_cases


@pytest.mark.parametrize(
    ("run", "rule", "need", "words"),
    [
        (observe(tally(85, 15)), at_least(0.85), "change", "too close"),
        (observe(tally(80, 0, 20)), at_least(0.85), "missing_cases", "the 20 cases"),
        (observe(tally(18, 2, 10)), at_least(0.85), "missing_cases", "no number of cases"),
        (observe([1, None] * 50, replicates=2), at_least(0.85), "missing_cases", "the 50 cases"),
        (
            observe(tally(80, 0, 20)),
            at_least(0.5, max_missing_fraction=0.07),
            "missing_cases",
            "13 of the 20",
        ),
        (observe(tally(5, 0, 2)), failures_within(1), "missing_cases", "the 2 cases"),
        (observe([None], exclusions={0: "no_expected"}), at_least(0), "more_cases", "no_expected"),
        (observe(tally(9), trust="UNVALIDATED"), at_least(0), "labels", "evaluators validate"),
        (observe([3, 1], "cost", range=(0, 2)), at_most(9), "policy", "cost_ceiling_usd"),
        (observe(tally(9)), comparing("superiority"), "baseline", "--baseline-ref"),
        (observe([1], "roc_auc", truths=[True]), at_least(0), "more_cases", "both classes"),
    ],
)
def test_advice_names_what_is_lacking(run, rule, need, words):
    advice = decide(run, rule).advice
    assert advice.need == need and words in advice.line


def test_the_search_is_exact_for_small_sizes_and_close_for_large():
    assert [fewest(lambda n, at=at: n >= at) for at in (1, 2, 1999)] == [1, 2, 1999]
    assert 1_234_567 <= fewest(lambda n: n >= 1_234_567) <= 1_234_567 * 1.0005
    assert fewest(lambda n: n > 10, most=10) is None


@pytest.mark.parametrize(
    ("rule", "spec", "suite", "line"),
    [
        (
            at_most(3),
            {"kind": "mean", "range": (1, 5)},
            {"n_cases": 3},
            "Cannot pass with 3 cases, even with a mean of 1; that takes 6 cases.",
        ),
        (
            at_least(3),
            {"kind": "mean", "range": (1, 5)},
            {"n_cases": 100},
            "Passes with a mean of 3.44 at the widest spread, or better; "
            "fails with a mean of 2.56 at the widest spread, or worse.",
        ),
        # Of 100 values, the 40th and the 61st bound the median.
        *(
            (
                rule(9),
                {"kind": "quantile", "quantile": 0.5},
                {"n_cases": 100},
                f"Passes with 39 cases {side} 9, or better; "
                f"fails with 61 cases {side} 9, or worse.",
            )
            for rule, side in ((at_least, "below"), (at_most, "above"))
        ),
        (
            at_least(0.5),
            {},
            {"n_cases": 200, "cluster_sizes": [2] * 100, "policy": {"max_cluster_size": 2}},
            "Passes with 61 of 100 whole clusters passing, or better; "
            "fails with 39 of 100 whole clusters passing, or worse.",
        ),
        (
            at_least(0.5),
            {},
            {"n_cases": 10, "cluster_sizes": [2] * 5, "policy": {"max_cluster_size": 2}},
            "Cannot pass with 5 clusters, even with 5 of 5 whole clusters passing; "
            "that takes 6 clusters.",
        ),
        (
            comparing("superiority", min_support=40),
            {},
            {"n_cases": 39},
            "Cannot pass with 39 cases; that takes 40 cases.",
        ),
        (
            comparing("superiority", judge_bias_bar=0.2),
            {"kind": "quantile", "quantile": 0.5},
            {"n_cases": 100},
            "Passes with the two runs far apart. "
            "Its judge_bias_bar also needs a labelled sample of each run.",
        ),
        (
            at_least(0, requires_manual_review=True),
            {},
            {"n_cases": 9},
            "A person must review this: the rule sets requires_manual_review.",
        ),
    ],
)
def test_the_outlook_of_other_metrics_in_words(rule, spec, suite, line):
    assert foresee(rule, metrics=observe([], **spec).metrics, **suite).line == line


@pytest.mark.parametrize(("direction", "sign"), [("min", 1), ("max", -1)])
def test_the_differences_named_are_the_very_edges(direction, sign):
    rule, spec = comparing("superiority", direction=direction), {"kind": "mean", "range": (1, 5)}
    plan = foresee(rule, 50, observe([], **spec).metrics)

    def state(difference):
        moved = round(abs(difference) * 50 / 4)
        high, low = observe([5] * moved + [1] * (50 - moved), **spec), observe([1] * 50, **spec)
        ours, theirs = (high, low) if difference > 0 else (low, high)
        return decide(ours, rule, baseline=theirs, advise=False).state

    step = sign * 4 / 50
    assert [state(plan.passes_at), state(plan.passes_at - step)] == ["PASS", OPEN]
    assert [state(plan.fails_at), state(plan.fails_at + step)] == ["FAIL", OPEN]


@pytest.mark.parametrize(
    ("rule", "ours", "theirs"),
    [
        (comparing("superiority"), [0, 1], [1, 0]),
        (comparing("superiority", direction="max"), [1, 0], [0, 1]),
        (comparing("non_inferiority", 0.3), [0, 1], [0, 1]),
    ],
)
def test_the_fewest_cases_of_an_auc_comparison_pass(rule, ours, theirs):
    n = foresee(rule, 0, observe([], "roc_auc").metrics).fewest_cases
    for half, state in (((n + 1) // 2, "PASS"), ((n - 1) // 2, OPEN)):
        run, baseline = (
            observe(scores * half, "roc_auc", truths=[False, True] * half)
            for scores in (ours, theirs)
        )
        assert decide(run, rule, baseline=baseline, advise=False).state == state


def test_the_outlook_knows_the_suites_design():
    unsupported = ["unsupported_dependence_structure"]
    assert foresee(at_least(0), 9, time_ordered=True).reasons == unsupported
    assert foresee(comparing("superiority"), 9, cluster_sizes=[3] * 3).reasons == unsupported
    median = observe([], "quantile", quantile=0.5).metrics
    assert foresee(at_least(0), 9, median, replicates=2).reasons == ["unsupported_method"]
    counted = [foresee(failures_within(0), n) for n in (0, 1)]
    assert [(one.can_pass, one.fewest_cases) for one in counted] == [(False, 1), (True, 1)]
    exact = {"cluster_sizes": [2] * 100, "policy": {"max_cluster_size": 2}}
    plan = foresee(at_least(0.5), 200, **exact)
    assert (plan.passes_at, plan.fails_at) == (0.61, 0.39)
    on_slice = comparing("superiority", scope="slice/x=y", min_support=1)
    family = {"families": [{"id": "f", "rules": [on_slice.id]}]}
    assert foresee(on_slice, 500, policy=family).fewest_cases == 30
