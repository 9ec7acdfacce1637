"""An error never makes a rule pass, and a missing call is never overlooked."""

from random import Random

import pytest

from oloproof_gatekeeper.observations import MetricSpec, Observations, Series
from oloproof_gatekeeper.policy import Family
from support.gatekeeper import (
    at_least,
    at_look,
    at_most,
    codes,
    comparing,
    decide,
    ends,
    failures_within,
    metric_of,
    observe,
    tally,
    verdict_on,
)

OPEN = "INSUFFICIENT_EVIDENCE"
BY_ERRORS = (OPEN, "errors_could_change_outcome")


def counting_errors(values, **options):
    errored = [slot for slot, value in enumerate(values) if value is None]
    return observe(values, errored_calls=errored, on_execution_error="fail", **options)


@pytest.mark.parametrize(
    ("values", "rule", "expected"),
    [
        (tally(0, 0, 200), at_most(0.05), BY_ERRORS),
        (tally(0, 180, 20), at_most(0.05), BY_ERRORS),
        (tally(0, 199, 1), at_most(0.05), ("PASS", "upper_bound_meets_maximum")),
        (tally(0, 0, 5), failures_within(5), BY_ERRORS),
        (tally(95, 0, 5), failures_within(5), ("PASS", "observed_failures_within_limit")),
        (tally(95, 0, 5), at_least(0.8), ("PASS", "lower_bound_meets_minimum")),
        (tally(95, 0, 5), at_least(0.8, max_missing_fraction=0.01), BY_ERRORS),
        (tally(50, 0, 50), at_least(0.8), ("FAIL", "upper_bound_below_minimum")),
    ],
)
def test_a_rule_passes_only_if_it_would_with_its_errors_missing(values, rule, expected):
    decision = decide(counting_errors(values), rule)
    assert codes(decision) == expected
    assert expected != BY_ERRORS or decision.advice.need == "missing_cases"


@pytest.mark.parametrize("in_family", [False, True])
@pytest.mark.parametrize("rule", [comparing("non_inferiority", 0.03), comparing("superiority")])
def test_a_baselines_errors_are_no_gain(rule, in_family):
    baseline = counting_errors([None, 1] * 95 + [None, 0] * 5)
    families = [Family(id="f", rules=[rule.id, "other"])] if in_family else []
    other = comparing("non_inferiority", 0.99, id="other")
    verdict = verdict_on(
        counting_errors(tally(148, 52)), rule, other, baseline=baseline, families=families
    )
    assert codes(verdict.decisions[0]) == BY_ERRORS


def test_errors_on_both_sides_show_no_equivalence():
    run = counting_errors(tally(100, 0, 100))
    assert codes(decide(run, comparing("equivalence", 0.05), baseline=run)) == BY_ERRORS


@pytest.mark.parametrize(("elsewhere", "state"), [([], OPEN), (range(100, 130), "PASS")])
def test_a_baselines_errors_do_not_take_regressions_out_of_a_slice(elsewhere, state):
    scope = "slice/first_tool=search"
    slices = {scope: [*range(100)], "slice/first_tool=other": [*elsewhere]}
    baseline = observe(tally(100, 0, 30), errored_calls=[*range(100, 130)], slices=slices)
    rule = comparing("non_inferiority", 0.1, scope=scope, min_support=30)
    families = [Family(id="f", rules=[rule.id])]
    decision = decide(observe(tally(100, 30)), rule, baseline=baseline, families=families)
    assert decision.state == state


@pytest.mark.parametrize("kind", ["rate", "every_replicate"])
@pytest.mark.parametrize(("limit", "exceeded"), [(0.09, True), (0.1, False)])
def test_the_limit_on_missing_results_counts_calls(kind, limit, exceeded):
    run = observe(([1] * 8 + [0, None]) * 30, kind, replicates=10)
    whole = observe([1] * 300, kind, replicates=10)
    difference = comparing("non_inferiority", 0.9, max_missing_fraction=limit)
    for decision in (
        decide(run, at_least(0, max_missing_fraction=limit)),
        decide(run, difference, baseline=whole, advise=False),
        decide(whole, difference, baseline=run, advise=False),
    ):
        assert ("missingness_exceeds_policy" in decision.reasons) == exceeded


