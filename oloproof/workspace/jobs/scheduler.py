"""Schedules managed jobs: which cases run next, in which batches, and when a job is over."""

import asyncio
import logging
import math
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from oloproof.decisions.decide import embedded_gatekeeper
from oloproof.decisions.early_stopping import may_stop
from oloproof.decisions.scopes import observe_for
from oloproof.workspace.db.database import write_failures_as_harness_errors
from oloproof.workspace.db.jobs import JobPlan, JobTable
from oloproof.workspace.job_wire import (
    Batch,
    Job,
    JobQuery,
    Lease,
    LeaseStatus,
    LeaseUpdate,
    Submission,
)
from oloproof.workspace.jobs.admission import Admission
from oloproof.workspace.jobs.executors import choose_executor
from oloproof.workspace.jobs.leases import Leases
from oloproof.workspace.jobs.reruns import job_to_attach_to
from oloproof.workspace.jobs.results import JobResults
from oloproof.workspace.jobs.rounds import Round
from oloproof.workspace.jobs.settings import JobSettings
from oloproof.workspace.jobs.thread_pool import JobThreadPool
from oloproof.workspace.jobs.vault import Vault
from oloproof.workspace.state import Workspace
from oloproof_runner.errors import OloproofError
from oloproof_runner.run_status import StopReason, as_complete
from oloproof_runner.store import Store

# Fewer calls are in flight at the end of each batch, so a batch is many times its concurrency.
_CALLS_PER_SLOT = 25
# About 3,000 events in a Temporal workflow's history.
_BATCHES_PER_ROUND = 500
_POLL_S = 0.25
# How long the holders of leases get to send what they have finished.
_GRACE_S = 3
_RETRY_S = 30
_log = logging.getLogger(__name__)


