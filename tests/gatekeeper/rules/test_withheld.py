"""What is left of a verdict that is withheld after it was reached."""

import pytest

from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.results import Finding
from oloproof_gatekeeper.rules.withheld import undecidable, withhold_all
from support.gatekeeper import at_least, at_most, codes, observe, tally, verdict_on

OPEN = "INSUFFICIENT_EVIDENCE"
STALE = Finding(reason="evidence_stale", remedy="Run it again.")


@pytest.mark.parametrize(
    ("run", "rule", "kept"),
    [
        (observe(tally(9)), at_least(0.1), []),
        (observe([0] * 9), at_least(0.9), []),
        (observe(tally(9)), at_least(0.9), ["interval_overlaps_threshold"]),
        (observe([3] * 9, "cost", range=(0, 2)), at_most(1), ["cost_ceiling_exceeded"]),
    ],
)
def test_the_reasons_that_still_hold_are_kept(run, rule, kept):
    verdict = withhold_all(verdict_on(run, rule, block_on=["FAIL"]), STALE)
    (decision,) = verdict.decisions
    assert codes(decision) == (OPEN, "evidence_stale", *kept)
    assert (verdict.exit_code, decision.release_action) == (3, "BLOCK")
    assert decision.withheld and decision.advice.line == "Run it again."


def test_a_review_and_a_partial_run_come_first():
    review = at_least(0, "c", requires_manual_review=True)
    assert withhold_all(verdict_on(observe(tally(9)), at_least(0.1), review), STALE).exit_code == 4
    partial = verdict_on(observe(tally(50), complete=False), at_least(0.5))
    assert withhold_all(partial, STALE).exit_code == 5


@pytest.mark.parametrize("policy", [None, ReleasePolicy(rules=[at_least(0)], block_on=[])])
def test_a_workspace_that_cannot_decide_blocks_whatever_the_policy_allows(policy):
    verdict = undecidable(policy, "Push it again.")
    assert (verdict.exit_code, verdict.reasons) == (3, ["workspace_cannot_decide"])
    expected = [(OPEN, "workspace_cannot_decide")] if policy else []
    assert [codes(decision) for decision in verdict.decisions] == expected
