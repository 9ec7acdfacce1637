"""From decisions to a release action, an exit code, and whether a run may stop."""

from oloproof_gatekeeper.looks import has_independent_cases
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.policy import PolicyOptions, ReleasePolicy
from oloproof_gatekeeper.results import Decision, Verdict
from oloproof_gatekeeper.vocabulary import DecisionState, ExitCode, ReleaseAction


def release_action(state: DecisionState, policy: PolicyOptions) -> ReleaseAction:
    if state in policy.block_on:
        return ReleaseAction.BLOCK
    return ReleaseAction.WARN if state in policy.warn_on else ReleaseAction.ALLOW


def reach_verdict(
    decisions: list[Decision], policy: ReleasePolicy, runs: list[Observations]
) -> Verdict:
    """`runs` holds the candidate, then the baseline if there is one."""
    blocking = {d.state for d in decisions if d.release_action == ReleaseAction.BLOCK}
    blocks_as_partial = policy.block_on_partial_run and not all(run.complete for run in runs)
    precedence = {
        ExitCode.FAIL: DecisionState.FAIL in blocking,
        ExitCode.INCOMPLETE: blocks_as_partial,
        ExitCode.MANUAL_REVIEW: DecisionState.MANUAL_REVIEW in blocking,
        ExitCode.INSUFFICIENT_EVIDENCE: DecisionState.INSUFFICIENT_EVIDENCE in blocking,
        ExitCode.NOT_BLOCKED: True,
    }
    exit_code = next(code for code, applies in precedence.items() if applies)
    warns = any(decision.release_action == ReleaseAction.WARN for decision in decisions)
    unblocked = ReleaseAction.WARN if warns else ReleaseAction.ALLOW
    decided = {decision.rule_id for decision in decisions}
    return Verdict(
        release_action=ReleaseAction.BLOCK if exit_code else unblocked,
        exit_code=exit_code,
        reasons=["partial_run"] if blocks_as_partial else [],
        decisions=decisions,
        rules_left=[rule.id for rule in policy.rules if rule.id not in decided],
        settled=_is_settled(decisions, runs[0], DecisionState.FAIL in blocking),
    )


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