class Scheduler:
    """Runs each unfinished job in a task of its own, round by round, and then stores its run."""

    def __init__(self, workspace: Workspace, vault: Vault, settings: JobSettings) -> None:
        self._workspace = workspace
        self.uses_workers = bool(settings.temporal_address)
        self.jobs = JobTable(workspace.db)
        self.results = JobResults(workspace, self.jobs)
        self._admission = Admission(workspace, self.jobs, vault, settings)
        self._leases = Leases(self.jobs, self._admission, workspace.projects)
        # Two pools, so that a report never waits for a thread behind a large submission or a look.
        self.quick_pool, self._slow_pool = JobThreadPool(1), JobThreadPool(2)
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._reported_at: dict[str, dict[int, float]] = {}
        """By job and lease, the time of the latest report. A lease's final report removes it."""
        self._shutdown = asyncio.Event()
        self._executor = choose_executor(settings, self, workspace.limits, self._shutdown)

    def start_unfinished(self) -> None:
        for job_id in () if self._shutdown.is_set() else self.jobs.unfinished():
            if job_id not in self._tasks:
                self._tasks[job_id] = asyncio.create_task(self._run_job(job_id))

    async def shut_down(self) -> None:
        """Let the cases that have begun in this process finish. Jobs resume at the next start."""
        self._shutdown.set()
        tasks = list(self._tasks.values())
        if tasks and not self.uses_workers:
            await asyncio.wait(tasks, timeout=self._workspace.limits.drain_s)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for pool in (self._slow_pool, self.quick_pool):
            await pool.shutdown()

    async def submit(self, project: str, parse: Callable[[], Submission], by: str) -> Job:
        """Admit a job and start it. `parse` runs in a thread, since a submission can be large."""
        admitted = self._slow_pool.submit(lambda: self._admission.admit(project, parse(), by))
        # A job that was queued runs, even if its client has disconnected.
        admitted.add_done_callback(lambda _: self.start_unfinished())
        return self.jobs.row(await asyncio.shield(admitted)).as_job()

    def earlier_job(self, project: str, query: JobQuery) -> Job | None:
        """Return the job that a gate can attach to. Otherwise, raise if a new one is refused."""
        if job := job_to_attach_to(self.results, project, query):
            return job.as_job()
        self._admission.check(project, query.config, query.n_cases)
        return None

    async def cancel(self, job_id: str) -> Job:
        await self._stop(job_id, StopReason.INTERRUPTED)
        return self.jobs.row(job_id).as_job()

    async def claim(self, batch: Batch) -> Lease:
        return await self.quick_pool.run(self._leases.claim, batch)

    async def report(self, job_id: str, update: LeaseUpdate) -> LeaseStatus:
        # On such an error, the lease's holder keeps its results and sends them again.
        with write_failures_as_harness_errors():
            status = await self.quick_pool.run(self._leases.report, job_id, update)
        reported_at = self._reported_at.get(job_id, {})
        reported_at[update.lease] = time.monotonic()
        if update.last:
            del reported_at[update.lease]
        return status

    async def _run_job(self, job_id: str) -> None:
        # Workers may hold results from while the workspace was down.
        may_hold_results = self.uses_workers and self.jobs.has_open_lease(job_id)
        self._reported_at[job_id] = {0: time.monotonic()} if may_hold_results else {}
        while True:
            try:
                await self._run_rounds(job_id)
                await self._wait_for_final_reports(job_id)
                if not self._shutdown.is_set():
                    await self._slow_pool.run(self.results.store_run, job_id)
                break
            except Exception as error:
                # Such as a full disk. The results stay in the job's tables meanwhile.
                _log.error("%s cannot be stored yet: %s", job_id, _safe_message(error))
                await asyncio.sleep(_RETRY_S)
        del self._tasks[job_id], self._reported_at[job_id]

    async def _run_rounds(self, job_id: str) -> None:
        try:
            while round_ := await self._slow_pool.run(self._next_round, job_id):
                await self._run_round(round_)
                if self._shutdown.is_set():
                    return
                await self._wait_for_final_reports(job_id)
        except Exception as error:
            _log.error("%s cannot continue: %s", job_id, _safe_message(error))
            await self._stop(job_id, StopReason.HARNESS_ERROR, _safe_message(error))

    def _next_round(self, job_id: str) -> Round | None:
        """Return the next batches to run, or None if the job is to run no more cases."""
        plan = self.jobs.plan(job_id)
        while (job := self.jobs.row(job_id)).may_run_cases:
            if ranks := self.jobs.pending_ranks(job_id, plan.looks[job.look]):
                return _split_into_batches(job_id, plan, ranks)
            if plan.stopping.is_last(job.look) or self._may_stop(job_id, plan, job.look):
                break
            self.jobs.go_to_next_look(job_id)
        return None

    def _may_stop(self, job_id: str, plan: JobPlan, look: int) -> bool:
        """Test the run that the job would store if it stopped at this look."""
        run = as_complete(plan.run, plan.stopping.record(look), None)
        project = self._workspace.projects.require(run.project)
        with tempfile.TemporaryDirectory(dir=self._workspace.scratch) as folder:
            stored = Store(Path(folder)).import_run(run, self.jobs.records(job_id, run.n_cases))
            trust = self._workspace.decider.trust(project)
            observed = [(run, observe_for(stored, plan.policy))]
            return may_stop(observed, plan.policy, "run", trust, embedded_gatekeeper)

    async def _run_round(self, round_: Round) -> None:
        running = asyncio.create_task(self._executor.run(round_))
        stopped = asyncio.create_task(self._wait_until_stopped(round_.job_id))
        try:
            done, _ = await asyncio.wait([running, stopped], return_when=asyncio.FIRST_COMPLETED)
        finally:
            running.cancel()
            stopped.cancel()
            await asyncio.gather(running, stopped, return_exceptions=True)
        if running not in done:
            await self._executor.cancel(round_.job_id)
        for task in done:
            task.result()

    async def _wait_until_stopped(self, job_id: str) -> None:
        """Stop the job at its deadline. Return once it has stopped, for any reason."""
        deadline = self.jobs.plan(job_id).deadline
        while not self.jobs.row(job_id).stop_reason:
            if deadline and datetime.now(UTC) >= deadline:
                await self._stop(job_id, StopReason.MAX_RUNTIME)
            await asyncio.sleep(_POLL_S)
        grace_ends = time.monotonic() + _GRACE_S
        while self.jobs.has_open_lease(job_id) and time.monotonic() < grace_ends:
            await asyncio.sleep(_POLL_S)
        await self._wait_for_final_reports(job_id)

    async def _wait_for_final_reports(self, job_id: str) -> None:
        """Wait for every holder that still reports, even of a revoked lease, to finish."""
        reported_at = self._reported_at[job_id]
        while any(time.monotonic() - one < _GRACE_S for one in reported_at.values()):
            await asyncio.sleep(_POLL_S)

    async def _stop(self, job_id: str, reason: StopReason, detail: str | None = None) -> None:
        await self.quick_pool.run(self.jobs.stop, job_id, reason, detail)


def _split_into_batches(job_id: str, plan: JobPlan, ranks: list[int]) -> Round:
    n_lanes = len(plan.lanes)
    full_size = math.ceil(_CALLS_PER_SLOT * plan.lanes[-1].system / plan.run.replicates)
    size = min(full_size, math.ceil(len(ranks) / n_lanes))
    firsts = range(0, len(ranks), size)[:_BATCHES_PER_ROUND]
    spans = [(ranks[first], ranks[min(first + size, len(ranks)) - 1] + 1) for first in firsts]
    return Round(job_id=job_id, spans=spans, n_lanes=n_lanes)


def _safe_message(error: Exception) -> str:
    """Return our own error's text, or only the type of another, whose text could quote a case."""
    return str(error) if isinstance(error, OloproofError) else f"unexpected {type(error).__name__}"
