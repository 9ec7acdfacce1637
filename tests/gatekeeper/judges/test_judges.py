"""Validation, rates corrected by labels, and withheld decisions. All labels here are synthetic."""

import numpy as np
import pytest
from scipy import stats

from oloproof_gatekeeper.intervals import gaffke, ppi
from oloproof_gatekeeper.judges.labelled_sample import fit_corrected
from oloproof_gatekeeper.judges.validation import current_trust, validate
from oloproof_gatekeeper.policy import PolicyOptions
from support.gatekeeper import (
    at_least,
    codes,
    comparing,
    decide,
    ends,
    metric_of,
    observe,
    tally,
    validated,
)

BOTH_PASS, BOTH_FAIL = [(True, True)], [(False, False)]
LENIENT, HARSH, SKIPPED = [(True, False)], [(False, True)], [(True, None)]
FAIR = BOTH_PASS * 77 + BOTH_FAIL * 19 + LENIENT + HARSH * 3
OPEN = "INSUFFICIENT_EVIDENCE"


def labelled(pairs, others=(), trust="VALIDATED", **options):
    values = [judge for judge, _ in pairs] + list(others)
    labels = dict(enumerate(human for _, human in pairs))
    return observe(values, labels=labels, **validated() | {"trust": trust}, **options)


@pytest.mark.parametrize(("n", "more"), [(0, 11), (10, 1), (11, None)])
def test_eleven_agreeing_labels_validate_a_judge(n, more):
    result = validate(BOTH_PASS * n)
    assert (result.status == "VALIDATED", result.more_labels) == (more is None, more)


def test_agreement_and_bias_are_measured():
    result = validate(FAIR)
    assert (result.agreement.estimate, result.bias.estimate) == (0.96, -0.02)
    assert (result.false_passes, result.false_failures) == (1, 3)
    assert result.agreement.interval == metric_of(observe(tally(96, 4))).interval
    assert result.bias.interval.lower < -0.02 < 0 < result.bias.interval.upper


@pytest.mark.parametrize("errors", [LENIENT, HARSH])
def test_a_judge_that_agrees_enough_can_still_be_too_biased(errors):
    result = validate(BOTH_PASS * 170 + errors * 30, PolicyOptions(maximum_evaluator_bias=0.1))
    assert (result.agreement.met, result.bias.met, result.status) == (True, False, "UNVALIDATED")
    assert result.more_labels is None and "improve the rubric" in result.line


