"""Hands a batch's cases out, and takes their results in."""

import sqlite3
from dataclasses import dataclass
from typing import Any

from oloproof.workspace.database import as_json
from oloproof.workspace.jobs.admission import Admission
from oloproof.workspace.jobs.confinement import read_config
from oloproof.workspace.jobs.ledger import Ledger, spend_in
from oloproof.workspace.jobs.wire import Batch, CaseResults, Grant, Halt, Receipt, Report
from oloproof.workspace.projects import ProjectBook
from oloproof_gatekeeper.service.routing import RefusalError
from oloproof_runner import jsontext
from oloproof_runner.errors import ConfigError
from oloproof_runner.records import Run
from oloproof_runner.redaction import redact

_GRANT_CHARACTERS = 16 << 20
_MOST_FRUITLESS_TRIES = 10
_QUOTA_SPENT = "the project's quota on spend is used up (quota_spend)"


@dataclass(frozen=True)
class Leases:
    """Each call holds the database's writing lock, so what it reads beforehand stays true."""

    ledger: Ledger
    admission: Admission
    projects: ProjectBook

    def claim(self, batch: Batch) -> Grant:
        ledger, job_id = self.ledger, batch.job_id
        with ledger.db.transaction() as tx:
            job = ledger.row(job_id)
            if job["stop_reason"] or job["sealed_at"]:
                return Grant()
            plan = ledger.plan(job_id)
            if batch.lane >= len(plan.lanes) or batch.end > plan.looks[job["look"]]:
                raise RefusalError(422, "the job has no such batch")
            cases = _cases_left(tx, batch)
            if not cases:
                return Grant()
            config = plan.config | {"concurrency": plan.lanes[batch.lane].model_dump()}
            try:
                # The operator or an admin may have withdrawn something since the job came in.
                variables = self.admission.clear(read_config(config))
            except ConfigError as error:
                ledger.halt(job_id, Halt.REFUSED, str(error))
                return Grant()
            left = self._usd_left(job["project"])
            if halt := _reason_to_give_up(tx, batch, left):
                ledger.halt(job_id, *halt)
                return Grant()
            lane = [job_id, batch.lane]
            ousted = tx.execute(
                "UPDATE job_leases SET open = 0 WHERE job = ? AND open = 1 AND lane = ?", lane
            ).rowcount
            lease = tx.execute(
                "INSERT INTO job_leases (job, lane, start, end) VALUES (?, ?, ?, ?)",
                [*lane, batch.start, batch.end],
            ).lastrowid
            tx.execute("UPDATE jobs SET state = 'RUNNING' WHERE id = ?", [job_id])
        return Grant(
            cases=cases,
            lease=lease or 0,
            config=config if left is None else _capped(config, job["usd"] + left),
            variables=variables,
            spent=spend_in(job),
            errors_in_a_row=job["errors_in_a_row"],
            proxied=self.admission.settings.workspace_jobs_use_proxy,
            took_over=bool(ousted),
        )

    def report(self, job_id: str, report: Report) -> Receipt:
        """A holder that was ousted still has its results and its spending counted."""
        ledger = self.ledger
        with ledger.db.transaction() as tx:
            job = ledger.row(job_id)
            if job["sealed_at"]:
                return Receipt(go_on=False)
            query = "SELECT * FROM job_leases WHERE id = ? AND job = ?"
            lease = tx.execute(query, [report.lease, job_id]).fetchone()
            if lease is None:
                raise RefusalError(422, "the job has no such lease")
            run = ledger.plan(job_id).run
            n_new = tx.executemany(
                """UPDATE job_cases SET results = ?
                WHERE job = ? AND position = ? AND results IS NULL AND rank >= ? AND rank < ?""",
                (
                    (_to_keep(one, run), job_id, one.position, lease["start"], lease["end"])
                    for one in report.results
                ),
            ).rowcount
            more = {name: max(0, amount - lease[name]) for name, amount in report.spent}
            left = self._usd_left(job["project"])
            added = "model_calls = model_calls + ?, tokens = tokens + ?, usd = usd + ?"
            if n_new or report.last or any(more.values()):
                tx.execute(
                    f"UPDATE job_leases SET {added}, n_results = n_results + ?, open = open AND ? "
                    "WHERE id = ?",
                    [*more.values(), n_new, not report.last, report.lease],
                )
                tx.execute(
                    f"UPDATE jobs SET {added}, n_done = n_done + ?, errors_in_a_row = ? "
                    "WHERE id = ?",
                    [*more.values(), n_new, report.errors_in_a_row, job_id],
                )
            halt, detail = report.halt, report.detail
            has_more = job["n_done"] + n_new < job["n_cases"] or halt == Halt.BUDGET
            if left is not None and more["usd"] >= left and has_more:
                halt, detail = Halt.BUDGET, _QUOTA_SPENT
            if halt:
                ledger.halt(job_id, halt, detail)
        return Receipt(go_on=bool(lease["open"]) and not (halt or job["stop_reason"]))

    def _usd_left(self, project: str) -> float | None:
        quota = self.projects.require(project).quota.max_spend_usd
        return None if quota is None else quota - self.ledger.use_of(project)[1]


def _cases_left(tx: sqlite3.Connection, batch: Batch) -> dict[int, str]:
    query = """SELECT position, record FROM job_cases
        WHERE job = ? AND results IS NULL AND rank >= ? AND rank < ? ORDER BY rank"""
    cases, size = {}, 0
    for position, record in tx.execute(query, [batch.job_id, batch.start, batch.end]):
        cases[position] = jsontext.loads(record)["row_json"]
        if (size := size + len(record)) >= _GRANT_CHARACTERS:
            break
    return cases


def _reason_to_give_up(
    tx: sqlite3.Connection, batch: Batch, usd_left: float | None
) -> tuple[Halt, str] | None:
    """A batch that kills each worker that takes it would otherwise be paid for without end."""
    if usd_left is not None and usd_left <= 0:
        return Halt.BUDGET, _QUOTA_SPENT
    query = "SELECT n_results FROM job_leases WHERE job = ? AND start = ? ORDER BY id DESC LIMIT ?"
    tries = tx.execute(query, [batch.job_id, batch.start, _MOST_FRUITLESS_TRIES]).fetchall()
    if len(tries) == _MOST_FRUITLESS_TRIES and not any(n_results for (n_results,) in tries):
        return Halt.HARNESS_ERROR, f"a batch was taken {len(tries)} times, and no case came back"
    return None


def _capped(config: dict[str, Any], usd: float) -> dict[str, Any]:
    budget = config.get("budget") or {}
    return config | {"budget": budget | {"usd": min(float(budget.get("usd") or usd), usd)}}


def _to_keep(results: CaseResults, run: Run) -> str:
    calls, verdicts = results.executions, results.judgments
    replicates = {one.replicate for one in calls}
    criteria = {one.criterion for one in run.evaluators}
    is_sound = (
        {one.position for one in calls} | {one.position for one in verdicts} == {results.position}
        and len(replicates) == len(calls)
        and all(0 <= replicate < run.replicates for replicate in replicates)
        and len({(one.replicate, one.criterion) for one in verdicts}) == len(verdicts)
        and all(one.replicate in replicates and one.criterion in criteria for one in verdicts)
    )
    if not is_sound:
        raise RefusalError(422, f"the results for position {results.position} do not fit the job")
    kept = {
        "executions": [redact(one, run.egress) for one in calls],
        "judgments": [redact(one, run.egress) for one in verdicts],
    }
    return as_json(results.model_copy(update=kept))
