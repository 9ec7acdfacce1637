"""Where a gate starts from: nothing, this commit's last run, or this commit's shards."""

from dataclasses import dataclass

from oloproof.decisions.notes import Note, NoteKind, remark
from oloproof.decisions.result import GateResult
from oloproof.gate.baseline_job import BaselineJob
from oloproof.gate.continuation import Continuation
from oloproof_gatekeeper.vocabulary import ExitCode, Reason
from oloproof_runner.cache.selection_bias import counts_errors, lost_results
from oloproof_runner.config.project import Project
from oloproof_runner.run_record import JobIdentity


@dataclass(frozen=True)
class Start:
    resume: str | None = None
    """The address of `--resume`, or the empty text if it has none."""
    merge: str | None = None
    job: JobIdentity | None = None
    resume_command: str | None = None
    """The command that finishes this gate if it is cut short."""

    def addresses(self, push: str | None) -> list[str]:
        """Return where earlier runs are looked for."""
        return list(dict.fromkeys(filter(None, (self.resume, self.merge, push))))

    def find(
        self, project: Project, job: BaselineJob, push: str | None, base_commit: str | None
    ) -> Continuation:
        if self.resume is None and self.merge is None:
            return Continuation()
        from oloproof.gate.earlier_runs import EarlierRuns
        from oloproof.gate.merge import find_to_merge
        from oloproof.gate.resume import find_to_resume

        finder = EarlierRuns(
            job.context, project, job.run_locks, job.deadline, base_commit, self.job
        )
        if self.merge is not None:
            return find_to_merge(finder, self.merge, push)
        return find_to_resume(finder, self.addresses(push), reuse=job.reuse.calls)

    def with_advice(self, result: GateResult) -> GateResult:
        if self.merge and result.local_exit_code == ExitCode.INSUFFICIENT_EVIDENCE:
            return result.with_notes([*self._outage_advice(result), *self._repeat_advice(result)])
        if not (result.cut_short and self.resume_command):
            return result
        return result.with_notes([Note(kind=NoteKind.RESUME_COMMAND, text=self.resume_command)])

    def _repeat_advice(self, merged: GateResult) -> list[Note]:
        decisions = merged.verdict.decisions if merged.verdict else ()
        if not any(
            Reason.REPEATS_ERRORED in one.reasons or one.regressions.next_calls.candidate
            for one in decisions
            if one.regressions
        ):
            return []
        text = (
            "The shards left suspects unresolved, and a merge does not call them. Run the shards "
            "again with these baseline options, or this gate with --resume in place of --merge."
        )
        return [remark(text)]

    def _outage_advice(self, merged: GateResult) -> list[Note]:
        """The shards exited 0, so CI would run only the merge again, and to the same end."""
        runs = filter(None, (merged.candidate, merged.baseline))
        if not any(one.run.assembly and lost_results(one).incidental for one in runs):
            return []
        text = "The shards lost cases to an outage, and a merge does not call them again."
        if counts_errors(merged.candidate.run.metrics, merged.request.policy):
            return [remark(f"{text} Errors count here, so run the shards on a new commit.")]
        return [remark(f"{text} Run the shards again, which calls only those, and then merge.")]
