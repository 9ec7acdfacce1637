"""`serve worker`: takes batches from Temporal, and their cases from the workspace."""

import asyncio
import signal
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import httpx
from pydantic import BaseModel

from oloproof.remote.connection import encode
from oloproof.workspace.client import WorkspaceClient
from oloproof.workspace.job_wire import Batch, Lease, LeaseStatus, LeaseUpdate
from oloproof.workspace.jobs.batches import run_batch
from oloproof.workspace.jobs.settings import JobSettings
from oloproof.workspace.jobs.temporal import connect, worker_for
from oloproof_runner.settings import Settings

M = TypeVar("M", bound=BaseModel)
# A connection that died without a word costs this long, and then the report is sent again.
_SILENCE_S = 15


class RemoteJobClient:
    def __init__(self, workspace: WorkspaceClient, http: httpx.AsyncClient) -> None:
        self._workspace, self._http = workspace, http

    async def claim(self, batch: Batch) -> Lease:
        # One that is given up too soon may still be granted, to nobody.
        return await self._post("/v1/work/claims", batch, Lease, self._workspace.timeout)

    async def report(self, job_id: str, report: LeaseUpdate) -> LeaseStatus:
        return await self._post(
            f"/v1/work/{job_id}/reports", report, LeaseStatus, httpx.Timeout(_SILENCE_S)
        )

    async def _post(self, path: str, body: BaseModel, gives: type[M], timeout: httpx.Timeout) -> M:
        with self._workspace.translating():
            response = await self._http.post(path, content=encode(body), timeout=timeout)
            return self._workspace.read(response, gives)


async def serve(
    workspace: WorkspaceClient,
    settings: JobSettings,
    limits: Settings,
    batches: int,
    on_ready: Callable[[], None],
) -> None:
    """Return after SIGTERM or Ctrl-C. Cases that have not begun go to other workers."""
    temporal = await connect(settings)
    async with httpx.AsyncClient(**workspace.options) as http:
        stopping = asyncio.Event()
        run = partial(
            run_batch, RemoteJobClient(workspace, http), settings=limits, stopping=stopping
        )
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        async with worker_for(temporal, settings, run, batches=batches, drain_s=limits.drain_s):
            on_ready()
            await stopping.wait()
