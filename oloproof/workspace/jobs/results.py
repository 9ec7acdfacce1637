"""Stores a finished job as a run in the workspace, and gets that run's verdict."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

from oloproof.workspace.db.jobs import JobPlan, JobRow, JobTable
from oloproof.workspace.errors import WorkspaceError
from oloproof.workspace.intake import IncomingRun
from oloproof.workspace.job_wire import JobState, JobStatus
from oloproof.workspace.state import Workspace
from oloproof.workspace.wire import WorkspaceProject
from oloproof_gatekeeper.vocabulary import ExitCode, RunStatus
from oloproof_runner.egress import Egress
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.run_record import Run
from oloproof_runner.run_status import StopReason, as_complete, as_stopped

_PRODUCED_BY_A_JOB = {
    Egress.RAW_OUTPUTS,
    Egress.JUDGE_RATIONALES,
    Egress.FAILURE_REASONS,
    Egress.ARTIFACTS,
    Egress.ERROR_DETAIL,
}
_STATE_OF = {RunStatus.CANCELLED: JobState.CANCELLED, RunStatus.RUN_ERROR: JobState.ERROR}
SUBMITTED_POLICY_NOTE = (
    "The workspace holds no policy for this project, so the policy submitted with the job was "
    "used. An admin can set one with `oloproof workspace policy set release.yaml`."
)


@dataclass(frozen=True)
class JobResults:
    workspace: Workspace
    jobs: JobTable

    def store_run(self, job_id: str) -> None:
        """Store the job's results as a run of its project, and end the job. Safe to repeat."""
        self.jobs.seal(job_id)
        job, plan = self.jobs.row(job_id), self.jobs.plan(job_id)
        run = redact(_finished_run(plan, job), plan.run.egress_to.workspace)
        incoming = IncomingRun(
            run,
            partial(self.jobs.records, job_id, run.n_cases),
            withheld=_PRODUCED_BY_A_JOB.difference(run.egress_to.workspace),
            ran_here=True,
            is_listed=not serves_another_job(run),
        )
        try:
            self.workspace.intake.store(run.project, incoming, by=plan.by)
        except WorkspaceError as error:
            self.jobs.finish(job_id, JobState.ERROR, None, str(error))
            return
        self.jobs.finish(job_id, _STATE_OF.get(run.status, JobState.FINISHED), run.id, None)

    def status(self, job_id: str) -> JobStatus:
        """Return the job's progress and, once it has ended, its gate.

        As for a pushed run, the gate follows the project's current settings and labels. It covers
        the whole policy, since no later `compare` can reach a run that is only in the workspace.
        """
        row = self.jobs.row(job_id)
        job = row.as_job()
        status = partial(JobStatus, **dict(job))
        if not job.state.has_ended:
            return status()
        if job.state != JobState.FINISHED or job.run_id is None:
            refused = job.stop_reason in (StopReason.REFUSED, StopReason.CONTRACT_BROKEN)
            return status(exit_code=ExitCode.REFUSED if refused else ExitCode.INCOMPLETE)
        summary = self.workspace.decisions.summary(job.project, job.run_id)
        if self.workspace.projects.require(job.project).policy:
            status = partial(status, decided_by="workspace_policy", notes=summary.notes)
        elif row.policy:
            summary = self.workspace.decider.summarize(self.deciding_project(row), job.run_id)
            notes = [SUBMITTED_POLICY_NOTE, *summary.notes]
            status = partial(status, decided_by="submitted_policy", notes=notes)
        else:
            notes = ["There is no policy, so nothing was gated."]
            return status(exit_code=ExitCode.NOT_BLOCKED, metrics=summary.metrics, notes=notes)
        verdict = summary.verdict
        status = partial(status, approvals=summary.approvals, signed_off=summary.signed_off)
        return status(exit_code=verdict.exit_code, verdict=verdict, metrics=summary.metrics)

    def deciding_project(self, job: JobRow) -> WorkspaceProject:
        """Return the job's project, with the submitted policy if the workspace holds none."""
        project = self.workspace.projects.require(job.project)
        return project.model_copy(update={"policy": project.policy or job.submitted_policy})


def serves_another_job(run: Run) -> bool:
    """Whether a gate ran it as its baseline, or on its base's terms."""
    return bool(run.rescores or (run.provenance and run.provenance.role))


def _finished_run(plan: JobPlan, job: JobRow) -> Run:
    assert job.sealed_at is not None
    finished_at = datetime.fromisoformat(job.sealed_at)
    if job.stop_reason is None:
        return as_complete(plan.run, plan.stopping.record(job.look), finished_at)
    return as_stopped(plan.run, StopReason(job.stop_reason), job.stop_detail, finished_at)
