"""The tables of managed jobs. A case has one row and one result, so none can be counted twice."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic import Field

from oloproof.decisions.early_stopping import StoppingPlan
from oloproof.workspace.db.database import WorkspaceDatabase, as_json
from oloproof.workspace.db.leases import LeaseTable
from oloproof.workspace.errors import NotFoundError
from oloproof.workspace.job_wire import CaseResults, Job, JobState, Spend
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_runner.records import CaseRecord, Record
from oloproof_runner.run_record import Run
from oloproof_runner.run_status import StopReason
from oloproof_runner.runtime.concurrency import Concurrency
from oloproof_runner.service.wire import fields_of
from oloproof_runner.values import jsontext

_CASES_PER_PAGE = 100
_SELECT_JOB = "SELECT * FROM jobs WHERE id = ?"


class JobPlan(Model):
    """What is fixed when a job is admitted."""

    config: dict[str, Any]
    run: Run
    by: str
    """The name of the token that submitted the job."""
    lanes: list[Concurrency]
    """Each lane's share of the job's concurrency."""
    looks: list[int]
    seed: int | None = None
    policy: ReleasePolicy | None = None
    """The policy that early stopping tests at each look."""
    deadline: datetime | None = None
    spent_before: Spend = Field(default_factory=Spend)
    """What the job whose calls it takes has spent of the budget that they share."""

    @property
    def stopping(self) -> StoppingPlan:
        return StoppingPlan(self.looks, self.seed)

    @property
    def errors_count_as_failures(self) -> bool:
        return any(one.get("on_execution_error") == "fail" for one in self.config["evaluators"])


@dataclass(frozen=True)
class JobRow:
    """A row of the `jobs` table."""

    number: int
    id: str
    project: str
    state: str
    created_at: str
    finished_at: str | None
    n_cases: int
    n_done: int
    model_calls: float
    tokens: float
    usd: float
    errors_in_a_row: int
    look: int
    """The index of the look that the job is running towards."""
    sealed_at: str | None
    """From this time on, neither a result nor a cancellation changes the job."""
    stop_reason: str | None
    stop_detail: str | None
    run_id: str | None
    policy: str | None
    """The policy that was submitted with the job, as JSON."""
    digest: str | None
    """Of a gate's submission. The workspace computes it, so it cannot stand for other cases."""

    @property
    def submitted_policy(self) -> ReleasePolicy | None:
        return ReleasePolicy.model_validate(jsontext.loads(self.policy)) if self.policy else None

    @property
    def may_run_cases(self) -> bool:
        return not (self.stop_reason or self.sealed_at)

    @property
    def spent(self) -> Spend:
        return Spend(model_calls=self.model_calls, tokens=self.tokens, usd=self.usd)

    def as_job(self) -> Job:
        shared = Job.model_fields.keys() - {"job_id"}
        return Job(job_id=self.id, **{name: getattr(self, name) for name in shared})


def list_jobs(db: WorkspaceDatabase, projects: Sequence[str] | None, limit: int = 100) -> list[Job]:
    """Return the newest jobs of these projects, or of all projects."""
    query = """SELECT * FROM jobs WHERE ?1 = 'null' OR project IN (SELECT value FROM json_each(?1))
        ORDER BY number DESC LIMIT ?2"""
    return [JobRow(**row).as_job() for row in db.rows(query, jsontext.dumps(projects), limit)]


