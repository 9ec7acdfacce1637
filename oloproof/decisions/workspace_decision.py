"""The workspace's decision on a pushed run, as a gate keeps it beside its own."""

from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.policy import needs_baseline
from oloproof_gatekeeper.results import Decision, Verdict
from oloproof_gatekeeper.rules.signoff import Approval
from oloproof_gatekeeper.vocabulary import REVIEW_REASONS, DecisionState, ExitCode, Reason

_PRECEDENCE = (
    ExitCode.FAIL,
    ExitCode.INCOMPLETE,
    ExitCode.MANUAL_REVIEW,
    ExitCode.INSUFFICIENT_EVIDENCE,
)


class WorkspaceDecision(Model):
    url: str
    """The run's page. It is built from the address that was logged in to, not from a reply."""
    verdict: Verdict
    """Its release action and exit code are those after any approvals."""
    baseline_run_id: str | None = None
    approvals: tuple[Approval, ...] = ()
    signed_off: bool = False
    awaits_approval: bool = False
    notes: tuple[str, ...] = ()

    @property
    def exit_code(self) -> ExitCode:
        return self.verdict.exit_code

    def combined_with(self, local: ExitCode) -> ExitCode:
        """Return the code of a gate that blocks if either side does."""
        both = (local, self.exit_code)
        return next((code for code in _PRECEDENCE if code in both), max(both))

    def approvals_for(self, local: Verdict, baseline_run_id: str | None) -> list[Approval]:
        """Return a sign-off's approvals, limited to the local blocks that its approvers saw."""
        if not self.signed_off:
            return []
        theirs = {one.rule_id: one for one in self.verdict.decisions}
        same_baseline = baseline_run_id == self.baseline_run_id
        unseen = {
            one.rule_id
            for one in local.decisions
            if not _was_seen(one, theirs.get(one.rule_id), same_baseline)
        }
        # Whatever they approved, a person has consented to this release.
        required = {Reason.APPROVAL_REQUIRED.value}.intersection(local.reasons)
        return [
            one.model_copy(update={"rules": sorted(rules), "source": "workspace"})
            for one in self.approvals
            if (rules := set(one.rules) - unseen | required)
        ]


def _was_seen(local: Decision, there: Decision | None, same_baseline: bool) -> bool:
    """Whether the workspace showed this decision or a worse one. The policies may differ."""
    if set(local.reasons).issubset(REVIEW_REASONS):
        return True  # The findings were pushed with the run.
    if there is None or (there.metric, there.rule.kind) != (local.metric, local.rule.kind):
        return False
    if there.rule.scope != local.rule.scope:
        return False
    if needs_baseline(local.rule) and not same_baseline:
        return False
    return there.state in (local.state, DecisionState.FAIL)
