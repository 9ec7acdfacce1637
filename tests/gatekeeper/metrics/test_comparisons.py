import pytest

from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.metrics.pairs import case_changes
from support.gatekeeper import (
    at_least,
    codes,
    comparing,
    decide,
    difference_of,
    ends,
    observe,
    tally,
    verdict_on,
)

PASS, FAIL, OPEN = "PASS", "FAIL", "INSUFFICIENT_EVIDENCE"
BASELINE = observe(tally(100, 100))


@pytest.mark.parametrize(
    ("change", "kind", "margin", "expected"),
    [
        (6, "superiority", None, (PASS, "difference_above_zero")),
        (5, "superiority", None, (OPEN, "interval_overlaps_zero")),
        (-6, "superiority", None, (FAIL, "difference_below_zero")),
        (-3, "non_inferiority", 0.05, (PASS, "lower_bound_above_margin")),
        (-4, "non_inferiority", 0.05, (OPEN, "interval_overlaps_margin")),
        (-19, "non_inferiority", 0.05, (FAIL, "upper_bound_below_margin")),
        (3, "equivalence", 0.05, (PASS, "interval_within_margins")),
        (4, "equivalence", 0.05, (OPEN, "interval_overlaps_margins")),
        (19, "equivalence", 0.05, (FAIL, "interval_outside_margins")),
    ],
)
@pytest.mark.parametrize(("direction", "better"), [("min", 1), ("max", -1)])
def test_a_comparison_reads_alike_in_both_directions(
    change, kind, margin, expected, direction, better
):
    candidate = observe(tally(100 + better * change, 100 - better * change))
    rule = comparing(kind, margin, direction=direction)
    assert codes(decide(candidate, rule, baseline=BASELINE)) == expected


def test_suites_are_compared_on_the_cases_they_share():
    candidate = observe([1, 0, 1, None], case_keys=["new", "c", "b", "d"])
    baseline = observe([1, 0, 1, 1], case_keys=["old", "b", "c", "d"])
    result = difference_of(candidate, baseline)
    assert (result.n_total, result.n_eligible, result.n_observed, result.estimate) == (5, 3, 2, 0)
    assert [(one.status, one.reason) for one in case_changes(candidate, baseline, "m")] == [
        ("excluded", "only_in_baseline"),
        ("higher", None),
        ("lower", None),
        ("missing", "missing_in_candidate"),
        ("excluded", "only_in_candidate"),
    ]


def test_suites_that_share_nothing_decide_nothing():
    rule = comparing("non_inferiority", 0.5)
    decision = decide(observe([1], case_keys=["other"]), rule, baseline=BASELINE)
    assert codes(decision) == (OPEN, "no_observations", "interval_unavailable")


def test_a_candidate_cannot_shed_its_regressions_by_excluding_them():
    shed = observe(tally(0, 0, 50) + tally(50, 100), exclusions=dict.fromkeys(range(50), "why"))
    decision = decide(shed, comparing("non_inferiority", 0.1), baseline=BASELINE)
    assert (decision.state, decision.evidence.n_missing) == (OPEN, 50)


def test_a_missing_pair_takes_the_ends_of_the_whole_range():
    missing = ends(difference_of(observe(tally(9, 0, 1)), observe(tally(10))))
    worst = ends(difference_of(observe(tally(9, 1)), observe(tally(10))))
    best = ends(difference_of(observe(tally(10)), observe(tally(9, 1))))
    assert missing == (worst[0], best[1])


def test_a_clustered_or_unvalidated_baseline_counts_too():
    rule, values = comparing("superiority"), tally(100, 100)
    clustered = observe(values, clusters=[*range(200)])
    decision = decide(BASELINE, rule, baseline=clustered)
    assert codes(decision) == ("MANUAL_REVIEW", "unsupported_dependence_structure")
    decision = decide(BASELINE, rule, baseline=observe(values, trust="UNVALIDATED"))
    assert codes(decision) == (OPEN, "evaluator_not_validated")


def test_a_partial_baseline_exits_5():
    baseline = observe(tally(100, 100), complete=False)
    assert verdict_on(BASELINE, comparing("equivalence", 0.5), baseline=baseline).exit_code == 5


def test_runs_measured_differently_are_not_compared():
    with pytest.raises(UnanswerableError, match="different versions of its evaluator"):
        difference_of(observe([1], evaluator_version="2"), observe([1], evaluator_version="1"))