class JobTable:
    def __init__(self, db: WorkspaceDatabase) -> None:
        self.db = db
        self._plans: dict[str, JobPlan] = {}

    def add(
        self,
        job_id: str,
        plan: JobPlan,
        submitted: ReleasePolicy | None,
        digest: str | None,
        cases: Iterable[tuple[int, CaseRecord, CaseResults | None]],
    ) -> None:
        """Queue a job. Each case comes with its place in the running order, and any answers."""
        run = plan.run
        with self.db.transaction() as tx:
            tx.execute(
                """INSERT INTO jobs (id, project, created_at, n_cases, policy, digest)
                VALUES (?, ?, ?, ?, ?, ?)""",
                [
                    job_id,
                    run.project,
                    _now(),
                    run.n_cases,
                    submitted and as_json(submitted),
                    digest,
                ],
            )
            tx.execute("INSERT INTO job_plans VALUES (?, ?)", [job_id, as_json(plan)])
            tx.executemany(
                "INSERT INTO job_cases (job, position, rank, record, answers) VALUES (?,?,?,?,?)",
                (
                    (job_id, c.position, rank, jsontext.dumps(fields_of(c)), a and as_json(a))
                    for rank, c, a in cases
                ),
            )

    def project_of(self, job_id: str) -> str | None:
        found = self.db.rows("SELECT project FROM jobs WHERE id = ?", job_id)
        return found[0][0] if found else None

    def row(self, job_id: str, tx: sqlite3.Connection | None = None) -> JobRow:
        """Return the job as it is committed, or as the given transaction has left it."""
        found = (
            tx.execute(_SELECT_JOB, [job_id]).fetchall()
            if tx
            else self.db.rows(_SELECT_JOB, job_id)
        )
        if not found:
            raise NotFoundError("there is no such job")
        return JobRow(**found[0])

    def newest_of(self, project: str, digest: str) -> JobRow | None:
        query = """SELECT * FROM jobs WHERE +project = ? AND digest = ?
            ORDER BY number DESC LIMIT 1"""
        return next((JobRow(**row) for row in self.db.rows(query, project, digest)), None)

    def newest_compared_with(self, baseline: JobRow) -> JobRow | None:
        """Return the newest job whose gate had that job's run as its baseline."""
        query = """SELECT jobs.* FROM jobs JOIN runs ON runs.id = jobs.run_id
            WHERE jobs.project = ? AND json_extract(receipt, '$.baseline_run_id') = ?
            ORDER BY jobs.number DESC LIMIT 1"""
        found = self.db.rows(query, baseline.project, baseline.run_id)
        return next((JobRow(**row) for row in found), None)

    def plan(self, job_id: str) -> JobPlan:
        if job_id not in self._plans:
            [(record,)] = self.db.rows("SELECT record FROM job_plans WHERE job = ?", job_id)
            self._plans[job_id] = JobPlan.model_validate(jsontext.loads(record))
        return self._plans[job_id]

    def unfinished(self) -> list[str]:
        return [row[0] for row in self.db.rows("SELECT id FROM jobs WHERE finished_at IS NULL")]

    def quota_usage(self, project: str) -> tuple[int, float]:
        """Return how many of the project's jobs have not ended, and what all of them have cost."""
        query = "SELECT count(*) - count(finished_at), total(usd) FROM jobs WHERE project = ?"
        [(n_active, usd)] = self.db.rows(query, project)
        return n_active, usd

    def pending_ranks(self, job_id: str, end: int) -> list[int]:
        """Return the ranks below `end` of the cases that have no results."""
        query = """SELECT rank FROM job_cases WHERE job = ? AND results IS NULL AND rank < ?
            ORDER BY rank"""
        return [rank for (rank,) in self.db.rows(query, job_id, end)]

    def has_open_lease(self, job_id: str) -> bool:
        return bool(self.db.rows("SELECT 1 FROM job_leases WHERE job = ? AND open = 1", job_id))

    def records(self, job_id: str, n_cases: int) -> Iterator[Record]:
        """Yield the job's cases and results, in the order that a bundle has them."""
        query = """SELECT record, results FROM job_cases
            WHERE job = ? AND position >= ? AND position < ? ORDER BY position"""
        for first in range(0, n_cases, _CASES_PER_PAGE):
            for case, text in self.db.rows(query, job_id, first, first + _CASES_PER_PAGE):
                yield CaseRecord(**jsontext.loads(case))
                if text is None:
                    continue
                results = CaseResults.model_validate(jsontext.loads(text))
                judgments = sorted(results.judgments, key=lambda one: one.criterion)
                for execution in sorted(results.executions, key=lambda one: one.replicate):
                    yield execution
                    yield from (one for one in judgments if one.replicate == execution.replicate)

    def stop(self, job_id: str, reason: StopReason, detail: str | None = None) -> None:
        """Ask the job to stop, unless it already has a stop reason or is sealed."""
        with self.db.transaction() as tx:
            tx.execute(
                """UPDATE jobs SET stop_reason = ?, stop_detail = ?
                WHERE id = ? AND stop_reason IS NULL AND sealed_at IS NULL""",
                [reason, detail and jsontext.storable(detail), job_id],
            )

    def go_to_next_look(self, job_id: str) -> None:
        with self.db.transaction() as tx:
            tx.execute("UPDATE jobs SET look = look + 1 WHERE id = ?", [job_id])

    def seal(self, job_id: str) -> None:
        """Accept no more results, so that every attempt to store the run stores the same one."""
        with self.db.transaction() as tx:
            query = "UPDATE jobs SET sealed_at = ? WHERE id = ? AND sealed_at IS NULL"
            if tx.execute(query, [_now(), job_id]).rowcount:
                leases = LeaseTable(tx, job_id)
                leases.close_all()
                leases.count_lost_calls()

    def finish(self, job_id: str, state: JobState, run_id: str | None, error: str | None) -> None:
        """End the job and delete its content. `error` says why it left no run."""
        with self.db.transaction() as tx:
            tx.execute(
                "UPDATE jobs SET state = ?, finished_at = ?, run_id = ? WHERE id = ?",
                [state, _now(), run_id, job_id],
            )
            if error:
                query = "UPDATE jobs SET stop_reason = ?, stop_detail = ? WHERE id = ?"
                tx.execute(query, [StopReason.HARNESS_ERROR, jsontext.storable(error), job_id])
            for table in ("job_plans", "job_cases", "job_leases"):
                tx.execute(f"DELETE FROM {table} WHERE job = ?", [job_id])
        self._plans.pop(job_id, None)


def _now() -> str:
    return datetime.now(UTC).isoformat()
