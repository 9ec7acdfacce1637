"""Takes back decisions that a workspace cannot stand behind."""

from collections.abc import Collection

from oloproof_gatekeeper.policy import PolicyOptions, ReleasePolicy
from oloproof_gatekeeper.results import Advice, Decision, MetricResult, Verdict
from oloproof_gatekeeper.verdict import outcome, release_action
from oloproof_gatekeeper.vocabulary import DecisionState, ExitCode, Reason, ReleaseAction

_REMEDIES = {
    Reason.PPI_NOT_VERIFIED: "Have the workspace draw the sample, and label it in its queue.",
    Reason.EXECUTION_NOT_VERIFIED: "Run the suite on a runner that the workspace has registered.",
    Reason.WORKSPACE_CANNOT_DECIDE: "Give the workspace the policy, and push the run again.",
}


def withhold(
    verdict: Verdict | None, policy: ReleasePolicy | None, reasons: Collection[Reason]
) -> Verdict:
    """Turn decisions into INSUFFICIENT_EVIDENCE, and work out the exit code again.

    `ppi_not_verified` touches only the decisions that rest on labels; the other two touch all.
    With no policy, or no verdict because the evidence was unreadable, the release is blocked.
    """
    if strays := set(reasons) - set(_REMEDIES):
        raise ValueError(f"{', '.join(sorted(strays))} cannot withhold a decision")
    if verdict is None or policy is None:
        return Verdict(
            release_action=ReleaseAction.BLOCK,
            exit_code=ExitCode.INSUFFICIENT_EVIDENCE,
            reasons=["workspace_cannot_decide"],
            decisions=[
                _withheld(decision, [Reason.WORKSPACE_CANNOT_DECIDE], ReleaseAction.BLOCK)
                for decision in (_unread(policy) if policy else [])
            ],
        )
    return _with(verdict, [_reconsider(one, policy, reasons) for one in verdict.decisions])


def withhold_rules(
    verdict: Verdict, policy: ReleasePolicy, reason: Reason, rule_ids: Collection[str]
) -> Verdict:
    """Withhold the decisions of those rules alone, whatever they rest on."""
    action = release_action(DecisionState.INSUFFICIENT_EVIDENCE, policy)
    decisions = [
        _withheld(one, [reason], action)
        if one.rule_id in rule_ids and one.state != DecisionState.MANUAL_REVIEW
        else one
        for one in verdict.decisions
    ]
    return _with(verdict, decisions)


def _with(verdict: Verdict, decisions: list[Decision]) -> Verdict:
    action, exit_code = outcome(decisions, "partial_run" in verdict.reasons)
    changes = {"decisions": decisions, "release_action": action, "exit_code": exit_code}
    return verdict.model_copy(update=changes)


def _unread(policy: ReleasePolicy) -> list[Decision]:
    state, action = DecisionState.INSUFFICIENT_EVIDENCE, ReleaseAction.BLOCK
    return [
        Decision(rule=rule, state=state, reasons=[], release_action=action, evidence=None)
        for rule in policy.rules
    ]


def _reconsider(decision: Decision, policy: PolicyOptions, reasons: Collection[Reason]) -> Decision:
    evidence = decision.evidence
    is_corrected = isinstance(evidence, MetricResult) and evidence.ppi is not None
    reads_labels = (is_corrected and decision.rule.kind != "observed_count") or bool(
        getattr(decision.rule, "judge_bias_bar", None)
    )
    found = [
        reason
        for reason in _REMEDIES
        if reason in reasons and (reads_labels or reason != Reason.PPI_NOT_VERIFIED)
    ]
    # A call for review comes before any want of evidence.
    if not found or decision.state == DecisionState.MANUAL_REVIEW:
        return decision
    return _withheld(decision, found, release_action(DecisionState.INSUFFICIENT_EVIDENCE, policy))


def _withheld(decision: Decision, reasons: list[Reason], action: ReleaseAction) -> Decision:
    undecided = decision.state == DecisionState.INSUFFICIENT_EVIDENCE
    kept = [r for r in decision.reasons if undecided or r == Reason.COST_CEILING_EXCEEDED]
    return decision.model_copy(
        update={
            "state": DecisionState.INSUFFICIENT_EVIDENCE,
            "reasons": list(dict.fromkeys([*reasons, *kept])),
            "release_action": action,
            "advice": Advice(need="review", line=_REMEDIES[reasons[0]]),
        }
    )
