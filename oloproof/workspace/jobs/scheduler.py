"""Says what a job does next, turns it into a run when it is over, and gives its gate."""

import math
import sqlite3
import tempfile
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from oloproof.decisions.decide import embedded_gatekeeper
from oloproof.decisions.early_stopping import may_stop
from oloproof.workspace.core import Workspace
from oloproof.workspace.db.jobs import JobPlan, JobTable, as_job
from oloproof.workspace.decisions import WorkspaceTrust
from oloproof.workspace.errors import WorkspaceError
from oloproof.workspace.job_wire import JobState, JobStatus
from oloproof.workspace.jobs.rounds import Round
from oloproof.workspace.runs import IncomingRun
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.vocabulary import ExitCode, RunStatus
from oloproof_runner.egress import Egress
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.records import Run
from oloproof_runner.run_status import StopReason, as_complete, as_stopped
from oloproof_runner.store import Store
from oloproof_runner.store.observations import observe
from oloproof_runner.values import jsontext

# A lane's calls thin out at the end of each batch, so a batch is many times its concurrency.
_CALLS_PER_SLOT = 25
# About 3,000 events in a workflow's history.
_BATCHES_PER_ROUND = 500
_MADE_BY_A_JOB = {
    Egress.RAW_OUTPUTS,
    Egress.JUDGE_RATIONALES,
    Egress.ARTIFACTS,
    Egress.ERROR_DETAIL,
}
_OWN_POLICY = (
    "The workspace holds no policy for this project, so the job's own decided. An admin gives it "
    "one with `oloproof workspace policy set release.yaml`."
)


@dataclass(frozen=True)
class Scheduler:
    workspace: Workspace
    ledger: JobTable
    scratch: Path

    def next_round(self, job_id: str) -> Round | None:
        """None once the job is to run no more cases."""
        plan = self.ledger.plan(job_id)
        while not ((job := self.ledger.row(job_id))["stop_reason"] or job["sealed_at"]):
            if left := self.ledger.ranks_left(job_id, plan.looks[job["look"]]):
                return _round_of(job_id, plan, left)
            if plan.stopping.is_last(job["look"]) or self._is_settled(job_id, plan, job["look"]):
                break
            self.ledger.go_to_next_look(job_id)
        return None

    def conclude(self, job_id: str) -> None:
        """Safe to repeat."""
        self.ledger.seal(job_id)
        job, plan = self.ledger.row(job_id), self.ledger.plan(job_id)
        run = redact(_ended(plan, job), plan.run.egress)
        arrival = IncomingRun(
            run,
            partial(self.ledger.records, job_id, run.n_cases),
            withheld=_MADE_BY_A_JOB.difference(run.egress),
            ran_here=True,
        )
        try:
            self.workspace.runs.store(run.project, arrival, by=plan.by)
        except WorkspaceError as error:
            self.ledger.end(job_id, JobState.ERROR, None, str(error))
            return
        states = {RunStatus.CANCELLED: JobState.CANCELLED, RunStatus.RUN_ERROR: JobState.ERROR}
        self.ledger.end(job_id, states.get(run.status, JobState.FINISHED), run.id, None)

    def status(self, job_id: str) -> JobStatus:
        """The gate follows the project's present terms and labels, as a pushed run's does.

        It answers for the whole policy: no later `compare` could reach a run that is only here.
        """
        row = self.ledger.row(job_id)
        job = as_job(row)
        status = partial(JobStatus, **dict(job))
        if not job.state.has_ended:
            return status()
        if job.state != JobState.FINISHED or job.run_id is None:
            refused = job.stop_reason in (StopReason.REFUSED, StopReason.CONTRACT_BROKEN)
            return status(exit_code=ExitCode.REFUSED if refused else ExitCode.INCOMPLETE)
        runs = self.workspace.runs
        summary = runs.summary(job.project, job.run_id)
        if self.workspace.projects.require(job.project).policy:
            status = partial(status, decided_by="workspace_policy", notes=summary.notes)
        elif row["policy"]:
            policy = ReleasePolicy.model_validate(jsontext.loads(row["policy"]))
            summary = runs.decided_by(job.project, job.run_id, policy)
            notes = [_OWN_POLICY, *summary.notes]
            status = partial(status, decided_by="submitted_policy", notes=notes)
        else:
            notes = ["There is no policy, so nothing was gated."]
            return status(exit_code=ExitCode.NOT_BLOCKED, metrics=summary.metrics, notes=notes)
        verdict = summary.verdict
        return status(exit_code=verdict.exit_code, verdict=verdict, metrics=summary.metrics)

    def _is_settled(self, job_id: str, plan: JobPlan, look: int) -> bool:
        run, terms = (
            as_complete(plan.run, plan.stopping.record(look), None),
            self.workspace.projects.require(plan.run.project),
        )
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            stored = Store(Path(folder)).import_run(run, self.ledger.records(job_id, run.n_cases))
            trust = WorkspaceTrust(terms, self.workspace.standings, [stored])
            return may_stop(
                [(run, observe(stored))], plan.policy, "run", trust, embedded_gatekeeper
            )


def _round_of(job_id: str, plan: JobPlan, ranks: list[int]) -> Round:
    n_lanes = len(plan.lanes)
    usual = math.ceil(_CALLS_PER_SLOT * plan.lanes[-1].system / plan.run.replicates)
    size = min(usual, math.ceil(len(ranks) / n_lanes))
    firsts = range(0, len(ranks), size)[:_BATCHES_PER_ROUND]
    spans = [(ranks[first], ranks[min(first + size, len(ranks)) - 1] + 1) for first in firsts]
    return Round(job_id=job_id, spans=spans, n_lanes=n_lanes)


def _ended(plan: JobPlan, job: sqlite3.Row) -> Run:
    finished_at = datetime.fromisoformat(job["sealed_at"])
    if job["stop_reason"] is None:
        return as_complete(plan.run, plan.stopping.record(job["look"]), finished_at)
    return as_stopped(plan.run, StopReason(job["stop_reason"]), job["stop_detail"], finished_at)
