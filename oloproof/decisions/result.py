"""The result of a gate."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

from oloproof.decisions.base_terms import BaseTerms
from oloproof.decisions.notes import Note, NoteKind
from oloproof.decisions.reviews import Reviews
from oloproof.decisions.workspace_decision import WorkspaceDecision
from oloproof_gatekeeper.policy import ReleasePolicy, SignoffPolicy, needs_baseline
from oloproof_gatekeeper.results import Assessment, AssessmentRequest, Verdict
from oloproof_gatekeeper.rules.signoff import Approval, SignoffStatus, apply_approvals
from oloproof_gatekeeper.vocabulary import DecisionState, ExitCode, ReleaseAction
from oloproof_runner.store import StoredRun
from oloproof_runner.values import jsontext

Rules = Literal["run", "comparison", "all"]
"""Which of a policy's rules are decided: those on one run, those on two, or both kinds."""


def policy_digest(policy: ReleasePolicy) -> str:
    return jsontext.digest(policy.model_dump(mode="json"))


def may_be_a_regression(verdict: Verdict | None) -> bool:
    """Return whether the verdict blocked on a rule that a regression could explain.

    Such a run becomes a baseline only when it is named, or else a second gate would compare the
    regression with itself. A run that lacked only a baseline, or more cases for a floor, can be
    the first baseline.
    """
    return any(
        one.state == DecisionState.FAIL
        or one.withheld
        or (needs_baseline(one.rule) and one.evidence is not None)
        for one in (verdict.decisions if verdict else ())
        if one.release_action == ReleaseAction.BLOCK
    )


@dataclass(frozen=True)
class GateResult:
    """A run, its baseline if it has one, and the gatekeeper's assessment of them."""

    candidate: StoredRun
    baseline: StoredRun | None
    request: AssessmentRequest
    assessment: Assessment
    cut_short: bool = False
    """Whether the run did not finish, so that no gate was evaluated."""
    notes: tuple[Note, ...] = ()
    undelivered: tuple[str, ...] = ()
    """Each report or push that was asked for and failed. Any of them turns exit 0 into 5."""
    workspace: WorkspaceDecision | None = None
    approvals: tuple[Approval, ...] = ()
    """The approvals that were given for this evidence. `signoff` says which of them count."""
    reviews: Reviews | None = None
    """Set for the gate of a pull request, or of the commit that merges one."""
    signoff_arguments: tuple[str, ...] | None = None
    """What `oloproof signoff` needs to find this gate. None where that command cannot lift it."""

    base_terms: BaseTerms | None = None
    """Set if the run's terms differ from those of the base that it was gated against."""
    counted_slices: tuple[str, ...] = ()
    """The slices whose members in `request` only stand in for a bundle's counts."""

    def with_reviews(self, reviews: Reviews) -> Self:
        """Return the result with a pull request's approvals in place of any others."""
        reviews = reviews.for_run(self.candidate.run.provenance)
        approvals = reviews.approvals_for(self.verdict)
        return replace(self, reviews=reviews, approvals=approvals, signoff_arguments=None)

    def with_workspace(self, decision: WorkspaceDecision | None) -> Self:
        """Return the result with the workspace's decision, whose sign-off counts here too."""
        if decision is None or self.verdict is None:
            return replace(self, workspace=decision)
        given = decision.approvals_for(
            self.verdict, self.baseline.run.id if self.baseline else None
        )
        return replace(self, workspace=decision, approvals=(*self.approvals, *given))

    def with_notes(self, notes: Iterable[Note]) -> Self:
        return replace(self, notes=(*notes, *self.notes))

    def noted(self, kind: NoteKind) -> list[str]:
        return [note.text for note in self.notes if note.kind == kind]

    @property
    def relaxations(self) -> list[str]:
        """Each way in which the policy is less strict than the base policy."""
        found = self.base_terms.changes.relaxations if self.base_terms else []
        return list(dict.fromkeys([*self.noted(NoteKind.POLICY_RELAXED), *found]))

    @property
    def verdict(self) -> Verdict | None:
        return self.assessment.verdict

    @property
    def signoff_policy(self) -> SignoffPolicy:
        """The `signoff:` that applies. A pull request's own never does."""
        sources = (self.reviews, self.base_terms, self.request.policy)
        return next((one.signoff for one in sources if one and one.signoff), SignoffPolicy())

    @cached_property
    def signoff(self) -> SignoffStatus | None:
        """The verdict after its approvals. None if there is no verdict."""
        if self.verdict is None or self.cut_short:
            return None
        runs = [stored.run for stored in (self.candidate, self.baseline) if stored]
        return apply_approvals(
            self.verdict,
            self.request.findings,
            self.signoff_policy,
            self.approvals,
            complete=all(run.completeness == "COMPLETE" for run in runs),
            seen=self.reviews.seen if self.reviews else None,
        )

    @property
    def signed_off(self) -> bool:
        """Whether the verdict blocks, and approvals lift all of it."""
        return bool(self.signoff and self.signoff.signed_off)

    @property
    def local_exit_code(self) -> ExitCode:
        """The exit code without the workspace's decision or any failed delivery."""
        if self.cut_short:
            return ExitCode.INCOMPLETE
        return self.signoff.exit_code if self.signoff else ExitCode.NOT_BLOCKED

    @property
    def exit_code(self) -> ExitCode:
        code = self.local_exit_code
        if self.workspace and not self.cut_short:
            code = self.workspace.combined_with(code)
        return code or (ExitCode.INCOMPLETE if self.undelivered else code)

    @property
    def has_workspaces_code(self) -> bool:
        """Whether the exit code is that of a block in the workspace, and not the local one."""
        code = self.workspace and self.workspace.exit_code
        return bool(code) and code == self.exit_code != self.local_exit_code

    @property
    def release_action(self) -> ReleaseAction | None:
        if self.exit_code:
            return ReleaseAction.BLOCK
        return self.signoff.release_action if self.signoff else None

    @property
    def id(self) -> str:
        """A digest of the runs, the policy and the rules. For two runs, the comparison's id."""
        policy = self.request.policy
        runs = [run.run.id for run in (self.candidate, self.baseline) if run]
        return jsontext.digest([runs, policy and policy_digest(policy), self.request.rules])
