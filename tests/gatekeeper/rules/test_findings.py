"""A doubt withholds the rules that it touches, and never lets a failure through."""

import pytest
from pydantic import ValidationError

from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.gate import assess
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.results import AssessmentRequest, Finding
from oloproof_gatekeeper.vocabulary import FINDING_REASONS
from support.gatekeeper import (
    at_least,
    codes,
    comparing,
    decide,
    failures_within,
    observe,
    tally,
    verdict_on,
)

OPEN = "INSUFFICIENT_EVIDENCE"
GOOD, BAD = observe(tally(30)), observe(tally(15, 15))
STALE = Finding(reason="evidence_stale", remedy="Run it again.")


@pytest.mark.parametrize("reason", FINDING_REASONS)
@pytest.mark.parametrize("run", [GOOD, BAD])
@pytest.mark.parametrize("block_on", [["FAIL"], [OPEN]])
def test_a_finding_withholds_every_kind_of_rule(reason, run, block_on):
    rules = at_least(0.8), failures_within(0), comparing("non_inferiority", 0.2)
    findings = [Finding(reason=reason, remedy="Do this.")]
    verdict = verdict_on(run, *rules, baseline=GOOD, findings=findings, block_on=block_on)
    assert verdict.exit_code == 3 and not verdict.settled
    for decision in verdict.decisions:
        assert codes(decision) == (OPEN, reason)
        assert decision.withheld and decision.release_action == "BLOCK"
        assert decision.advice.line == "Do this."


def test_a_finding_leaves_other_rules_alone():
    findings = [Finding(reason="baseline_not_distinct", rule_ids=["a"], remedy="Do this.")]
    verdict = verdict_on(BAD, at_least(0.1, "a"), at_least(0.9, "b"), findings=findings)
    assert [one.state for one in verdict.decisions] == [OPEN, "FAIL"]
    assert verdict.exit_code == 1


@pytest.mark.parametrize(("warn_on", "action"), [(["FAIL"], "WARN"), ([], "ALLOW")])
def test_a_withheld_decision_is_no_sterner_than_a_failure(warn_on, action):
    verdict = verdict_on(BAD, at_least(0.8), findings=[STALE], block_on=[], warn_on=warn_on)
    assert (verdict.release_action, verdict.exit_code) == (action, 0)


def test_a_reviewer_hears_of_a_finding():
    decision = decide(GOOD, at_least(0.8, requires_manual_review=True), findings=[STALE])
    assert codes(decision) == ("MANUAL_REVIEW", "policy_requires_review", "evidence_stale")


def test_a_rule_without_its_baseline_is_withheld_too():
    verdict = verdict_on(GOOD, comparing("superiority"), findings=[STALE], block_on=["FAIL"])
    assert codes(verdict.decisions[0]) == (OPEN, "evidence_stale", "interval_unavailable")
    assert verdict.exit_code == 3


def test_several_findings_are_listed_in_one_order():
    findings = [Finding(reason="execution_not_verified", remedy="Sign it."), STALE]
    decision = decide(GOOD, at_least(0.8), findings=findings)
    assert codes(decision) == (OPEN, "evidence_stale", "execution_not_verified")
    assert decision == decide(GOOD, at_least(0.8), findings=findings[::-1])


@pytest.mark.parametrize("block_on", [["FAIL"], [OPEN]])
def test_a_doubt_about_the_run_blocks_when_no_rule_was_asked_about(block_on):
    policy = ReleasePolicy(rules=[comparing("superiority")], block_on=block_on)
    verdict = assess(AssessmentRequest(candidate=GOOD, policy=policy, findings=[STALE])).verdict
    assert (verdict.decisions, verdict.exit_code, verdict.reasons) == ([], 3, ["evidence_stale"])


def test_a_finding_that_could_withhold_nothing_is_refused():
    with pytest.raises(ValidationError, match="one of evidence_stale"):
        Finding(reason="no_observations", remedy="")
    stray = STALE.model_copy(update={"rule_ids": ["flor"]})
    with pytest.raises(UnanswerableError, match="'flor'"):
        verdict_on(GOOD, at_least(0.8), findings=[stray])


@pytest.mark.parametrize(
    ("options", "rule", "exit_code"),
    [
        ({}, at_least(0.8, max_missing_fraction=0.01), 3),
        ({"trust": "UNVALIDATED"}, at_least(0.8), 3),
        ({"trust": "RECALIBRATION_REQUIRED"}, failures_within(3), 3),
        ({"trust": "RETIRED"}, at_least(0.8), 4),
        ({"clusters": list(range(63))}, at_least(0.8), 4),
        ({}, at_least(0.8, requires_manual_review=True), 0),
    ],
)
def test_a_check_that_stops_a_failing_rule_blocks_as_the_failure_would(options, rule, exit_code):
    failing = verdict_on(observe(tally(30, 30, 3), **options), rule, block_on=["FAIL"])
    assert failing.exit_code == exit_code and failing.decisions[0].state != "FAIL"
    assert verdict_on(observe(tally(60, 0, 3), **options), rule, block_on=["FAIL"]).exit_code == 0


@pytest.mark.parametrize("n_kept", [0, 5, 60])
def test_renaming_the_cases_that_regressed_lifts_no_block(n_kept):
    keys = [f"case-{n}" if n < n_kept else f"new-{n}" for n in range(120)]
    candidate = observe(tally(60, 60), case_keys=keys)
    rule, baseline = comparing("non_inferiority", 0.1), observe(tally(120))
    assert verdict_on(candidate, rule, baseline=baseline, block_on=["FAIL"]).exit_code == 3
