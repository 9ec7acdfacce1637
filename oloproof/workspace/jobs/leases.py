"""Hands a batch's cases out, and takes their results in."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from oloproof.workspace.db.database import as_json
from oloproof.workspace.db.jobs import JobPlan, JobTable, spend_in
from oloproof.workspace.db.projects import ProjectBook
from oloproof.workspace.job_wire import Batch, CaseResults, Lease, LeaseStatus, LeaseUpdate
from oloproof.workspace.jobs.admission import Admission
from oloproof.workspace.jobs.restrictions import read_config
from oloproof.workspace.jobs.usage import add_spending, count_lost_calls
from oloproof_runner.errors import ConfigError
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.records import WORKER_LOST, CallStatus, Execution, Run
from oloproof_runner.run_status import StopReason
from oloproof_runner.values import jsontext
from oloproof_server.routes import HttpError

_GRANT_CHARACTERS = 16 << 20
_MOST_FRUITLESS_TRIES = 10
# What adding up prices as floats can leave of a quota that is spent.
_CRUMB_USD = 1e-9
_QUOTA_SPENT = "the project's quota on spend is used up (quota_spend)"


@dataclass(frozen=True)
class Leases:
    """Each call holds the database's writing lock, so what it reads beforehand stays true."""

    ledger: JobTable
    admission: Admission
    projects: ProjectBook

    def claim(self, batch: Batch) -> Lease:
        ledger, job_id = self.ledger, batch.job_id
        with ledger.db.transaction() as tx:
            job = ledger.row(job_id)
            if job["stop_reason"] or job["sealed_at"]:
                return Lease()
            plan = ledger.plan(job_id)
            if batch.lane >= len(plan.lanes) or batch.end > plan.looks[job["look"]]:
                raise HttpError(422, "the job has no such batch")
            if not _cases_left(tx, batch):
                return Lease()
            config = plan.config | {"concurrency": plan.lanes[batch.lane].model_dump()}
            revision = self.admission.vault.revision
            if (variables := self._credentials(job_id)) is None:
                return Lease()
            took_over = _oust(tx, batch, plan)
            job = tx.execute("SELECT * FROM jobs WHERE id = ?", [job_id]).fetchone()
            left = self._usd_left(tx, job["project"])
            if not (cases := _cases_left(tx, batch)):
                return Lease()
            if halt := _reason_to_give_up(tx, batch, left):
                ledger.halt(job_id, *halt)
                return Lease()
            lease = tx.execute(
                "INSERT INTO job_leases (job, lane, start, end) VALUES (?, ?, ?, ?)",
                [job_id, batch.lane, batch.start, batch.end],
            ).lastrowid
            tx.execute("UPDATE jobs SET state = 'RUNNING' WHERE id = ?", [job_id])
        config = config if left is None else _capped(config, job["usd"] + left)
        return Lease(
            cases=cases,
            lease=lease or 0,
            config=config,
            variables=variables,
            revision=revision,
            announces=bool(config.get("budget")) or plan.errors_count_as_failures,
            spent=spend_in(job),
            errors_in_a_row=job["errors_in_a_row"],
            proxied=self.admission.settings.workspace_jobs_use_proxy,
            took_over=took_over,
        )

    def report(self, job_id: str, report: LeaseUpdate) -> LeaseStatus:
        """A holder that was ousted still has its results and its spending counted."""
        ledger = self.ledger
        with ledger.db.transaction() as tx:
            job = ledger.row(job_id)
            if job["sealed_at"]:
                return LeaseStatus(go_on=False, halt=StopReason.INTERRUPTED)
            query = "SELECT * FROM job_leases WHERE id = ? AND job = ?"
            lease = tx.execute(query, [report.lease, job_id]).fetchone()
            if lease is None:
                raise HttpError(422, "the job has no such lease")
            plan = ledger.plan(job_id)
            n_new = _keep_results(tx, lease, report.results, plan.run)
            add_spending(tx, lease, report.spent)
            if report.number >= lease["last_report"]:
                _note_progress(tx, lease, report, plan)
            halt, detail = report.halt, report.detail
            left = self._usd_left(tx, job["project"])
            has_more = job["n_done"] + n_new < job["n_cases"] or halt == StopReason.BUDGET
            if left is not None and left <= _CRUMB_USD and has_more:
                halt, detail = StopReason.BUDGET, _QUOTA_SPENT
            if halt:
                ledger.halt(job_id, halt, detail)
            revision, variables = self.admission.vault.revision, None
            if revision != report.revision and not report.last:
                variables = self._credentials(job_id)
            [(halt,)] = tx.execute("SELECT stop_reason FROM jobs WHERE id = ?", [job_id])
        go_on = bool(lease["open"]) and not halt
        return LeaseStatus(go_on=go_on, halt=halt, revision=revision, variables=variables)

    def _credentials(self, job_id: str) -> dict[str, str] | None:
        """End the job if the operator or an admin has withdrawn something since it came in."""
        try:
            return self.admission.clear(read_config(self.ledger.plan(job_id).config))
        except ConfigError as error:
            self.ledger.halt(job_id, StopReason.REFUSED, str(error))
            return None

    def _usd_left(self, tx: sqlite3.Connection, project: str) -> float | None:
        if (quota := self.projects.require(project).quota.max_spend_usd) is None:
            return None
        [(spent,)] = tx.execute("SELECT total(usd) FROM jobs WHERE project = ?", [project])
        return quota - float(spent)


