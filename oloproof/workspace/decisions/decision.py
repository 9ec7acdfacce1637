"""Makes one decision. A stored run must get a verdict, so problems become notes, not errors."""

from collections.abc import Sequence
from dataclasses import replace

from oloproof.bundles.slice_counts import with_counted_slices
from oloproof.decisions.decide import decide, embedded_gatekeeper
from oloproof.decisions.early_stopping import followed_policy
from oloproof.decisions.notes import Note, NoteKind, remark
from oloproof.decisions.result import GateResult
from oloproof.workspace.decisions.advice import with_workspace_advice
from oloproof.workspace.decisions.evidence import Evidence
from oloproof.workspace.decisions.findings import SEE_THE_NOTES, workspace_findings
from oloproof.workspace.decisions.trust import WorkspaceTrust
from oloproof.workspace.definitions import differences
from oloproof.workspace.runs import WorkspaceRun, lost_records_message
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.results import Assessment, AssessmentRequest, Finding, Verdict
from oloproof_gatekeeper.rules.withheld import undecidable
from oloproof_gatekeeper.vocabulary import Completeness, ExitCode, Trust
from oloproof_runner.engine.comparability import require_same_reading
from oloproof_runner.errors import ConfigError
from oloproof_runner.store import StoredRun

_FIRST_RUN = Note(
    kind=NoteKind.FIRST_RUN,
    text="The workspace had no usable run of another commit, so this one needs no baseline.",
)


def decide_evidence(evidence: Evidence, trust: WorkspaceTrust) -> GateResult:
    """Return the result, with notes on why any rule was withheld and what would release it."""
    return _RunDecision(evidence, trust).result()


class _RunDecision:
    """The steps of a decision, and the notes that they collect."""

    def __init__(self, evidence: Evidence, trust: WorkspaceTrust) -> None:
        self._evidence, self._trust = evidence, trust
        self._project, self._candidate = evidence.project, evidence.candidate
        self._notes: list[str] = []

    def result(self) -> GateResult:
        runs, policy = [self._as_accepted(run) for run in self._evidence.runs], self._project.policy
        if policy is None:
            self._notes.append(
                "The workspace holds no policy for this project. An admin can set one with "
                "`oloproof workspace policy set release.yaml`."
            )
        comparable = self._can_be_compared(runs)
        can_decide = policy and comparable and self._matches_pin(policy)
        result = decide(
            runs[0],
            next(iter(runs[1:]), None) if comparable else None,
            policy,
            "run" if self._evidence.is_first_run else "all",
            trust=self._trust,
            gatekeeper=self._assess,
            check=self._findings if can_decide else lambda _: (),
        )
        verdict = (result.verdict if can_decide else None) or self._undecidable(policy)
        verdict = with_workspace_advice(verdict, self._evidence)
        assessment = result.assessment.model_copy(update={"verdict": verdict})
        notes = [*[_FIRST_RUN] * self._evidence.is_first_run, *map(remark, self._notes)]
        return replace(result, assessment=assessment).with_notes(notes)

    def _as_accepted(self, run: WorkspaceRun) -> StoredRun:
        """Return the run with the trust and the completeness that the workspace accepts."""
        stored = run.with_workspace_trust(self._project)
        for one in stored.run.evaluators if run is self._candidate else ():
            claimed = run.metadata.definition.evaluators[one.criterion].deterministic
            if claimed and one.trust != Trust.DETERMINISTIC:
                how = "is a Python evaluator that declares `deterministic: true`"
                how = "was imported as a scorer that calls no model" if stored.run.imported else how
                self._notes.append(
                    f"{one.criterion} {how}. The workspace accepts that once an admin pins it with "
                    f"`oloproof workspace project pin {run.id}`."
                )
        if followed_policy(stored.run, self._project.policy, self._candidate.stored.run):
            return stored
        # A run that stopped early by another plan chose its own sample, so it counts as partial.
        self._notes.append(
            f"{run.id} stopped early under settings that differ from the workspace's policy. Run "
            "every case, or give both policies the same early_stopping settings."
        )
        partial = {
            "stopping": None,
            "completeness": Completeness.PARTIAL,
            "stop_reason": "stopped_by_another_plan",
        }
        return replace(stored, run=stored.run.model_copy(update=partial))

    def _can_be_compared(self, runs: Sequence[StoredRun]) -> bool:
        if self._evidence.lost_baseline_id:
            self._notes.append(lost_records_message(self._evidence.lost_baseline_id))
            return False
        try:
            if self._evidence.baseline and self._project.policy:
                require_same_reading(runs[0], runs[1], self._project.policy)
        except ConfigError as error:
            self._notes.append(" ".join(str(error).replace("\n", ". ").split()))
            return False
        return True

    def _matches_pin(self, policy: ReleasePolicy) -> bool:
        definition, pin = self._candidate.metadata.definition, self._project.pin
        if pin is None:
            self._notes.append(
                "Nothing is pinned, so the run chose its own cases, evaluators and metrics."
            )
            previous = self._evidence.previous
            if previous and (changes := list(differences(definition, previous, policy))):
                self._notes.append(f"Changed since {previous.run_id}: {'; '.join(changes)}.")
            return True
        if changes := list(differences(definition, pin, policy)):
            self._notes.append(
                f"This run differs from the pinned {pin.run_id} in: {'; '.join(changes)}. An admin "
                f"can accept the change with `oloproof workspace project pin {definition.run_id}`."
            )
        return not changes

    def _findings(self, request: AssessmentRequest) -> list[Finding]:
        findings, notes = workspace_findings(self._evidence, request)
        self._notes += notes
        return findings

    def _assess(self, request: AssessmentRequest) -> Assessment:
        """Ask the gatekeeper. If the policy does not fit the run, ask for the metrics alone."""
        for attempt in (request, AssessmentRequest(candidate=request.candidate)):
            try:
                counts = self._evidence.slice_counts(attempt)
                return embedded_gatekeeper(with_counted_slices(attempt, counts))
            except (ConfigError, ValueError, ArithmeticError) as error:
                note = f"The run cannot be decided: {error!s:.500}"
                if note not in self._notes:
                    self._notes.append(note)
        return Assessment(metrics=[])

    def _undecidable(self, policy: ReleasePolicy | None) -> Verdict:
        verdict = undecidable(policy, SEE_THE_NOTES)
        is_complete = self._candidate.stored.run.completeness == Completeness.COMPLETE
        if is_complete or (policy and not policy.block_on_partial_run):
            return verdict
        # The exit code of a partial run takes precedence over that of insufficient evidence.
        partial = {"exit_code": ExitCode.INCOMPLETE, "reasons": [*verdict.reasons, "partial_run"]}
        return verdict.model_copy(update=partial)
