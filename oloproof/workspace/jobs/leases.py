"""Grants leases on a job's batches, and accepts the reports of their holders."""

from dataclasses import dataclass
from typing import Any

from oloproof.workspace.db.jobs import JobPlan, JobTable
from oloproof.workspace.db.leases import LeaseRow, LeaseTable
from oloproof.workspace.db.projects import ProjectTable
from oloproof.workspace.errors import InvalidRequestError
from oloproof.workspace.job_wire import Batch, CaseResults, Lease, LeaseStatus, LeaseUpdate, Spend
from oloproof.workspace.jobs.admission import Admission
from oloproof.workspace.jobs.restrictions import read_config
from oloproof_runner.errors import ConfigError
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.records import WORKER_LOST, CallStatus, Execution
from oloproof_runner.run_record import Run
from oloproof_runner.run_status import StopReason
from oloproof_runner.values import jsontext

_MAX_LEASE_CHARACTERS = 16 << 20
_MAX_EMPTY_LEASES = 10
# Adding up prices as floats can leave this much of a quota that is spent.
_ROUNDING_USD = 1e-9
_QUOTA_SPENT = "the project's quota on spend is used up (quota_spend)"


@dataclass(frozen=True)
class Leases:
    """The workspace's side of a lease.

    Each call is one transaction and holds the database's write lock, so what it reads stays true.
    """

    jobs: JobTable
    admission: Admission
    projects: ProjectTable

    def claim(self, batch: Batch) -> Lease:
        """Lease the batch's unfinished cases. The lease is empty if there is nothing to run."""
        jobs, job_id = self.jobs, batch.job_id
        with jobs.db.transaction() as tx:
            job, table = jobs.row(job_id, tx), LeaseTable(tx, job_id)
            if not job.may_run_cases:
                return Lease()
            plan = jobs.plan(job_id)
            if batch.lane >= len(plan.lanes) or batch.end > plan.looks[job.look]:
                raise InvalidRequestError("the job has no such batch")
            if not table.pending_cases(batch, _MAX_LEASE_CHARACTERS):
                return Lease()
            config = plan.config | {"concurrency": plan.lanes[batch.lane].model_dump()}
            revision = self.admission.vault.revision
            if (variables := self._credentials(job_id)) is None:
                return Lease()
            took_over = _revoke_conflicting(table, batch, plan)
            # Revoking a lease can add to the spending, and can mark cases as lost.
            job = jobs.row(job_id, tx)
            usd_left = self._usd_left(table, job.project)
            if not (cases := table.pending_cases(batch, _MAX_LEASE_CHARACTERS)):
                return Lease()
            if stop := _reason_to_stop(table, batch, usd_left):
                jobs.stop(job_id, *stop)
                return Lease()
            lease_id, answers = table.add(batch), table.answers(list(cases))
        spent = Spend(**{name: n + getattr(plan.spent_before, name) for name, n in job.spent})
        config = config if usd_left is None else _with_usd_limit(config, spent.usd + usd_left)
        return Lease(
            cases=cases,
            answers=answers,
            lease=lease_id,
            config=config,
            variables=variables,
            revision=revision,
            announces=bool(config.get("budget")) or plan.errors_count_as_failures,
            spent=spent,
            errors_in_a_row=job.errors_in_a_row,
            proxied=self.admission.settings.workspace_jobs_use_proxy,
            took_over=took_over,
        )

    def report(self, job_id: str, update: LeaseUpdate) -> LeaseStatus:
        """Store a holder's results and spending, even if its lease has been revoked."""
        jobs = self.jobs
        with jobs.db.transaction() as tx:
            job, table = jobs.row(job_id, tx), LeaseTable(tx, job_id)
            if job.sealed_at:
                return LeaseStatus(go_on=False, halt=StopReason.INTERRUPTED)
            lease, plan = table.get(update.lease), jobs.plan(job_id)
            n_new = table.save_results(lease, [_checked(one, plan.run) for one in update.results])
            table.save_spending(lease, update.spent)
            if update.number >= lease.last_report and table.save_progress(lease, update):
                if update.last and not (update.halt or job.stop_reason):
                    _mark_as_lost(table, lease, update.begun, plan)
                if not lease.open or (update.last and (update.n_in_flight or update.n_announced)):
                    table.count_lost_calls()
            reason, detail = update.halt, update.detail
            usd_left = self._usd_left(table, job.project)
            has_more = job.n_done + n_new < job.n_cases or reason == StopReason.BUDGET
            if usd_left is not None and usd_left <= _ROUNDING_USD and has_more:
                reason, detail = StopReason.BUDGET, _QUOTA_SPENT
            if reason:
                jobs.stop(job_id, reason, detail)
            revision, variables = self.admission.vault.revision, None
            if revision != update.revision and not update.last:
                variables = self._credentials(job_id)
            stopped = jobs.row(job_id, tx).stop_reason
        return LeaseStatus(
            go_on=bool(lease.open) and not stopped,
            halt=StopReason(stopped) if stopped else None,
            revision=revision,
            variables=variables,
        )

    def _credentials(self, job_id: str) -> dict[str, str] | None:
        """Return the job's credentials, or stop the job if one, or a URL, is no longer allowed."""
        try:
            return self.admission.credentials_for(read_config(self.jobs.plan(job_id).config))
        except ConfigError as error:
            self.jobs.stop(job_id, StopReason.REFUSED, str(error))
            return None

    def _usd_left(self, table: LeaseTable, project: str) -> float | None:
        quota = self.projects.require(project).quota.max_spend_usd
        return None if quota is None else quota - table.project_usd(project)