def _oust(tx: sqlite3.Connection, batch: Batch, plan: JobPlan) -> bool:
    """Close the leases on the batch's lane or on its cases, and say whether there were any."""
    ousted = tx.execute(
        """SELECT * FROM job_leases
        WHERE job = ? AND open = 1 AND (lane = ? OR (start < ? AND end > ?))""",
        [batch.job_id, batch.lane, batch.end, batch.start],
    ).fetchall()
    for lease in ousted:
        tx.execute("UPDATE job_leases SET open = 0 WHERE id = ?", [lease["id"]])
        _write_off(tx, lease, jsontext.loads(lease["begun"]), plan)
    if ousted:
        count_lost_calls(tx, batch.job_id)
    return bool(ousted)


def _note_progress(
    tx: sqlite3.Connection, lease: sqlite3.Row, report: LeaseUpdate, plan: JobPlan
) -> None:
    """An idle report writes nothing, and so waits for no disk."""
    state = {
        "open": lease["open"] and not report.last,
        "n_in_flight": report.n_in_flight,
        "n_announced": report.n_announced,
        "begun": jsontext.dumps(report.begun),
    }
    if not report.results and all(lease[name] == value for name, value in state.items()):
        return
    tx.execute(
        """UPDATE job_leases SET open = ?, n_in_flight = ?, n_announced = ?, begun = ?,
        last_report = ? WHERE id = ?""",
        [*state.values(), report.number, lease["id"]],
    )
    if lease["open"]:
        query = "UPDATE jobs SET errors_in_a_row = ? WHERE id = ?"
        tx.execute(query, [report.errors_in_a_row, lease["job"]])
    if report.last and not report.halt:
        _write_off(tx, lease, report.begun, plan)
    if not lease["open"] or (report.last and (report.n_in_flight or report.n_announced)):
        count_lost_calls(tx, lease["job"])


def _keep_results(
    tx: sqlite3.Connection,
    lease: sqlite3.Row,
    results: Sequence[CaseResults],
    run: Run,
    *,
    stand_ins: bool = False,
) -> int:
    """Return how many cases had no results before.

    The earliest lease's results stand. Were it the first to arrive, an answer would beat a hang.
    """
    job_id, start, end = lease["job"], lease["start"], lease["end"]
    order = lease["id"] + stand_ins
    rows = [(_to_keep(one, run), order, job_id, one.position, start, end) for one in results]
    update = """UPDATE job_cases SET results = ?1, lease = ?2
        WHERE job = ?3 AND position = ?4 AND rank >= ?5 AND rank < ?6"""
    if not stand_ins:
        tx.executemany(f"{update} AND lease > ?2", rows)
    if (n_new := tx.executemany(f"{update} AND results IS NULL", rows).rowcount) <= 0:
        return 0
    tx.execute("UPDATE jobs SET n_done = n_done + ? WHERE id = ?", [n_new, job_id])
    tx.execute("UPDATE job_leases SET n_results = n_results + ? WHERE id = ?", [n_new, lease["id"]])
    return n_new


def _write_off(tx: sqlite3.Connection, lease: sqlite3.Row, begun: list[int], plan: JobPlan) -> None:
    """Where errors count as failures, leave a lost lease's cases missing, and run none again.

    The calls that are in flight at any moment are mostly those that hang.
    """
    [(halt,)] = tx.execute("SELECT stop_reason FROM jobs WHERE id = ?", [lease["job"]])
    if halt or not plan.errors_count_as_failures:
        return
    query = """SELECT position, record FROM job_cases
        WHERE job = ? AND position IN (SELECT value FROM json_each(?))"""
    lost = [
        CaseResults(
            position=position,
            executions=[_lost_call(record, r) for r in range(plan.run.replicates)],
        )
        for position, record in tx.execute(query, [lease["job"], jsontext.dumps(begun)])
    ]
    _keep_results(tx, lease, lost, plan.run, stand_ins=True)


def _lost_call(record: str, replicate: int) -> Execution:
    case = jsontext.loads(record)
    return Execution(
        position=case["position"],
        replicate=replicate,
        scenario_id=case["scenario_id"],
        key=None,
        status=CallStatus.ERROR,
        error_kind=WORKER_LOST,
    )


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
) -> tuple[StopReason, str] | None:
    """A batch that kills each worker that takes it would otherwise be paid for without end."""
    if usd_left is not None and usd_left <= _CRUMB_USD:
        return StopReason.BUDGET, _QUOTA_SPENT
    query = "SELECT n_results FROM job_leases WHERE job = ? AND start = ? ORDER BY id DESC LIMIT ?"
    tries = tx.execute(query, [batch.job_id, batch.start, _MOST_FRUITLESS_TRIES]).fetchall()
    if len(tries) == _MOST_FRUITLESS_TRIES and not any(n_results for (n_results,) in tries):
        return (
            StopReason.HARNESS_ERROR,
            f"a batch was taken {len(tries)} times, and no case came back",
        )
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
        raise HttpError(422, f"the results for position {results.position} do not fit the job")
    kept = {
        "executions": [redact(one, run.egress) for one in calls],
        "judgments": [redact(one, run.egress) for one in verdicts],
    }
    return as_json(results.model_copy(update=kept))
