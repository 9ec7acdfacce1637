"""`serve worker`: takes batches from Temporal, and their cases from the workspace."""

import asyncio
import signal
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import httpx
from pydantic import BaseModel

from oloproof.remote.connection import encode
from oloproof.workspace.client import Login, WorkspaceClient
from oloproof.workspace.job_wire import Batch, Lease, LeaseStatus, LeaseUpdate
from oloproof.workspace.jobs.batch_runner import run_batch
from oloproof.workspace.jobs.settings import JobSettings
from oloproof.workspace.jobs.temporal import build_worker, connect
from oloproof.workspace.wire import Done
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import Settings

M = TypeVar("M", bound=BaseModel)
# After this long the connection is assumed dead, and the report is sent again.
_REPORT_TIMEOUT_S = 15


class RemoteJobClient:
    """A `JobClient` that reaches the workspace over HTTP."""

    def __init__(self, workspace: WorkspaceClient, http: httpx.AsyncClient) -> None:
        self._workspace, self._http = workspace, http

    async def claim(self, batch: Batch) -> Lease:
        # The longer timeout: a claim that timed out may still be granted, and nobody would run it.
        return await self._post("/v1/work/claims", batch, Lease, self._workspace.timeout)

    async def report(self, job_id: str, update: LeaseUpdate) -> LeaseStatus:
        return await self._post(
            f"/v1/work/{job_id}/reports", update, LeaseStatus, httpx.Timeout(_REPORT_TIMEOUT_S)
        )

    async def _post(self, path: str, body: BaseModel, kind: type[M], timeout: httpx.Timeout) -> M:
        with self._workspace.translate_errors():
            response = await self._http.post(path, content=encode(body), timeout=timeout)
            return self._workspace.parse(response, kind)


def log_in(url: str, settings: JobSettings, limits: Settings) -> WorkspaceClient:
    """Return a client of the workspace, having checked that the token is a worker's."""
    try:
        token = settings.worker_token.get_secret_value() if settings.worker_token else ""
        login = Login(url=url, token=token)
    except ValueError:
        hint = "Set it to a token with the role worker, for every project."
        problem = Problem("holds no token", key="OLOPROOF_WORKER_TOKEN", suggestion=hint)
        raise ConfigError(problem) from None
    client = WorkspaceClient(
        login, limits, option="--workspace-url", token_source="OLOPROOF_WORKER_TOKEN"
    )
    client.handshake()
    client.get("/v1/work", Done)
    return client


async def serve(
    workspace: WorkspaceClient,
    settings: JobSettings,
    limits: Settings,
    batches: int,
    on_ready: Callable[[], None],
) -> None:
    """Run batches until SIGTERM or Ctrl-C. Cases that have not begun go to other workers."""
    temporal = await connect(settings)
    async with httpx.AsyncClient(**workspace.options) as http:
        shutdown = asyncio.Event()
        run = partial(
            run_batch, RemoteJobClient(workspace, http), settings=limits, shutdown=shutdown
        )
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, shutdown.set)
        async with build_worker(temporal, settings, run, batches=batches, drain_s=limits.drain_s):
            on_ready()
            await shutdown.wait()
