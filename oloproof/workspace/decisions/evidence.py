"""The inputs of one decision."""

from collections.abc import Sequence
from dataclasses import dataclass

from oloproof.bundles.format import SliceCounts
from oloproof.bundles.slice_counts import decide_every_rule, rules_on
from oloproof.workspace.runs import WorkspaceRun
from oloproof.workspace.wire import Definition, WorkspaceProject
from oloproof_gatekeeper.policy import needs_baseline
from oloproof_gatekeeper.results import AssessmentRequest, Finding


@dataclass(frozen=True)
class Evidence:
    project: WorkspaceProject
    candidate: WorkspaceRun
    baseline: WorkspaceRun | None
    lost_baseline_id: str | None
    """The run to compare with, if its records are gone."""
    previous: Definition | None
    """What the project's run before this one measured."""
    reported_findings: Sequence[Finding]
    """What clients have reported about this candidate and baseline."""
    review_findings: Sequence[Finding]
    """What only a person can resolve about the candidate."""

    @property
    def runs(self) -> list[WorkspaceRun]:
        """The candidate, then the baseline if there is one."""
        return [run for run in (self.candidate, self.baseline) if run]

    @property
    def is_first_run(self) -> bool:
        """Whether the comparison rules are left out, since no run could be the baseline."""
        has_baseline = self.baseline or self.lost_baseline_id or self.project.baseline_run_id
        return self.candidate.metadata.is_first_run and not has_baseline

    @property
    def uses_pushed_baseline(self) -> bool:
        return bool(self.baseline and self.baseline.id == self.candidate.metadata.baseline_run_id)

    def slice_counts(self, request: AssessmentRequest) -> dict[str, SliceCounts | None]:
        """Return the pusher's counts for the withheld slices that the policy has rules on.

        The counts are not signed, so they are used only where unsigned records are.
        """
        pushed = {} if self.project.require_runners else self.candidate.metadata.tallies
        return {
            scope: counts
            for scope, counts in pushed.items()
            if counts
            if self.uses_pushed_baseline or not any(map(needs_baseline, rules_on(request, scope)))
            if decide_every_rule(request, scope, counts)
        }
