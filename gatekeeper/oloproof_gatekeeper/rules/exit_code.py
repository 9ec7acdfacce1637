"""The release action of each decision, and the exit code of all of them together."""

from oloproof_gatekeeper.policy import PolicyOptions
from oloproof_gatekeeper.results import Decision
from oloproof_gatekeeper.vocabulary import DecisionState, ExitCode, ReleaseAction


def release_action(
    state: DecisionState, policy: PolicyOptions, withheld: bool = False
) -> ReleaseAction:
    """Return the policy's action for a state. A withheld decision also gets that of FAIL."""
    states = {state, DecisionState.FAIL} if withheld else {state}
    if states.intersection(policy.block_on):
        return ReleaseAction.BLOCK
    return ReleaseAction.WARN if states.intersection(policy.warn_on) else ReleaseAction.ALLOW


def action_and_exit_code(
    decisions: list[Decision], blocks_as_partial: bool
) -> tuple[ReleaseAction, ExitCode]:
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