def test_that_many_more_labels_settle_a_refusal():
    unit = BOTH_PASS * 4 + LENIENT
    enough = 2 + -(-validate(unit * 2).more_labels // len(unit))
    assert [validate(unit * n).status for n in (enough - 1, enough)] == ["UNVALIDATED", "VALIDATED"]


def test_skipping_the_hard_cases_validates_nothing():
    result = validate(BOTH_PASS * 11 + SKIPPED * 9)
    assert (result.status, result.n_skipped, result.more_labels) == ("UNVALIDATED", 9, 9)


def test_the_bars_come_from_the_policy_but_the_confidence_does_not():
    assert validate(BOTH_PASS * 10, PolicyOptions(confidence_level=0.5)).status == "UNVALIDATED"
    assert validate(FAIR, PolicyOptions(minimum_evaluator_agreement=0.95)).status == "UNVALIDATED"
    no_floor = PolicyOptions(judge_floor="none")
    assert [validate(pairs, no_floor).status for pairs in ([], BOTH_PASS)] == [
        "UNVALIDATED",
        "VALIDATED",
    ]


def test_trust_holds_for_the_served_model_that_earned_it():
    good = validate(FAIR)
    assert current_trust(good, ["a"], ["a"]) == "VALIDATED"
    assert current_trust(good, ["a"], ["a", "b"]) == "RECALIBRATION_REQUIRED"
    assert current_trust(good, ["a"], ["a"], retired=True) == "RETIRED"
    assert current_trust(None) == current_trust(validate([])) == "UNVALIDATED"


def test_a_good_judge_narrows_what_the_labels_alone_would_give():
    result = metric_of(labelled(FAIR, tally(702, 198)))
    lower, upper = ends(result)
    assert (result.method, result.estimate) == ("ppi_judge_rate@1", pytest.approx(0.8))
    assert upper - lower == pytest.approx(0.126, abs=0.001)
    assert (result.ppi.judge_rate, result.ppi.correction) == (0.78, 0.02)


def test_labels_take_back_a_lenient_judges_pass():
    assert decide(observe(tally(1000), **validated()), at_least(0.9)).state == "PASS"
    assert (
        decide(labelled(BOTH_PASS * 75 + LENIENT * 25, tally(900)), at_least(0.9)).state == "FAIL"
    )


def test_with_few_unlabelled_cases_the_labels_stand_alone():
    result = metric_of(labelled(FAIR + SKIPPED, tally(302)))
    assert result.ppi.labels_alone and ends(result) == ends(metric_of(observe(tally(80, 20, 1))))
    assert not metric_of(labelled(FAIR + SKIPPED, tally(303))).ppi.labels_alone


@pytest.mark.parametrize(
    "counts",
    [
        (77, 19, 1, 3, 0, 0, 702, 198),
        (5, 5, 0, 0, 0, 0, 50_000, 50_000),
        (150, 150, 0, 0, 0, 0, 450, 450),
        (44, 40, 4, 2, 0, 0, 150, 150),
        (10, 3, 20, 0, 2, 1, 300, 40),
        (0, 0, 9, 0, 0, 0, 20, 10),
    ],
)
def test_the_corrected_bound_agrees_with_drawing_the_weights(counts):
    seen, random = ppi.Verdicts(*counts), np.random.default_rng(4)
    level = seen.both_pass + seen.both_fail + seen.skipped_passes
    shapes = [[seen.human_only + seen.skipped_failures + 1], [level], [seen.judge_only]]
    up, same, down = random.standard_gamma(shapes, (3, 400_000))
    rate = random.beta(seen.other_passes + 1, seen.other_failures, 400_000)
    above = rate + (up - down) / (up + same + down) > ppi.interval(seen, 0, 0, 0.025)[1]
    assert above.mean() == pytest.approx(0.025, abs=0.001)


@pytest.mark.parametrize("pairs", [BOTH_PASS, BOTH_FAIL, LENIENT, HARSH, HARSH + SKIPPED])
@pytest.mark.parametrize("others", [[], tally(9), tally(0, 9), tally(5, 5, 5)])
def test_degenerate_labels_give_a_wide_interval(pairs, others):
    decision = decide(labelled(pairs, others), at_least(0.5))
    lower, upper = ends(decision.evidence)
    assert 0 <= lower <= decision.evidence.estimate <= upper <= 1 and upper - lower > 0.3
    assert decision.state == OPEN and decision.advice


def test_skipped_labels_and_missing_verdicts_only_widen():
    lower, upper = ends(metric_of(labelled(FAIR, tally(702, 198))))
    for pairs, others in ((SKIPPED + FAIR[1:], tally(702, 198)), (FAIR, tally(701, 198, 1))):
        below, above = ends(metric_of(labelled(pairs, others)))
        assert below < lower and upper <= above


def test_the_correction_does_not_spread_to_cases_with_no_verdict():
    pairs, others = HARSH * 50, tally(0, 450, 500)
    lower, upper = ends(metric_of(labelled(pairs, others)))
    of_judged, share_judged = 2 * 0.02 ** (1 / 50) - 1, stats.beta.ppf(0.005, 500, 501)
    assert (lower, upper) == pytest.approx((of_judged * share_judged, 1), abs=0.001)
    errors = {"errored_calls": [*range(500, 1000)], "on_execution_error": "fail"}
    result = metric_of(labelled(pairs, others, **errors))
    assert result.estimate == 0.5 and 0.5 < result.interval.upper < 0.55


def test_labels_correct_neither_a_deterministic_rate_nor_stand_in_for_validation():
    assert metric_of(labelled(FAIR, trust="DETERMINISTIC")).ppi is None
    decision = decide(labelled(FAIR, trust="UNVALIDATED"), at_least(0.1))
    assert codes(decision) == (OPEN, "evaluator_not_validated")


def test_advice_counts_the_labels_that_would_decide():
    unit = BOTH_PASS * 9 + BOTH_FAIL

    def with_units(n):
        return decide(labelled(unit * n, tally(9, 1) * (200 - n)), at_least(0.85))

    enough = 2 + -(-with_units(2).advice.more_labels // len(unit))
    assert (with_units(enough - 1).state, with_units(enough).state) == (OPEN, "PASS")


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        (BOTH_PASS * 100, ("PASS", "lower_bound_above_margin")),
        (BOTH_PASS * 85 + LENIENT * 15, ("MANUAL_REVIEW", "judge_arm_bias_not_shown")),
        (SKIPPED * 100, ("MANUAL_REVIEW", "judge_arm_bias_not_shown")),
    ],
)
def test_a_bias_bar_needs_a_judge_that_treats_both_runs_alike(pairs, expected):
    rule = comparing("non_inferiority", 0.1, judge_bias_bar=0.15)
    assert codes(decide(labelled(pairs), rule, baseline=labelled(BOTH_PASS * 100))) == expected


@pytest.mark.parametrize("growth", [1, 3])
def test_a_projected_interval_is_that_of_the_sample_it_stands_for(growth):
    seen = ppi.Verdicts(16, 2, 1, 1, 1, 1, 70, 8)
    fit = fit_corrected(seen, 5, 4)
    larger = seen.times(growth, growth)
    assert fit.bounds(0.025, growth) == ppi.interval(larger, 5 * growth, 4 * growth, 0.025)
    # 61 labels leave 39 of the 100 judged cases, which is half of today's 78.
    relabelled = ppi.Verdicts(*(n * 61 / 20 for n in seen[:4]), 0, 0, 35, 4)
    assert fit.with_labels(0.025, 61) == pytest.approx(ppi.interval(relabelled, 5, 4, 0.025))


@pytest.mark.parametrize(("missing", "errors"), [(3, 0), (0, 3), (3, 4)])
def test_cases_with_no_verdict_are_bounded_beside_the_judged_rate(missing, errors):
    seen = ppi.Verdicts(18, 2, 0, 0, 0, 0, 70, 10)
    lower, upper = ppi.interval(seen, 0, 0, 0.02)
    lowest = np.array([lower] * 100 + [0] * (missing + errors))
    highest = np.array([upper] * 100 + [1] * missing + [0] * errors)
    wanted = gaffke.interval(
        gaffke.count_values(lowest), gaffke.count_values(highest), (0, 1), 0.005
    )
    assert ppi.interval(seen, missing, errors, 0.025) == pytest.approx(wanted)
