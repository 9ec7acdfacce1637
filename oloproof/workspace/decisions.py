"""Decides a stored run from its records and the project's terms, and from nothing else."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from oloproof.bundles.digests import RunFacts
from oloproof.bundles.format import SliceCounts
from oloproof.bundles.signatures import Claim
from oloproof.bundles.slice_counts import with_counted_slices
from oloproof.decisions.decide import decide, embedded_gatekeeper
from oloproof.decisions.early_stopping import followed_policy
from oloproof.decisions.findings import on_comparisons
from oloproof.decisions.notes import remark
from oloproof.decisions.result import GateResult
from oloproof.labels.judge_trust import JudgeTrust, with_trust
from oloproof.workspace.definitions import departures, with_own_trust
from oloproof.workspace.wire import OWN_SIGNER, Definition, RunSummary, WorkspaceProject
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.policy import GLOBAL, ComparisonRule, PolicyOptions, ReleasePolicy
from oloproof_gatekeeper.results import (
    Advice,
    Assessment,
    AssessmentRequest,
    Decision,
    Finding,
    Verdict,
)
from oloproof_gatekeeper.rules.withheld import undecidable
from oloproof_gatekeeper.vocabulary import Completeness, ExitCode, Reason, Trust
from oloproof_runner.egress import Egress
from oloproof_runner.engine.comparability import require_same_reading
from oloproof_runner.errors import ConfigError
from oloproof_runner.records import Run
from oloproof_runner.store import StoredRun

Standings = Callable[[WorkspaceProject, StoredRun, Observations], Mapping[str, JudgeTrust]]
_NEEDS_A_SAMPLE = (
    Reason.EVALUATOR_NOT_VALIDATED,
    Reason.EVALUATOR_RECALIBRATION_REQUIRED,
    Reason.JUDGE_NOT_VALIDATED_ON_SUITE,
)
_SEE_THE_NOTES = "The notes say what the workspace lacks."


@dataclass(frozen=True)
class WorkspaceTrust:
    """The trust and the labels that the judges of some runs have here."""

    project: WorkspaceProject
    standings: Standings
    runs: Sequence[StoredRun]

    def apply(self, run: Run, observed: Observations, policy: PolicyOptions | None) -> Observations:
        stored = next(one for one in self.runs if one.run.id == run.id)
        return with_trust(observed, self.standings(self.project, stored, observed))

    def explain(
        self, stored: StoredRun, observed: Observations, policy: PolicyOptions | None
    ) -> list[str]:
        """The judges' page says it, where reviewers cannot read it."""
        return []


def lacking(run_id: str) -> str:
    return (
        f"The workspace lacks the records of {run_id}. Push that run again, or restore the whole "
        "data folder from one backup."
    )


def unreadable(before: RunSummary, policy: ReleasePolicy | None) -> RunSummary:
    """What is left of a decision once the run's records are gone."""
    return before.model_copy(
        update={
            "verdict": undecidable(policy, _SEE_THE_NOTES),
            "metrics": [],
            "differences": [],
            "notes": [lacking(before.run_id)],
        }
    )


class RunMetadata(Model):
    """What the workspace knows of a run beside its records."""

    survey: RunFacts
    definition: Definition
    pushed_at: datetime
    pushed_by: str
    withheld: list[Egress]
    ran_here: bool
    labelled_elsewhere: list[str]
    """The criteria whose pushed figures rested on labels that the workspace did not collect."""
    signers: dict[str, list[Claim]] = {}
    """What each public key has proven, whether or not it is registered."""
    baseline_run_id: str | None = None
    tallies: dict[str, SliceCounts | None] = {}
    """Of the slices whose cases were withheld, beside that baseline."""


@dataclass(frozen=True)
class WorkspaceRun:
    stored: StoredRun
    receipt: RunMetadata

    def signer(self, project: WorkspaceProject, claim: Claim = "records") -> str | None:
        if self.receipt.ran_here:
            return OWN_SIGNER
        signers = self.receipt.signers
        return next(
            (n for n, key in project.runners.items() if claim in signers.get(key, ())), None
        )

    def believed(self, project: WorkspaceProject) -> StoredRun:
        """The run, with the trust that the workspace itself gives each evaluator."""
        run = with_own_trust(self.stored.run, self.receipt.definition, project.pin)
        return replace(self.stored, run=run)


