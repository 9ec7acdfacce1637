"""Withheld verdicts, for a caller that cannot run `assess` again. They always block."""

from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.results import Advice, Decision, Finding, Verdict
from oloproof_gatekeeper.rules.exit_code import action_and_exit_code
from oloproof_gatekeeper.vocabulary import DecisionState, ExitCode, Reason, ReleaseAction


def undecidable(policy: ReleasePolicy | None, remedy: str) -> Verdict:
    """The verdict of a workspace that has no policy, or cannot read the evidence."""
    state, action = DecisionState.INSUFFICIENT_EVIDENCE, ReleaseAction.BLOCK
    unread = [
        Decision(rule=rule, state=state, reasons=[], release_action=action, evidence=None)
        for rule in (policy.rules if policy else [])
    ]
    verdict = Verdict(
        release_action=action,
        exit_code=ExitCode.INSUFFICIENT_EVIDENCE,
        reasons=[],
        decisions=unread,
    )
    return withhold_all(verdict, Finding(reason=Reason.WORKSPACE_CANNOT_DECIDE, remedy=remedy))


def withhold_all(verdict: Verdict, finding: Finding) -> Verdict:
    """Withhold every decision of a verdict that was reached without this finding."""
    decisions = [_withheld(decision, finding) for decision in verdict.decisions]
    _, exit_code = action_and_exit_code(decisions, "partial_run" in verdict.reasons)
    return verdict.model_copy(
        update={
            "decisions": decisions,
            "release_action": ReleaseAction.BLOCK,
            "exit_code": exit_code or ExitCode.INSUFFICIENT_EVIDENCE,
            "reasons": [*verdict.reasons, finding.reason],
        }
    )


def _withheld(decision: Decision, finding: Finding) -> Decision:
    # MANUAL_REVIEW takes precedence over INSUFFICIENT_EVIDENCE.
    if decision.state == DecisionState.MANUAL_REVIEW:
        return decision
    undecided = decision.state == DecisionState.INSUFFICIENT_EVIDENCE
    kept = [r for r in decision.reasons if undecided or r == Reason.COST_CEILING_EXCEEDED]
    return decision.model_copy(
        update={
            "state": DecisionState.INSUFFICIENT_EVIDENCE,
            "reasons": list(dict.fromkeys([finding.reason, *kept])),
            "release_action": ReleaseAction.BLOCK,
            "withheld": True,
            "advice": Advice(need="review", line=finding.remedy),
        }
    )
