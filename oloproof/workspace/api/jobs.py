"""The routes for jobs and workers, and the task that sees each job through."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from typing import Any, Protocol, TypeVar

from aiohttp import web
from pydantic import BaseModel

from oloproof.workspace import job_wire
from oloproof.workspace.auth import PUSHERS, WORKERS, Access, WorkspaceRoute, read_model
from oloproof.workspace.core import RouteGroup, Workspace
from oloproof.workspace.credentials import Vault
from oloproof.workspace.db.jobs import JobTable, as_job, list_jobs
from oloproof.workspace.job_wire import Batch, Job, Lease, LeaseStatus, LeaseUpdate, Submission
from oloproof.workspace.jobs.admission import Admission
from oloproof.workspace.jobs.batches import JobClient, run_batch
from oloproof.workspace.jobs.leases import Leases
from oloproof.workspace.jobs.rounds import Round, run_round
from oloproof.workspace.jobs.scheduler import Scheduler
from oloproof.workspace.jobs.settings import read_job_settings, require_temporalio
from oloproof.workspace.wire import Done, Principal
from oloproof_runner.errors import HarnessError, OloproofError
from oloproof_runner.run_status import StopReason
from oloproof_runner.settings import Settings
from oloproof_runner.values import jsontext
from oloproof_server.routes import HttpError, answer, read_body, validating

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)
_WATCH_EVERY_S = 0.25
# After a halt, for the holders of leases to send what they have finished.
_GRACE_S = 3
_TRY_AGAIN_S = 30
_WRAPPING_LEVELS = 3
_log = logging.getLogger(__name__)


class Executor(Protocol):
    """Where rounds run."""

    async def run(self, plan: Round) -> None: ...

    async def abandon(self, job_id: str) -> None: ...


class _LocalExecutor:
    def __init__(self, desk: JobClient, limits: Settings, stopping: asyncio.Event) -> None:
        self._run_batch = partial(run_batch, desk, settings=limits, stopping=stopping)

    async def run(self, plan: Round) -> None:
        await run_round(plan, self._run_batch)

    async def abandon(self, job_id: str) -> None:
        pass


class JobRoutes(RouteGroup):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._settings = settings = read_job_settings()
        vault = next(part for part in workspace.parts if isinstance(part, Vault))
        self._ledger = ledger = JobTable(workspace.db)
        self._admission = Admission(workspace, ledger, vault, settings)
        self._leases = Leases(ledger, self._admission, workspace.projects)
        self._steering = Scheduler(workspace, ledger, workspace.scratch)
        # Apart, so that a large submission or a look never keeps a report waiting for a thread.
        self._quick, self._slow = ThreadPoolExecutor(1), ThreadPoolExecutor(2)
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._heard_at: dict[str, dict[int, float]] = {}
        """When each lease of a job last reported, unless that was its last report."""
        self._stopping = asyncio.Event()
        self._venue: Executor = _LocalExecutor(self, workspace.limits, self._stopping)
        if settings.temporal_address:
            require_temporalio()
            from oloproof.workspace.jobs.temporal import TemporalExecutor

            self._venue = TemporalExecutor(settings)

    def routes(self) -> list[WorkspaceRoute]:
        jobs, job = "/v1/projects/{project}/jobs", "/v1/jobs/{job}"
        absent = {404: "There is no such job."}
        # Not reviewers: a job's pass rate hints at the judge's verdicts.
        of_project = partial(WorkspaceRoute, roles=PUSHERS, project=Access.IN_PATH)
        of_job = partial(WorkspaceRoute, roles=PUSHERS, project=self._project_of, faults=absent)
        no_workers = {409: "The workspace runs its jobs itself."}
        for_workers = partial(
            WorkspaceRoute, roles=WORKERS, project=Access.ALL, faults=absent | no_workers
        )
        sends = partial(for_workers, large_body=True, while_draining=True)
        return [
            of_project("GET", jobs, self.list_jobs, job_wire.Jobs),
            of_project("POST", jobs, self.submit, Job, Submission, large_body=True),
            of_job("GET", job, self.get_job, job_wire.JobStatus),
            of_job("POST", job + "/cancel", self.cancel_job, Job),
            for_workers("GET", "/v1/work", self.greet_worker, Done),
            for_workers("POST", "/v1/work/claims", self.claim_batch, Lease, Batch),
            sends("POST", "/v1/work/{job}/reports", self.take_report, LeaseStatus, LeaseUpdate),
        ]

    async def start(self) -> None:
        self._take_up_jobs()

    async def stop(self) -> None:
        self._stopping.set()
        tasks = list(self._tasks.values())
        if tasks and not self._settings.temporal_address:
            await asyncio.wait(tasks, timeout=self.workspace.limits.drain_s)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for pool in (self._slow, self._quick):
            await asyncio.to_thread(pool.shutdown)

    async def list_jobs(self, request: web.Request, caller: Principal) -> web.Response:
        """List the project's newest 100 jobs."""
        return answer(
            job_wire.Jobs(jobs=list_jobs(self.workspace.db, [request.match_info["project"]]))
        )

    async def submit(self, request: web.Request, caller: Principal) -> web.Response:
        """Check a suite and queue it. A refusal names each reason, and changes nothing."""
        body, project = await read_body(request), request.match_info["project"]

        def admit() -> str:
            return self._admission.admit(project, self._parse(body, Submission), caller.name)

        admitting = asyncio.wrap_future(self._slow.submit(admit))
        # A job that is in the ledger runs, even if its client has left.
        admitting.add_done_callback(lambda _: self._take_up_jobs())
        return answer(as_job(self._ledger.row(await asyncio.shield(admitting))))

    async def get_job(self, request: web.Request, caller: Principal) -> web.Response:
        """Give a job's progress and, once it has ended, its gate."""
        return answer(await asyncio.to_thread(self._steering.status, request.match_info["job"]))

    async def cancel_job(self, request: web.Request, caller: Principal) -> web.Response:
        """Ask a job to stop. It keeps its finished cases. One that has ended stays as it is."""
        job_id = request.match_info["job"]
        await _on(self._quick, self._ledger.halt, job_id, StopReason.INTERRUPTED)
        return answer(as_job(self._ledger.row(job_id)))

    async def greet_worker(self, request: web.Request, caller: Principal) -> web.Response:
        """Tell a worker that its token will do."""
        self._require_workers()
        return answer(Done())

    async def claim_batch(self, request: web.Request, caller: Principal) -> web.Response:
        """Give a batch's unfinished cases, with the credentials that they need."""
        self._require_workers()
        return answer(await self.claim(await read_model(request, Batch)))

    async def take_report(self, request: web.Request, caller: Principal) -> web.Response:
        """Keep finished cases and count the spending. Give the credentials if they changed."""
        self._require_workers()
        report = await _on(self._quick, self._parse, await read_body(request), LeaseUpdate)
        return answer(await self.report(request.match_info["job"], report))

    async def claim(self, batch: Batch) -> Lease:
        return await _on(self._quick, self._leases.claim, batch)

    async def report(self, job_id: str, report: LeaseUpdate) -> LeaseStatus:
        try:
            receipt = await _on(self._quick, self._leases.report, job_id, report)
        except sqlite3.OperationalError as error:
            # Such as a full disk. The holder keeps its results, and waits.
            raise HarnessError(f"cannot write to the workspace's database: {error}") from error
        heard_at = self._heard_at.get(job_id, {})
        heard_at[report.lease] = time.monotonic()
        if report.last:
            del heard_at[report.lease]
        return receipt

    def _project_of(self, request: web.Request) -> str | None:
        return self._ledger.project_of(request.match_info["job"])

    def _parse(self, body: bytes, kind: type[M]) -> M:
        depth = self.workspace.limits.max_depth + _WRAPPING_LEVELS
        with validating():
            return kind.model_validate(jsontext.parse(body.decode(), depth))

    def _require_workers(self) -> None:
        if not self._settings.temporal_address:
            raise HttpError(
                409,
                "this workspace runs its jobs itself\n"
                "    Start it with OLOPROOF_TEMPORAL_ADDRESS to use workers.",
            )

    def _take_up_jobs(self) -> None:
        for job_id in () if self._stopping.is_set() else self._ledger.unfinished():
            if job_id not in self._tasks:
                self._tasks[job_id] = asyncio.create_task(self._see_through(job_id))

    async def _see_through(self, job_id: str) -> None:
        # Workers may hold results from while the workspace was down.
        may_hold = self._settings.temporal_address and self._ledger.is_being_worked_on(job_id)
        self._heard_at[job_id] = {0: time.monotonic()} if may_hold else {}
        while True:
            try:
                await self._run_rounds(job_id)
                await self._until_silent(job_id)
                if self._stopping.is_set():
                    break
                await _on(self._slow, self._steering.conclude, job_id)
                break
            except Exception as error:
                # Such as a full disk. The results stay in the ledger meanwhile.
                _log.error("%s cannot be stored yet: %s", job_id, _cause(error))
                await asyncio.sleep(_TRY_AGAIN_S)
        del self._tasks[job_id], self._heard_at[job_id]

    async def _run_rounds(self, job_id: str) -> None:
        try:
            while plan := await _on(self._slow, self._steering.next_round, job_id):
                await self._run_round(plan)
                if self._stopping.is_set():
                    return
                await self._until_silent(job_id)
        except Exception as error:
            _log.error("%s cannot go on: %s", job_id, _cause(error))
            await _on(
                self._quick, self._ledger.halt, job_id, StopReason.HARNESS_ERROR, _cause(error)
            )

    async def _run_round(self, plan: Round) -> None:
        running = asyncio.create_task(self._venue.run(plan))
        halted = asyncio.create_task(self._until_halted(plan.job_id))
        try:
            done, _ = await asyncio.wait([running, halted], return_when=asyncio.FIRST_COMPLETED)
        finally:
            running.cancel()
            halted.cancel()
            await asyncio.gather(running, halted, return_exceptions=True)
        if running not in done:
            await self._venue.abandon(plan.job_id)
        for task in done:
            task.result()

    async def _until_halted(self, job_id: str) -> None:
        ledger, deadline = self._ledger, self._ledger.plan(job_id).deadline
        while not ledger.row(job_id)["stop_reason"]:
            if deadline and datetime.now(UTC) >= deadline:
                await _on(self._quick, ledger.halt, job_id, StopReason.MAX_RUNTIME)
            await asyncio.sleep(_WATCH_EVERY_S)
        patience_ends = time.monotonic() + _GRACE_S
        while ledger.is_being_worked_on(job_id) and time.monotonic() < patience_ends:
            await asyncio.sleep(_WATCH_EVERY_S)
        await self._until_silent(job_id)

    async def _until_silent(self, job_id: str) -> None:
        """Wait for the holders that are alive, ousted or not, to finish their calls in flight."""
        heard_at = self._heard_at[job_id]
        while any(time.monotonic() - one < _GRACE_S for one in heard_at.values()):
            await asyncio.sleep(_WATCH_EVERY_S)


async def _on(pool: ThreadPoolExecutor, work: Callable[..., T], *arguments: Any) -> T:
    """Work that was handed over is done, even if its caller is cancelled."""
    return await asyncio.shield(asyncio.wrap_future(pool.submit(work, *arguments)))


def _cause(error: Exception) -> str:
    """Another library's error could quote a case."""
    return str(error) if isinstance(error, OloproofError) else f"unexpected {type(error).__name__}"