@dataclass
class WorkspaceDecider:
    """One decision. Its notes say why anything was withheld, and what would release it."""

    project: WorkspaceProject
    candidate: WorkspaceRun
    baseline: WorkspaceRun | None
    previous: Definition | None
    """Of the project's run before this one."""
    standings: Standings
    lost_baseline: str | None = None
    """The run that it is to be compared with, if the records of that are gone."""
    findings: Sequence[Finding] = ()
    """What clients have reported about this pair of runs."""

    def __post_init__(self) -> None:
        self._notes: list[str] = []
        self._sides = [held for held in (self.candidate, self.baseline) if held]

    def outcome(self) -> GateResult:
        runs, policy = [self._as_planned(held) for held in self._sides], self.project.policy
        if policy is None:
            self._notes.append(
                "The workspace holds no policy for this project. An admin gives it one with "
                "`oloproof workspace policy set release.yaml`."
            )
        comparable = self._can_be_compared(runs)
        can_decide = policy and comparable and self._measures_what_is_pinned(policy)
        result = decide(
            runs[0],
            next(iter(runs[1:]), None) if comparable else None,
            policy,
            "all",
            trust=WorkspaceTrust(self.project, self.standings, runs),
            gatekeeper=self._assess,
            check=self._findings if can_decide else lambda _: (),
        )
        verdict = (result.verdict if can_decide else None) or self._undecidable(policy)
        advised = verdict.model_copy(update={"decisions": [*map(self._advised, verdict.decisions)]})
        assessment = result.assessment.model_copy(update={"verdict": advised})
        return replace(result, assessment=assessment).with_notes(map(remark, self._notes))

    def _can_be_compared(self, runs: Sequence[StoredRun]) -> bool:
        """A run that is stored must get a decision, so here a refusal is a note."""
        if self.lost_baseline:
            self._notes.append(lacking(self.lost_baseline))
            return False
        try:
            if self.baseline and self.project.policy:
                require_same_reading(runs[0], runs[1], self.project.policy)
        except ConfigError as error:
            self._notes.append(" ".join(str(error).replace("\n", ". ").split()))
            return False
        return True

    def _as_planned(self, held: WorkspaceRun) -> StoredRun:
        """A run that stopped early by another plan chose its own sample, and is only partial."""
        stored = held.believed(self.project)
        run = stored.run
        for one in run.evaluators if held is self.candidate else ():
            claimed = held.receipt.definition.evaluators[one.criterion].deterministic
            if claimed and one.trust != Trust.DETERMINISTIC:
                self._notes.append(
                    f"{one.criterion} is Python that declares `deterministic: true`. That counts "
                    f"here once an admin pins it: `oloproof workspace project pin {run.id}`."
                )
        if followed_policy(run, self.project.policy, self.candidate.stored.run):
            return stored
        self._notes.append(
            f"{run.id} stopped early by a plan that is not this workspace's. Run every case, or "
            "give both policies the same early_stopping settings."
        )
        partial = {
            "stopping": None,
            "completeness": Completeness.PARTIAL,
            "stop_reason": "stopped_by_another_plan",
        }
        return replace(stored, run=run.model_copy(update=partial))

    def _assess(self, question: AssessmentRequest) -> Assessment:
        """Where the policy does not fit the run, its metrics may still be measured."""
        for asked in (question, AssessmentRequest(candidate=question.candidate)):
            try:
                return embedded_gatekeeper(with_counted_slices(asked, self._tallies(asked)))
            except (ConfigError, ValueError, ArithmeticError) as error:
                self._notes.append(f"The evidence cannot be decided: {error!s:.500}")
        return Assessment(metrics=[])

    def _tallies(self, question: AssessmentRequest) -> dict[str, SliceCounts | None]:
        """A tally is the pusher's word, like an unsigned record, and counts only where those do."""
        receipt, baseline = self.candidate.receipt, self.baseline
        same_pair = baseline and baseline.stored.run.id == receipt.baseline_run_id
        if self.project.require_runners or not (
            same_pair and question.policy and question.baseline
        ):
            return {}
        ruled = {getattr(rule, "scope", GLOBAL) for rule in question.policy.rules} - {GLOBAL}
        return {
            scope: tally for scope, tally in receipt.tallies.items() if tally and scope in ruled
        }

    def _findings(self, question: AssessmentRequest) -> Iterator[Finding]:
        policy = question.policy
        assert policy is not None
        if doubts := list(self._doubts_on_execution()):
            self._notes += doubts
            remedy = "Run the suite again with --no-cache."
            if self.project.require_runners:
                remedy = "Run the suite on a runner that the workspace has registered."
            yield Finding(reason=Reason.EXECUTION_NOT_VERIFIED, remedy=remedy)
        if blind := sorted(self._rules_on_unknown_slices(question, policy)):
            yield Finding(
                reason=Reason.WORKSPACE_CANNOT_DECIDE, rule_ids=blind, remedy=_SEE_THE_NOTES
            )
        if unlabelled := sorted(self._rules_on_foreign_labels(question, policy)):
            remedy = "Have the workspace draw the sample, and label it in its queue."
            yield Finding(reason=Reason.PPI_NOT_VERIFIED, rule_ids=unlabelled, remedy=remedy)
        # They name the rules of the pusher's policy.
        yield from (on_comparisons(finding, policy) for finding in self.findings)
        pushed = self.candidate.receipt.baseline_run_id
        if self.baseline and self.baseline.stored.run.id == pushed != self.project.baseline_run_id:
            self._notes.append(f"The pusher chose the baseline, {pushed}.")

    def _undecidable(self, policy: ReleasePolicy | None) -> Verdict:
        verdict = undecidable(policy, _SEE_THE_NOTES)
        is_whole = self.candidate.stored.run.completeness == Completeness.COMPLETE
        if is_whole or (policy and not policy.block_on_partial_run):
            return verdict
        # A run that was cut short is reported before any want of evidence.
        cut_short = {"exit_code": ExitCode.INCOMPLETE, "reasons": [*verdict.reasons, "partial_run"]}
        return verdict.model_copy(update=cut_short)

    def _advised(self, decision: Decision) -> Decision:
        """Replace the gatekeeper's advice where following it would change nothing here."""
        lacks_baseline = isinstance(decision.rule, ComparisonRule) and not self.baseline
        match decision.reasons:
            case [Reason.INTERVAL_UNAVAILABLE] if lacks_baseline:
                line = "An admin names a baseline with `oloproof workspace project set --baseline`."
                if not self.candidate.receipt.ran_here:
                    line += " Or push a run that `gate` compared with one."
                advice = Advice(need="baseline", line=line)
            case [first, *_] if first in _NEEDS_A_SAMPLE:
                line = "Draw a sample of a pushed run, and label it in the workspace's queue."
                advice = Advice(need="labels", line=line)
            case [Reason.JUDGE_MISSES_NOT_MEASURED, *_] if decision.advice:
                how = "Here, push that run, draw a sample of it, and label it in the queue."
                line = f"{decision.advice.line} {how}"
                advice = decision.advice.model_copy(update={"line": line})
            case _ if decision.advice and decision.advice.more_labels:
                line = f"{decision.advice.line} A run gets only one sample, so push another."
                advice = decision.advice.model_copy(update={"line": line})
            case _:
                return decision
        return decision.model_copy(update={"advice": advice})

    def _measures_what_is_pinned(self, policy: ReleasePolicy) -> bool:
        defined, pin = self.candidate.receipt.definition, self.project.pin
        if pin is None:
            self._notes.append(
                "Nothing is pinned, so the run chose its own cases, evaluators and metrics."
            )
            if self.previous and (found := list(departures(defined, self.previous, policy))):
                self._notes.append(f"Changed since {self.previous.run_id}: {'; '.join(found)}.")
            return True
        if found := list(departures(defined, pin, policy)):
            self._notes.append(
                f"This run differs from the pinned {pin.run_id} in: {'; '.join(found)}. An admin "
                f"accepts that with `oloproof workspace project pin {defined.run_id}`."
            )
        return not found

    def _doubts_on_execution(self) -> Iterator[str]:
        project = self.project
        for held in self._sides:
            run_id, n_reused = held.stored.run.id, held.receipt.survey.n_reused
            if project.require_runners and not held.signer(project):
                yield (
                    f"{run_id} has no valid signature of a registered runner. Run it on one, with "
                    "OLOPROOF_RUNNER_KEY set."
                )
            # A runner that signs reuses nothing, since anyone could have written its cache.
            if n_reused and (project.forbid_reuse or project.require_runners):
                yield f"{run_id} reused {n_reused:,} results. Run it again with --no-cache."

    def _rules_on_unknown_slices(
        self, question: AssessmentRequest, policy: ReleasePolicy
    ) -> set[str]:
        tallied = self._tallies(question)
        blind = {
            rule.id
            for rule in (policy.rules if self.baseline else ())
            if isinstance(rule, ComparisonRule)
            and rule.scope not in (GLOBAL, *tallied)
            and not all(self._knows_slice(held, rule.scope) for held in self._sides)
        }
        # The correction of a family makes each of its rules depend on the others.
        blind.update(*(family.rules for family in policy.families if blind & set(family.rules)))
        if blind:
            self._notes.append(
                f"The workspace cannot tell which cases {', '.join(sorted(blind))} rest on. List "
                "raw_inputs in `egress:` for a slice of metadata, else raw_outputs and artifacts."
            )
        return blind

    def _knows_slice(self, held: WorkspaceRun, scope: str) -> bool:
        of_rows = scope.startswith("slice/metadata.")
        needed = {Egress.RAW_INPUTS} if of_rows else {Egress.RAW_OUTPUTS, Egress.ARTIFACTS}
        signer = held.signer(self.project, "row_slices" if of_rows else "call_slices")
        is_signed = bool(signer) or not self.project.require_runners
        return is_signed and needed.isdisjoint(held.receipt.withheld)

    def _rules_on_foreign_labels(
        self, question: AssessmentRequest, policy: ReleasePolicy
    ) -> set[str]:
        run = question.candidate
        foreign = {
            criterion
            for criterion in self.candidate.receipt.labelled_elsewhere
            if not run.series[criterion].labels
        }
        metrics = {spec.id for spec in run.metrics if foreign.intersection(spec.series)}
        return {
            rule.id
            for rule in policy.rules
            if rule.metric in metrics
            and (rule.kind == "interval_threshold" or getattr(rule, "judge_bias_bar", None))
        }
