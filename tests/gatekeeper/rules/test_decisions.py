"""States, reason codes, counts and exit codes."""

import subprocess
import sys

import pytest
from pydantic import ValidationError

from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.gate import assess
from oloproof_gatekeeper.observations import MetricSpec, Observations, Series
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.results import Assessment, AssessmentRequest
from support.gatekeeper import (
    at_least,
    at_most,
    codes,
    comparing,
    decide,
    failures_within,
    metric_of,
    observe,
    tally,
    verdict_on,
)

PASS, FAIL, OPEN, REVIEW = "PASS", "FAIL", "INSUFFICIENT_EVIDENCE", "MANUAL_REVIEW"
GOOD, GAPPY = observe(tally(80, 20)), observe(tally(80, 0, 20))
GROUPS = [n // 4 for n in range(100)]
CLUSTERED = observe(tally(80, 20), clusters=GROUPS)
TRUTHS = [n % 2 == 1 for n in range(100)]
RANKED = observe([None, *[n % 2 for n in range(1, 100)]], "roc_auc", truths=TRUTHS)
OVER_CEILING = observe([0.05] + [0.01] * 99, "cost", range=(0, 0.02))
DEPENDENT = "unsupported_dependence_structure"


def judged(trust):
    return observe(tally(80, 20), trust=trust)


@pytest.mark.parametrize(
    ("run", "rule", "expected"),
    [
        (GOOD, at_least(0.7), (PASS, "lower_bound_meets_minimum")),
        (GOOD, at_most(0.88), (PASS, "upper_bound_meets_maximum")),
        (GOOD, at_least(0.88), (FAIL, "upper_bound_below_minimum")),
        (GOOD, at_most(0.7), (FAIL, "lower_bound_above_maximum")),
        (GOOD, at_least(0.71), (OPEN, "interval_overlaps_threshold")),
        (observe(tally(0, 9)), at_least(0), (PASS, "lower_bound_meets_minimum")),
        (observe(tally(500)), at_least(1), (OPEN, "interval_overlaps_threshold")),
        (observe(tally(6, 0, 4)), at_least(0.8), (OPEN, "interval_overlaps_threshold")),
        (GOOD, failures_within(20), (PASS, "observed_failures_within_limit")),
        (GOOD, failures_within(19), (FAIL, "observed_failures_exceed_limit")),
        (GAPPY, failures_within(19), (OPEN, "missing_could_change_outcome")),
        (GAPPY, failures_within(20), (PASS, "observed_failures_within_limit")),
        (CLUSTERED, failures_within(20), (PASS, "observed_failures_within_limit")),
        (GAPPY, at_least(0.5, max_missing_fraction=0.2), (PASS, "lower_bound_meets_minimum")),
        (GAPPY, at_least(0.5, max_missing_fraction=0.19), (OPEN, "missingness_exceeds_policy")),
        (RANKED, at_least(0.5), (OPEN, "missingness_unbounded")),
        (RANKED, at_least(0.5, max_missing_fraction=0.01), (PASS, "lower_bound_meets_minimum")),
        (observe(tally(0, 0, 5)), at_least(0), (OPEN, "no_observations")),
        (observe(tally(0, 0, 5)), failures_within(9), (OPEN, "no_observations")),
        (
            observe([None], exclusions={0: "no_expected"}),
            at_least(0),
            (OPEN, "no_observations", "interval_unavailable"),
        ),
        (
            observe([0.1, 0.9], "roc_auc", truths=[True, True]),
            at_least(0.5),
            (OPEN, "interval_unavailable"),
        ),
        (observe([1] * 40, "quantile", quantile=0.99), at_most(9), (OPEN, "interval_unbounded")),
        (
            observe([3] * 40, "quantile", quantile=0.5),
            at_most(3),
            (PASS, "upper_bound_meets_maximum"),
        ),
        (OVER_CEILING, at_most(1), (OPEN, "interval_unbounded", "cost_ceiling_exceeded")),
        (OVER_CEILING, at_most(1e-3), (FAIL, "lower_bound_above_maximum", "cost_ceiling_exceeded")),
        (GOOD, at_least(0, requires_manual_review=True), (REVIEW, "policy_requires_review")),
        (observe([1, 2], "mean"), at_least(0), (REVIEW, "unsupported_method")),
        (observe([1, 2], "cost"), at_most(9), (REVIEW, "unsupported_method")),
        (
            observe([0, 1], "average_precision", truths=[False, True]),
            at_least(0),
            (REVIEW, "unsupported_method"),
        ),
        (
            observe([1, 2], "quantile", quantile=0.5, replicates=2),
            at_most(9),
            (REVIEW, "unsupported_method"),
        ),
        (
            observe([1] * 100, "mean", range=(0, 1), clusters=GROUPS),
            at_most(1),
            (REVIEW, DEPENDENT),
        ),
        (observe([1] * 200, clusters=GROUPS, replicates=2), at_least(0), (REVIEW, DEPENDENT)),
        (observe(tally(9), time_ordered=True), at_least(0), (REVIEW, DEPENDENT)),
        (CLUSTERED, at_least(0.1), (REVIEW, "approximate_method_not_permitted")),
        (judged("RETIRED"), at_least(0.1), (REVIEW, "evaluator_retired")),
        (judged("UNVALIDATED"), at_least(0.99), (OPEN, "evaluator_not_validated")),
        (judged("UNVALIDATED"), failures_within(99), (OPEN, "evaluator_not_validated")),
        (judged("RECALIBRATION_REQUIRED"), at_least(0), (OPEN, "evaluator_recalibration_required")),
        (judged("VALIDATED"), at_least(0.1), (OPEN, "judge_misses_not_measured")),
        (judged("NOT_VALIDATED_ON_SUITE"), at_least(0.1), (OPEN, "judge_not_validated_on_suite")),
        (GOOD, comparing("superiority"), (OPEN, "interval_unavailable")),
    ],
)
def test_a_rule_gives_its_state_and_reasons(run, rule, expected):
    decision = decide(run, rule)
    assert codes(decision) == expected
    assert (decision.advice is None) == (decision.state in (PASS, FAIL))


def test_the_first_tier_with_a_reason_lists_all_of_its_own():
    run = observe(tally(0, 0, 5), trust="UNVALIDATED")
    assert codes(decide(run, at_least(0.5, max_missing_fraction=0.5))) == (
        OPEN,
        "no_observations",
        "missingness_exceeds_policy",
        "evaluator_not_validated",
    )
    decision = decide(run, at_least(0.5, requires_manual_review=True))
    assert codes(decision) == (REVIEW, "policy_requires_review")


def test_a_policy_can_waive_validation_but_not_retirement():
    waived = {"require_validated_evaluators": False}
    assert decide(judged("UNVALIDATED"), at_least(0.5), **waived).state == PASS
    assert decide(judged("RETIRED"), at_least(0.5), **waived).state == REVIEW


def test_the_cluster_checks():
    allowed = {"allow_approximate_methods": True}
    assert decide(CLUSTERED, at_least(0.1), **allowed).state == PASS
    assert decide(CLUSTERED, at_least(0.1), max_cluster_size=4).state == PASS
    too_few = decide(CLUSTERED, at_least(0.1), min_clusters=26, **allowed)
    assert (*codes(too_few), too_few.advice.more_cases) == (OPEN, "insufficient_clusters", 4)
    on_the_bound = decide(CLUSTERED, at_least(metric_of(CLUSTERED).interval.lower), **allowed)
    assert codes(on_the_bound) == (OPEN, "interval_monte_carlo_uncertain")
    with pytest.raises(UnanswerableError, match="holds 4 cases but max_cluster_size is 3"):
        decide(CLUSTERED, at_least(0.1), max_cluster_size=3)


@pytest.mark.parametrize(
    ("on_error", "expected"), [("missing", (6, 5, 3, 2, 1, 0)), ("fail", (6, 5, 4, 1, 2, 1))]
)
def test_the_denominators(on_error, expected):
    run = observe(
        tally(2, 1, 3),
        exclusions={5: "no_expected"},
        errored_calls=[3, 5],
        on_execution_error=on_error,
    )
    m = metric_of(run)
    counts = m.n_total, m.n_eligible, m.n_observed, m.n_missing
    assert (*counts, m.observed_failures, m.n_errors_as_failures) == expected
    assert [(one.reason, one.count) for one in m.exclusions] == [("no_expected", 1)]


def test_replicates_fold_into_one_value_a_case():
    calls = [1, 1, 1, 0, 1, None, 0, None, None, None]
    rate = metric_of(observe(calls, replicates=2))
    assert (rate.estimate, rate.n_observed, rate.n_missing) == (2.5 / 4, 4, 1)
    assert (rate.observed_failures, rate.flaky_cases) == (2, [1])
    steady = metric_of(observe(calls, "every_replicate", replicates=2))
    assert (steady.estimate, steady.n_missing) == (1 / 3, 2)
    states = [decide(observe(calls, replicates=2), failures_within(n)).state for n in (1, 3, 4)]
    assert states == [FAIL, OPEN, PASS]


def test_one_failed_criterion_settles_every_criterion():
    run = Observations(
        case_keys=list("abcde"),
        metrics=[MetricSpec(id="m", kind="every_criterion", series=["x", "y"])],
        series={
            "x": Series(values=[1, 1, 0, 1, 1]),
            "y": Series(values=[1, 0, None, None, None], exclusions={4: "no_expected"}),
        },
    )
    result = metric_of(run)
    assert (result.estimate, result.n_eligible, result.n_missing) == (1 / 3, 4, 1)


def test_a_small_slice_has_an_estimate_and_no_interval():
    slices = {"slice/metadata.a=big": [*range(30)], "slice/metadata.a=small": [*range(71, 100)]}
    _, big, small = assess(
        AssessmentRequest(candidate=observe(tally(80, 20), slices=slices))
    ).metrics
    assert (big.exploratory, big.support, big.interval.upper) == (True, 30, 1)
    assert (small.estimate, small.interval) == (9 / 29, None)


RULES = {
    PASS: at_least(0.1, PASS),
    FAIL: at_least(0.99, FAIL),
    OPEN: at_least(0.8, OPEN),
    REVIEW: at_least(0.1, REVIEW, requires_manual_review=True),
}


@pytest.mark.parametrize(
    ("states", "complete", "options", "expected"),
    [
        ([PASS, OPEN, REVIEW, FAIL], False, {}, (1, "BLOCK")),
        ([PASS, OPEN, REVIEW], False, {}, (5, "BLOCK")),
        ([PASS, OPEN, REVIEW], True, {}, (4, "BLOCK")),
        ([PASS, OPEN], True, {}, (3, "BLOCK")),
        ([PASS], True, {}, (0, "ALLOW")),
        ([PASS], False, {}, (5, "BLOCK")),
        ([PASS], False, {"block_on_partial_run": False}, (0, "ALLOW")),
        ([FAIL, OPEN], True, {"block_on": [OPEN]}, (3, "BLOCK")),
        ([OPEN, REVIEW], True, {"block_on": [FAIL]}, (0, "ALLOW")),
        ([OPEN], True, {"block_on": [FAIL], "warn_on": [OPEN]}, (0, "WARN")),
    ],
)
def test_the_order_of_exit_codes(states, complete, options, expected):
    run = observe(tally(80, 20), complete=complete)
    verdict = verdict_on(run, *(RULES[state] for state in states), **options)
    assert [decision.state for decision in verdict.decisions] == states
    assert (verdict.exit_code, verdict.release_action) == expected


def test_a_partial_run_fails_only_with_its_missing_cases_in_its_favour():
    verdict = verdict_on(observe(tally(0, 10, 90), complete=False), at_least(0.85))
    assert (verdict.exit_code, verdict.reasons) == (5, ["partial_run"])
    assert verdict_on(observe(tally(0, 30, 70), complete=False), at_least(0.85)).exit_code == 1


def test_a_partial_run_cannot_drop_the_cases_it_never_reached():
    rule = at_most(0.5, max_missing_fraction=0.5)
    verdict = verdict_on(RANKED.model_copy(update={"complete": False}), rule)
    assert (verdict.exit_code, *codes(verdict.decisions[0])) == (5, OPEN, "missingness_unbounded")
    assert verdict_on(RANKED, rule).exit_code == 1


@pytest.mark.parametrize(
    ("rules", "left"), [("run", ["superiority"]), ("comparison", ["floor"]), ("all", [])]
)
def test_the_verdict_names_the_rules_it_left_and_survives_json(rules, left):
    policy = ReleasePolicy(rules=[at_least(0.8), comparing("superiority")])
    question = AssessmentRequest(candidate=GOOD, baseline=GAPPY, policy=policy, rules=rules)
    answer = assess(AssessmentRequest.model_validate_json(question.model_dump_json()))
    assert answer.verdict.rules_left == left
    assert Assessment.model_validate_json(answer.model_dump_json()) == answer


@pytest.mark.parametrize(
    ("run", "rule", "message"),
    [
        (GOOD, at_least(85), "lies between 0 and 1"),
        (GOOD, at_least(0).model_copy(update={"metric": "mm"}), "did you mean 'm'"),
        (observe([1], "mean"), failures_within(0), "not a pass rate"),
        (observe([0.5]), at_least(0), "not 1 or 0"),
        (observe([2], "mean", range=(0, 1)), at_least(0), "within its range"),
        (observe([float("inf")], "mean"), at_least(0), "finite"),
        (observe([-1], "cost"), at_least(0), "0 or more"),
        (observe([1, 1], case_keys=["a", "a"]), at_least(0), "same key"),
        (observe([1], case_keys=["a", "b"]), at_least(0), "1 values for 2 calls"),
        (observe([1], errored_calls=[-1]), at_least(0), "outside 0 to 0"),
        (observe([1], labels={1: True}), at_least(0), "outside 0 to 0"),
        (observe([1], exclusions={0: "x"}), at_least(0), "value for an excluded call"),
        (observe([1], "roc_auc"), at_least(0), "without a truth"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(run, rule, message):
    with pytest.raises(UnanswerableError, match=message):
        decide(run, rule)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"warn_on": [FAIL]}, "in block_on too"),
        ({"rules": [at_least(0), at_least(1)]}, "used twice"),
        ({"families": [{"id": "f", "rules": ["floor"]}]}, "not the id of a comparison rule"),
        ({"rules": [comparing("superiority", scope="slice/x=y")]}, "needs min_support"),
    ],
)
def test_a_policy_that_contradicts_itself_is_refused(fields, message):
    with pytest.raises(ValidationError, match=message):
        ReleasePolicy(**{"rules": [at_least(0)]} | fields)


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("policy results vocabulary early_stopping checks.request rules.withheld", "numpy"),
        ("gate planning.outlook judges.validation audit", "scipy.stats"),
    ],
)
def test_imports_stay_light(modules, unwanted):
    names = ", ".join(f"oloproof_gatekeeper.{name}" for name in modules.split())
    code = f"import sys, {names}; print(*sys.modules)"
    assert unwanted not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
