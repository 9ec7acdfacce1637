"""Combines the decisions into a verdict, and says whether early stopping may end the run."""

from oloproof_gatekeeper.early_stopping import has_independent_cases
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.results import Decision, Finding, Verdict
from oloproof_gatekeeper.rules.exit_code import action_and_exit_code, release_action
from oloproof_gatekeeper.vocabulary import DecisionState, ExitCode, ReleaseAction


def reach_verdict(
    decisions: list[Decision],
    policy: ReleasePolicy,
    runs: list[Observations],
    findings: list[Finding],
) -> Verdict:
    """`runs` holds the candidate, then the baseline if there is one."""
    blocks_as_partial = policy.block_on_partial_run and not all(run.complete for run in runs)
    action, exit_code = action_and_exit_code(decisions, blocks_as_partial)
    # A finding about the whole run applies even when no rule was requested.
    run_findings = [] if decisions else [one.reason for one in findings if one.rule_ids is None]
    if run_findings and not blocks_as_partial:
        action = _action_if_all_withheld(policy)
        if action == ReleaseAction.BLOCK:
            exit_code = ExitCode.INSUFFICIENT_EVIDENCE
    decided = {decision.rule_id for decision in decisions}
    return Verdict(
        release_action=action,
        exit_code=exit_code,
        reasons=["partial_run", *run_findings] if blocks_as_partial else [*run_findings],
        decisions=decisions,
        rules_left=[rule.id for rule in policy.rules if rule.id not in decided],
        settled=_is_settled(decisions, runs[0], exit_code == ExitCode.FAIL),
    )


def _action_if_all_withheld(policy: ReleasePolicy) -> ReleaseAction:
    state = DecisionState.INSUFFICIENT_EVIDENCE
    actions = {release_action(state, policy.for_rule(rule), withheld=True) for rule in policy.rules}
    stricter = (ReleaseAction.BLOCK, ReleaseAction.WARN)
    return next((one for one in stricter if one in actions), ReleaseAction.ALLOW)


def _is_settled(decisions: list[Decision], candidate: Observations, has_failed: bool) -> bool:
    if not decisions:
        return False
    look = candidate.look
    if look and look.index < len(look.planned) - 1 and not has_independent_cases(candidate):
        return False
    return has_failed or all(map(_is_final, decisions))


def _is_final(decision: Decision) -> bool:
    """Whether no further case is needed. A reviewer or a labeller will need them all."""
    without_baseline = decision.evidence is None
    return without_baseline or decision.state in (DecisionState.PASS, DecisionState.FAIL)