def _revoke_conflicting(table: LeaseTable, batch: Batch, plan: JobPlan) -> bool:
    """Close the leases on the batch's lane or on its cases, and return whether there were any."""
    revoked = table.conflicting(batch)
    for lease in revoked:
        table.close(lease)
        _mark_as_lost(table, lease, jsontext.loads(lease.begun), plan)
    if revoked:
        table.count_lost_calls()
    return bool(revoked)


def _mark_as_lost(table: LeaseTable, lease: LeaseRow, begun: list[int], plan: JobPlan) -> None:
    """Where errors count as failures, record a lease's unfinished cases as missing.

    They are not run again. The calls in flight at any moment are mostly those that hang, so a
    second attempt would erase failures.
    """
    if not plan.errors_count_as_failures:
        return
    lost = [
        CaseResults(
            position=position,
            executions=[_lost_call(position, scenario_id, r) for r in range(plan.run.replicates)],
        )
        for position, scenario_id in table.scenario_ids(begun).items()
    ]
    table.save_results(lease, [_checked(one, plan.run) for one in lost], placeholders=True)


def _lost_call(position: int, scenario_id: str, replicate: int) -> Execution:
    return Execution(
        position=position,
        replicate=replicate,
        scenario_id=scenario_id,
        key=None,
        status=CallStatus.ERROR,
        error_kind=WORKER_LOST,
    )


def _reason_to_stop(
    table: LeaseTable, batch: Batch, usd_left: float | None
) -> tuple[StopReason, str] | None:
    if usd_left is not None and usd_left <= _ROUNDING_USD:
        return StopReason.BUDGET, _QUOTA_SPENT
    # A batch that kills every worker that takes it would otherwise be paid for without end.
    counts = table.recent_result_counts(batch, _MAX_EMPTY_LEASES)
    if len(counts) == _MAX_EMPTY_LEASES and not any(counts):
        return StopReason.HARNESS_ERROR, f"a batch was tried {len(counts)} times with no result"
    return None


def _with_usd_limit(config: dict[str, Any], usd: float) -> dict[str, Any]:
    budget = config.get("budget") or {}
    if not budget.get("usd"):
        # A quota limits what it can count. Only the job's own limit needs every cost.
        budget = budget | {"ignore_unknown_costs": True}
    return config | {"budget": budget | {"usd": min(float(budget.get("usd") or usd), usd)}}


def _checked(results: CaseResults, run: Run) -> CaseResults:
    """Return the results redacted, or raise if they cannot be those of one case of the run."""
    calls, judgments = results.executions, results.judgments
    replicates = {one.replicate for one in calls}
    criteria = {one.criterion for one in run.evaluators}
    is_valid = (
        {one.position for one in calls} | {one.position for one in judgments} == {results.position}
        and len(replicates) == len(calls)
        and all(0 <= replicate < run.replicates for replicate in replicates)
        and len({(one.replicate, one.criterion) for one in judgments}) == len(judgments)
        and all(one.replicate in replicates and one.criterion in criteria for one in judgments)
    )
    if not is_valid:
        raise InvalidRequestError(f"the results for position {results.position} do not fit the job")
    redacted = {
        "executions": [redact(one, run.egress_to.workspace) for one in calls],
        "judgments": [redact(one, run.egress_to.workspace) for one in judgments],
    }
    return results.model_copy(update=redacted)
