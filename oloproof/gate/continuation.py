"""What a gate takes over from earlier runs, with `--resume` or `--merge`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from oloproof.decisions.early_stopping import followed_policy
from oloproof.decisions.notes import Note, remark
from oloproof.decisions.result import GateResult
from oloproof.gate.baselines import is_python
from oloproof.gate.complete_runs import CompleteRun
from oloproof.gate.context import ProjectContext
from oloproof.gate.earlier_runs import EarlierRun, EarlierRuns, difference, is_run_as_baseline
from oloproof.gate.pipeline import Pipeline, PlannedRun
from oloproof.gate.unproven_variables import unproven_variables
from oloproof_gatekeeper.vocabulary import Completeness, RunStatus
from oloproof_runner.cache.changes import changed_files
from oloproof_runner.config.project import Project
from oloproof_runner.engine.interface import Listener
from oloproof_runner.engine.merged import MergingRunner
from oloproof_runner.store import StoredRun


@dataclass
class Continuation:
    """The earlier runs whose results stand. With none, the gate runs every case."""

    runs: list[StoredRun] = field(default_factory=list)
    baselines: list[StoredRun] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    complete: CompleteRun | None = None
    """A run to decide again."""
    ended: CompleteRun | None = None
    """For a resume: the last run if it is complete, even if it may not be decided again."""
    after_outage: bool = False
    is_merge: bool = False
    is_proven: bool = False
    """For a merge: whether the shards ran today's system, so that it need not be loaded."""
    has_every_shard: bool = True

    @classmethod
    def of(cls, finder: EarlierRuns, earlier: Sequence[EarlierRun]) -> "Continuation":
        loaded = list(map(finder.load, earlier))
        return cls([run for run, _ in loaded], [one for _, one in loaded if one])

    @property
    def rescored(self) -> StoredRun | None:
        """A stored baseline that an earlier gate of this commit scored with today's evaluators."""
        baseline = self.complete and self.complete.baseline
        return baseline if baseline and baseline.run.rescores else None

    def applied_to(self, context: ProjectContext, pipeline: Pipeline) -> Pipeline:
        """Return the pipeline with the earlier runs to continue."""
        if not self.runs:
            return pipeline
        runner, baseline = pipeline.runner, pipeline.baseline if self.has_every_shard else None
        candidate = self._continuing(pipeline.candidate, self.runs)
        if self.is_merge and not isinstance(baseline, PlannedRun):
            if self.is_proven or not self.has_every_shard:
                candidate = replace(candidate, listener=Listener())  # It has no calls to show.
                runner = MergingRunner(
                    context.store, context.runner_context, has_every_shard=self.has_every_shard
                )
        elif isinstance(baseline, PlannedRun):
            planned = baseline.project
            # A stored baseline that was scored again is no run of this one.
            alike = [b for b in self.baselines if baseline.answers_of or not b.run.rescores]
            if unproven_variables(planned):
                alike = [b for b in alike if b.run.id not in context.store.fetched_ids()]
            baseline = self._continuing(baseline, [b for b in alike if _is(b, planned)])
        return replace(pipeline, runner=runner, candidate=candidate, baseline=baseline)

    def _continuing(self, planned: PlannedRun, runs: Sequence[StoredRun]) -> PlannedRun:
        ids = tuple(one.run.id for one in runs)
        part = replace(
            planned.part, continues=ids, is_merge=self.is_merge, after_outage=self.after_outage
        )
        return replace(planned, part=part)

    def with_notes(self, result: GateResult) -> GateResult:
        """Add what was taken over, once the run shows whether it could be."""
        if self.runs and result.candidate.run.assembly is None:
            why = "it had another system or other evaluators"
            text = f"Every case was called. {self.runs[-1].run.id} was not resumed, since {why}."
            return result.with_notes([remark(text)])
        return result.with_notes(self.notes)

    def decide_again(
        self, context: ProjectContext, pipeline: Pipeline, base_commit: str | None
    ) -> GateResult | None:
        """Decide the complete run as the pipeline would decide its own, if that needs no call."""
        if self.complete is None:
            return None
        stored, own = self.complete.stored, self.complete.baseline
        baseline, policy = pipeline.baseline, pipeline.candidate.project.policy
        if isinstance(baseline, PlannedRun):
            if own is None or not stands_for(own, baseline.project):
                return None
            baseline = own
        elif baseline is None and pipeline.rules != "run":
            baseline = own
        if stored.run.status == RunStatus.DECIDED_EARLY:
            # It stopped when that comparison was settled, and another may need more cases.
            is_same = (baseline and baseline.run.id) == (own and own.run.id)
            if not (is_same and followed_policy(stored.run, policy, stored.run)):
                return None
        note = remark(f"{stored.run.id} is complete, so it was decided again with no new call.")
        result = self.complete.decide(
            context.decider, baseline, policy, pipeline.rules, base_commit
        )
        result = result.with_notes([*pipeline.notes, note])
        context.decider.record(result)
        return result


def _is(stored: StoredRun, planned: Project) -> bool:
    """Whether an earlier gate ran this as the same baseline. The runner compares identities."""
    run = stored.run
    if difference(run, planned):
        return False
    if run.rescores:
        return True  # A part on the base's terms, which is found through the run that it is of.
    if not (run.provenance and is_run_as_baseline(run)):
        return False
    if commit := planned.provenance and planned.provenance.commit:
        return run.provenance.commit == commit
    return not changed_files(stored, planned.system_root or planned.root)


def stands_for(stored: StoredRun, planned: Project) -> bool:
    """Whether a complete run is that baseline's, as far as can be known without loading it."""
    run = stored.run
    if run.completeness != Completeness.COMPLETE or run.rescores or not _is(stored, planned):
        return False
    is_pinned = planned.provenance and planned.provenance.commit
    is_elsewhere = is_python(planned) and planned.system_root not in (None, planned.root)
    can_change = is_elsewhere or stored.run.system.kind == "recorded"
    # A bundle lists no files, so it cannot show that those in another folder are unchanged.
    return bool(is_pinned or not can_change or stored.run.system.files)
