"""What is left of a decision that a workspace withholds."""

import pytest

from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.vocabulary import Reason
from oloproof_gatekeeper.withholding import withhold, withhold_rules
from support.gatekeeping import at_least, at_most, codes, comparing, observe, tally, verdict_on

OPEN, UNVERIFIED = "INSUFFICIENT_EVIDENCE", Reason.EXECUTION_NOT_VERIFIED


def withheld(run, rule, reasons, **options):
    verdict = verdict_on(run, rule, advise=False, **options)
    return withhold(verdict, ReleasePolicy(rules=[rule]), reasons)


@pytest.mark.parametrize(
    ("run", "rule", "kept"),
    [
        (observe(tally(9)), at_least(0.1), []),
        (observe(tally(9)), at_least(0.9), ["interval_overlaps_threshold"]),
        (observe([3] * 9, "cost", range=(0, 2)), at_most(1), ["cost_ceiling_exceeded"]),
    ],
)
def test_the_reasons_that_still_hold_are_kept(run, rule, kept):
    verdict = withheld(run, rule, [Reason.WORKSPACE_CANNOT_DECIDE, UNVERIFIED])
    (decision,) = verdict.decisions
    assert codes(decision) == (OPEN, UNVERIFIED, "workspace_cannot_decide", *kept)
    assert (verdict.release_action, decision.release_action) == ("BLOCK", "BLOCK")
    assert decision.advice.need == "review" and "registered" in decision.advice.line


@pytest.mark.parametrize(("bar", "state"), [(None, "PASS"), (1.9, OPEN)])
def test_a_comparison_rests_on_labels_only_with_a_bias_bar(bar, state):
    run = observe(tally(9), labels=dict.fromkeys(range(9), True), trust="VALIDATED")
    rule = comparing("non_inferiority", 0.9, judge_bias_bar=bar)
    assert withheld(run, rule, [Reason.PPI_NOT_VERIFIED], baseline=run).decisions[0].state == state


def test_single_rules_are_withheld_as_the_policy_says():
    rules = [at_least(0.1, "a"), at_least(0.1, "b"), at_least(0, "c", requires_manual_review=True)]
    options = {"block_on": ["FAIL"], "warn_on": [OPEN]}
    before = verdict_on(observe(tally(9)), *rules, **options)
    after = withhold_rules(before, ReleasePolicy(rules=rules, **options), UNVERIFIED, ["a", "c"])
    assert codes(after.decisions[0]) == (OPEN, UNVERIFIED)
    assert after.decisions[1:] == before.decisions[1:]
    assert (after.exit_code, after.release_action) == (0, "WARN")


def test_unread_evidence_blocks_each_rule_whatever_the_policy_allows():
    verdict = withhold(None, ReleasePolicy(rules=[at_least(0)], block_on=[]), [])
    assert (verdict.release_action, verdict.decisions[0].release_action) == ("BLOCK", "BLOCK")
    assert withhold(verdict_on(observe([1]), at_least(0)), None, []).exit_code == 3