def test_the_advice_on_missing_calls_gives_their_share():
    run = observe([1, None] * 30, replicates=2)
    assert "50.0% of all calls" in decide(run, at_least(0, max_missing_fraction=0.01)).advice.line


def test_an_early_pass_needs_a_bound_on_the_missing_share():
    rule = at_least(0.5, max_missing_fraction=0.05)
    early, later = (verdict_on(at_look(tally(2000), look), rule) for look in (0, 3))
    assert codes(early.decisions[0]) == (OPEN, "missing_could_change_outcome")
    assert "1,975 cases" in early.decisions[0].advice.line
    assert (early.settled, later.settled, later.exit_code) == (False, True, 0)
    assert verdict_on(at_look(tally(0, 2000), 0), rule).exit_code == 1
    assert decide(at_look(tally(2000), 7), at_least(0.5, max_missing_fraction=0)).state == "PASS"


def both(first, second):
    """None in the second criterion is a case that it excludes."""
    exclusions = {slot: "no_label" for slot, value in enumerate(second) if value is None}
    return Observations(
        case_keys=[str(n) for n in range(len(first))],
        metrics=[MetricSpec(id="m", kind="every_criterion", series=["a", "b"])],
        series={"a": Series(values=first), "b": Series(values=second, exclusions=exclusions)},
    )


def test_a_case_that_failed_any_criterion_fails():
    decision = decide(both(tally(30, 70), tally(30, 0, 70)), at_least(0.8))
    assert (decision.state, decision.evidence.estimate) == ("FAIL", 0.3)


def test_an_exclusion_does_not_hide_another_criterions_error():
    result = metric_of(both(tally(30, 0, 70), tally(30, 0, 70)))
    assert (result.n_missing, result.exclusions) == (70, [])


def test_cases_that_passed_all_that_applies_earn_no_pass_and_cause_no_failure():
    run = both(tally(950, 50), tally(50, 0, 950))
    lower, upper = ends(metric_of(run))
    assert lower == ends(metric_of(observe(tally(50, 50))))[0]
    assert upper == ends(metric_of(observe(tally(950, 50))))[1]


@pytest.mark.parametrize("on_error", ["missing", "fail"])
@pytest.mark.parametrize("kind", ["rate", "every_replicate"])
def test_turning_answers_into_errors_never_earns_a_pass(kind, on_error):
    random = Random(f"{kind}:{on_error}")
    rules = [
        at_least(0.5, max_missing_fraction=0.2),
        at_most(0.5),
        failures_within(8),
        comparing("superiority"),
        comparing("non_inferiority", 0.3, direction="max"),
        comparing("equivalence", 0.4),
    ]

    def passed(sides, replicates):
        candidate, baseline = (
            observe(
                values,
                kind,
                replicates=replicates,
                errored_calls=[slot for slot, value in enumerate(values) if value is None],
                on_execution_error=on_error,
            )
            for values in sides
        )
        verdict = verdict_on(candidate, *rules, baseline=baseline, advise=False)
        return {one.rule_id for one in verdict.decisions if one.state == "PASS"}

    seen = set()
    for _ in range(20):
        replicates, lost = random.choice([1, 2]), random.choice([0, 1])
        rates = random.random(), random.random()
        sides = [[random.random() < rate for _ in range(30 * replicates)] for rate in rates]
        before = passed(sides, replicates)
        side, share = random.choice(sides), random.choice([0.2, 0.6, 1])
        side[:] = [None if one == lost and random.random() < share else one for one in side]
        assert passed(sides, replicates) <= before
        seen |= before
    assert len(seen) == len(rules)
