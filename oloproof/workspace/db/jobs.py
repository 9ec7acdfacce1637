"""Jobs in SQLite. A case has one row and takes one result, so nothing can be counted twice."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from oloproof.decisions.early_stopping import StoppingPlan
from oloproof.workspace.db.database import WorkspaceDatabase, as_json
from oloproof.workspace.job_wire import CaseResults, Job, JobState, Spend
from oloproof.workspace.jobs.usage import count_lost_calls
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_runner.records import CaseRecord, Record, Run
from oloproof_runner.run_status import StopReason
from oloproof_runner.runtime.concurrency import Concurrency
from oloproof_runner.service.wire import fields_of
from oloproof_runner.values import jsontext
from oloproof_server.routes import HttpError

_PAGE = 100


class JobPlan(Model):
    """What is fixed when a job is admitted."""

    config: dict[str, Any]
    run: Run
    by: str
    lanes: list[Concurrency]
    """They add up to the job's concurrency."""
    looks: list[int]
    """How many cases have run at each. Without early stopping, there is one."""
    seed: int | None = None
    policy: ReleasePolicy | None = None
    """The one that early stopping asks."""
    deadline: datetime | None = None

    @property
    def stopping(self) -> StoppingPlan:
        return StoppingPlan(self.looks, self.seed)

    @property
    def errors_count_as_failures(self) -> bool:
        return any(one.get("on_execution_error") == "fail" for one in self.config["evaluators"])


def spend_in(row: sqlite3.Row) -> Spend:
    return Spend(**{name: row[name] for name in Spend.model_fields})


def as_job(row: sqlite3.Row) -> Job:
    same = Job.model_fields.keys() - {"job_id", "spent"}
    return Job(job_id=row["id"], spent=spend_in(row), **{name: row[name] for name in same})


def list_jobs(db: WorkspaceDatabase, projects: Sequence[str] | None, limit: int = 100) -> list[Job]:
    """The newest jobs of those projects, or of all."""
    query = """SELECT * FROM jobs WHERE ?1 = 'null' OR project IN (SELECT value FROM json_each(?1))
        ORDER BY number DESC LIMIT ?2"""
    return list(map(as_job, db.rows(query, jsontext.dumps(projects), limit)))


def _now() -> str:
    return datetime.now(UTC).isoformat()


class JobTable:
    def __init__(self, db: WorkspaceDatabase) -> None:
        self.db = db
        self._plans: dict[str, JobPlan] = {}

    def enter(
        self,
        job_id: str,
        plan: JobPlan,
        submitted: ReleasePolicy | None,
        cases: Iterable[tuple[int, CaseRecord]],
    ) -> None:
        """Each case comes with its rank in the running order."""
        run = plan.run
        with self.db.transaction() as tx:
            tx.execute(
                "INSERT INTO jobs (id, project, created_at, n_cases, policy) VALUES (?,?,?,?,?)",
                [job_id, run.project, _now(), run.n_cases, submitted and as_json(submitted)],
            )
            tx.execute("INSERT INTO job_plans VALUES (?, ?)", [job_id, as_json(plan)])
            tx.executemany(
                "INSERT INTO job_cases (job, position, rank, record) VALUES (?, ?, ?, ?)",
                ((job_id, c.position, rank, jsontext.dumps(fields_of(c))) for rank, c in cases),
            )

    def project_of(self, job_id: str) -> str | None:
        found = self.db.rows("SELECT project FROM jobs WHERE id = ?", job_id)
        return found[0][0] if found else None

    def row(self, job_id: str) -> sqlite3.Row:
        for row in self.db.rows("SELECT * FROM jobs WHERE id = ?", job_id):
            return row
        raise HttpError(404, "there is no such job")

    def plan(self, job_id: str) -> JobPlan:
        if job_id not in self._plans:
            [(record,)] = self.db.rows("SELECT record FROM job_plans WHERE job = ?", job_id)
            self._plans[job_id] = JobPlan.model_validate(jsontext.loads(record))
        return self._plans[job_id]

    def unfinished(self) -> list[str]:
        return [row[0] for row in self.db.rows("SELECT id FROM jobs WHERE finished_at IS NULL")]

    def use_of(self, project: str) -> tuple[int, float]:
        """How many of the project's jobs have not ended, and what all of them have cost."""
        query = "SELECT count(*) - count(finished_at), total(usd) FROM jobs WHERE project = ?"
        [(n_active, usd)] = self.db.rows(query, project)
        return n_active, usd

    def ranks_left(self, job_id: str, end: int) -> list[int]:
        query = """SELECT rank FROM job_cases WHERE job = ? AND results IS NULL AND rank < ?
            ORDER BY rank"""
        return [rank for (rank,) in self.db.rows(query, job_id, end)]

    def is_being_worked_on(self, job_id: str) -> bool:
        return bool(self.db.rows("SELECT 1 FROM job_leases WHERE job = ? AND open = 1", job_id))

    def records(self, job_id: str, n_cases: int) -> Iterator[Record]:
        """In a bundle's order."""
        query = """SELECT record, results FROM job_cases
            WHERE job = ? AND position >= ? AND position < ? ORDER BY position"""
        for first in range(0, n_cases, _PAGE):
            for case, text in self.db.rows(query, job_id, first, first + _PAGE):
                yield CaseRecord(**jsontext.loads(case))
                if text is None:
                    continue
                results = CaseResults.model_validate(jsontext.loads(text))
                judgments = sorted(results.judgments, key=lambda one: one.criterion)
                for execution in sorted(results.executions, key=lambda one: one.replicate):
                    yield execution
                    yield from (one for one in judgments if one.replicate == execution.replicate)

    def halt(self, job_id: str, reason: StopReason, detail: str | None = None) -> None:
        """The first reason stands."""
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
        """What is stored after this is the same however often the workspace is killed."""
        with self.db.transaction() as tx:
            query = "UPDATE jobs SET sealed_at = ? WHERE id = ? AND sealed_at IS NULL"
            if tx.execute(query, [_now(), job_id]).rowcount:
                tx.execute("UPDATE job_leases SET open = 0 WHERE job = ?", [job_id])
                count_lost_calls(tx, job_id)

    def end(self, job_id: str, state: JobState, run_id: str | None, loss: str | None) -> None:
        """`loss` says why there is no run."""
        with self.db.transaction() as tx:
            tx.execute(
                "UPDATE jobs SET state = ?, finished_at = ?, run_id = ? WHERE id = ?",
                [state, _now(), run_id, job_id],
            )
            if loss:
                query = "UPDATE jobs SET stop_reason = ?, stop_detail = ? WHERE id = ?"
                tx.execute(query, [StopReason.HARNESS_ERROR, jsontext.storable(loss), job_id])
            for table in ("job_plans", "job_cases", "job_leases"):
                tx.execute(f"DELETE FROM {table} WHERE job = ?", [job_id])
        self._plans.pop(job_id, None)
