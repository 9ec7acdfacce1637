"""Where a job's batches run: in the workspace's own process, or on Temporal workers."""

import asyncio
from functools import partial
from typing import Protocol

from oloproof.workspace.jobs.batch_runner import JobClient, run_batch
from oloproof.workspace.jobs.rounds import Round, run_round
from oloproof.workspace.jobs.settings import JobSettings, require_temporalio
from oloproof_runner.settings import Settings


class Executor(Protocol):
    async def run(self, round_: Round) -> None:
        """Return when every batch of the round has run."""

    async def cancel(self, job_id: str) -> None:
        """Cancel whatever is left of the job's round once `run` has been cancelled."""


class LocalExecutor:
    def __init__(self, client: JobClient, limits: Settings, shutdown: asyncio.Event) -> None:
        self._run_batch = partial(run_batch, client, settings=limits, shutdown=shutdown)

    async def run(self, round_: Round) -> None:
        await run_round(round_, self._run_batch)

    async def cancel(self, job_id: str) -> None:
        """Nothing is left: cancelling `run` cancels its batches."""


def choose_executor(
    settings: JobSettings, client: JobClient, limits: Settings, shutdown: asyncio.Event
) -> Executor:
    if not settings.temporal_address:
        return LocalExecutor(client, limits, shutdown)
    require_temporalio()
    from oloproof.workspace.jobs.temporal import TemporalExecutor

    return TemporalExecutor(settings)
