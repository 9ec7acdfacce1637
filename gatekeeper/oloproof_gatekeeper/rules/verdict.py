"""From decisions to a release action, an exit code, and whether a run may stop."""

from oloproof_gatekeeper.early_stopping import has_independent_cases
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.policy import PolicyOptions, ReleasePolicy
from oloproof_gatekeeper.results import Decision, Finding, Verdict
from oloproof_gatekeeper.vocabulary import DecisionState, ExitCode, ReleaseAction


def release_action(
    state: DecisionState, policy: PolicyOptions, withheld: bool = False
) -> ReleaseAction:
    """A withheld decision may be a FAIL, so it gets the sterner of the two states' actions."""
    states = {state, DecisionState.FAIL} if withheld else {state}
    if states.intersection(policy.block_on):
        return ReleaseAction.BLOCK
    return ReleaseAction.WARN if states.intersection(policy.warn_on) else ReleaseAction.ALLOW


def reach_verdict(
    decisions: list[Decision],
    policy: ReleasePolicy,
    runs: list[Observations],
    findings: list[Finding],
) -> Verdict:
    """`runs` holds the candidate, then the baseline if there is one."""
    blocks_as_partial = policy.block_on_partial_run and not all(run.complete for run in runs)
    action, exit_code = outcome(decisions, blocks_as_partial)
    # A doubt about the whole run holds even where no rule was asked about.
    unheard = [] if decisions else [one.reason for one in findings if one.rule_ids is None]
    if unheard and not blocks_as_partial:
        action = release_action(DecisionState.INSUFFICIENT_EVIDENCE, policy, withheld=True)
        if action == ReleaseAction.BLOCK:
            exit_code = ExitCode.INSUFFICIENT_EVIDENCE
    decided = {decision.rule_id for decision in decisions}
    return Verdict(
        release_action=action,
        exit_code=exit_code,
        reasons=["partial_run", *unheard] if blocks_as_partial else [*unheard],
        decisions=decisions,
        rules_left=[rule.id for rule in policy.rules if rule.id not in decided],
        settled=_is_settled(decisions, runs[0], exit_code == ExitCode.FAIL),
    )


def outcome(decisions: list[Decision], blocks_as_partial: bool) -> tuple[ReleaseAction, ExitCode]:
    blocking = {d.state for d in decisions if d.release_action == ReleaseAction.BLOCK}
    precedence = {
        ExitCode.FAIL: DecisionState.FAIL in blocking,
        ExitCode.INCOMPLETE: blocks_as_partial,
        ExitCode.MANUAL_REVIEW: DecisionState.MANUAL_REVIEW in blocking,
        ExitCode.INSUFFICIENT_EVIDENCE: DecisionState.INSUFFICIENT_EVIDENCE in blocking,
    }
    for exit_code, applies in precedence.items():
        if applies:
            return ReleaseAction.BLOCK, exit_code
    warns = any(decision.release_action == ReleaseAction.WARN for decision in decisions)
    return ReleaseAction.WARN if warns else ReleaseAction.ALLOW, ExitCode.NOT_BLOCKED


def _is_settled(decisions: list[Decision], candidate: Observations, has_failed: bool) -> bool:
    if not decisions:
        return False
    look = candidate.look
    if look and look.index < len(look.planned) - 1 and not has_independent_cases(candidate):
        return False
    return has_failed or all(map(_is_final, decisions))


def _is_final(decision: Decision) -> bool:
    """A rule that waits for a person or for labels is not: they will need the cases."""
    without_baseline = decision.evidence is None
    return without_baseline or decision.state in (DecisionState.PASS, DecisionState.FAIL)