def family_verdict(regressions, size=40):
    """One slice and one rule for each number of regressed cases."""
    slices = {
        f"slice/metadata.n={n}": [*range(n * size, (n + 1) * size)] for n in range(len(regressions))
    }
    values = [value for lost in regressions for value in tally(size - lost, lost)]
    rules = [
        comparing("non_inferiority", 0.2, id=scope, scope=scope, min_support=30) for scope in slices
    ]
    return verdict_on(
        observe(values, slices=slices),
        *rules,
        baseline=observe(tally(len(values)), slices=slices),
        families=[{"id": "all", "rules": list(slices)}],
    )


def test_holm_stops_at_the_first_rule_that_does_not_fail():
    assert family_verdict([18]).exit_code == 1
    decisions = family_verdict([18, 18, 35, 0, 0, 0, 0, 0, 0]).decisions
    assert [codes(decision) for decision in decisions[:4]] == [
        (OPEN, "interval_overlaps_margin"),
        (OPEN, "family_correction_withheld"),
        (FAIL, "upper_bound_below_margin"),
        (PASS, "lower_bound_above_margin"),
    ]
    assert [decision.family_position for decision in decisions[:4]] == [2, 3, 1, 4]
    assert decisions[0].adjusted_level == pytest.approx(1 - 0.05 / 8)


def test_holm_eases_as_rules_fail():
    assert {decision.state for decision in family_verdict([18] + [35] * 7).decisions} == {FAIL}


def test_a_small_slice_lacks_support():
    (decision,) = family_verdict([0], size=10).decisions
    assert codes(decision) == (OPEN, "interval_unavailable", "insufficient_support")
    assert decision.advice.more_cases == 20


@pytest.mark.parametrize(("scope", "n_pairs"), [("slice/metadata.a=b", 40), ("slice/route=b", 0)])
def test_the_candidate_supplies_only_slices_that_its_output_cannot_move(scope, n_pairs):
    keys = [f"case-{n}" for n in range(199, 9, -1)]
    candidate = observe(tally(190), case_keys=keys, slices={scope: [*range(40)]})
    rule = comparing("superiority", scope=scope, min_support=30)
    families = [{"id": "f", "rules": [rule.id]}]
    result = decide(candidate, rule, baseline=BASELINE, families=families).evidence
    assert (result.n_observed, result.candidate_only) == (n_pairs, n_pairs)


def test_holm_orders_near_ties_and_reports_the_interval_that_it_read():
    decisions = family_verdict([17, 19, 18]).decisions
    assert [(one.family, one.family_position) for one in decisions] == [
        ("all", n) for n in (3, 1, 2)
    ]
    last, first, _ = decisions
    assert last.decided_interval == last.evidence.interval
    assert first.decided_interval.upper > first.evidence.interval.upper


def test_a_family_leaves_the_other_rules_decided():
    run = observe(tally(50))
    rules = at_least(0.5), comparing("non_inferiority", 0.2)
    family = [{"id": "f", "rules": ["non_inferiority"]}]
    decisions = verdict_on(run, *rules, baseline=run, families=family).decisions
    assert [(one.state, one.family) for one in decisions] == [(PASS, None), (PASS, "f")]


def test_a_pair_is_incomplete_if_either_side_is():
    whole, holed = observe(tally(60)), observe(tally(50, 0, 10))
    for ours, theirs in ((whole, holed), (holed, whole)):
        advice = decide(ours, comparing("non_inferiority", 0.1), baseline=theirs).advice
        assert advice.line.startswith("Get results for the 10 cases with a missing result: if")


def test_a_difference_of_quantiles_is_the_candidates_less_the_baselines():
    ours, theirs = (observe([value] * 40, "quantile", quantile=0.5) for value in (7, 3))
    result = difference_of(ours, theirs)
    assert (result.estimate, *ends(result)) == (4, 4, 4)
    assert result.method.startswith("separate")


def test_only_a_whole_pair_of_runs_may_drop_cases_from_a_ranking():
    def run(**options):
        return observe(
            [0, 1] * 200 + [None], "roc_auc", truths=[False, True] * 200 + [None], **options
        )

    rule = comparing("non_inferiority", 0.5, max_missing_fraction=0.1)
    assert decide(run(), rule, baseline=run()).state == PASS
    assert codes(decide(run(), rule, baseline=run(complete=False))) == (
        OPEN,
        "missingness_unbounded",
    )


def test_advice_in_a_family_counts_on_its_strictest_level_only_for_a_failure():
    def more_cases(regressions):
        return family_verdict(regressions).decisions[0].advice.more_cases

    assert more_cases([12, 0, 0, 0]) > more_cases([12])
    assert more_cases([4, 0, 0, 0]) == more_cases([4])
