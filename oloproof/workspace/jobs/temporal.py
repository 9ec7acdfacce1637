"""Runs rounds as Temporal workflows, and batches as activities. Temporal sees only ids."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RetryPolicy, WorkflowIDConflictPolicy
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from oloproof.workspace.job_wire import Batch
from oloproof.workspace.jobs.rounds import Round, run_round
from oloproof.workspace.jobs.settings import JobSettings
from oloproof_runner.errors import HarnessError, OloproofError

_BATCH_ACTIVITY = "oloproof.batch"
_HEARTBEAT = timedelta(seconds=0.5)
_RETRY_S = 2
_log = logging.getLogger(__name__)


@workflow.defn(name="oloproof.round")
class RoundWorkflow:
    @workflow.run
    async def run(self, round_: Round, heartbeat_timeout_s: float) -> None:
        async def run_on_a_worker(batch: Batch) -> None:
            await workflow.execute_activity(
                _BATCH_ACTIVITY,
                batch,
                heartbeat_timeout=timedelta(seconds=heartbeat_timeout_s),
                start_to_close_timeout=timedelta(days=1),
                # No limit on attempts: the workspace decides when to give up on a batch.
                retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=10)),
            )

        await run_round(round_, run_on_a_worker)


async def connect(settings: JobSettings) -> Client:
    assert settings.temporal_address is not None
    key = settings.temporal_api_key
    try:
        return await Client.connect(
            settings.temporal_address,
            namespace=settings.temporal_namespace,
            api_key=key.get_secret_value() if key else None,
            tls=settings.temporal_tls or key is not None,
            data_converter=pydantic_data_converter,
        )
    except (RuntimeError, ValueError) as error:
        raise HarnessError(
            f"cannot reach Temporal at {settings.temporal_address}: {error}\n"
            "    Start it, or correct OLOPROOF_TEMPORAL_ADDRESS."
        ) from error


class TemporalExecutor:
    """Starts a workflow for each round. Its id is the job's, so a restart finds it again."""

    def __init__(self, settings: JobSettings) -> None:
        self._settings = settings
        self._client: Client | None = None

    async def run(self, round_: Round) -> None:
        """Run the round, and wait for Temporal and for workers without a time limit."""
        while True:
            try:
                return await self._run(round_)
            except WorkflowFailureError:
                raise HarnessError("its workflow was ended in Temporal") from None
            except (HarnessError, RPCError) as error:
                _log.warning("%s is waiting for Temporal: %s", round_.job_id, error)
                await asyncio.sleep(_RETRY_S)

    async def cancel(self, job_id: str) -> None:
        """Cancel the workflow. If that fails, its batches find the job ended and return."""
        if self._client:
            with suppress(RPCError):
                handle = self._client.get_workflow_handle(job_id)
                await handle.cancel(rpc_timeout=timedelta(seconds=_RETRY_S))

    async def _run(self, round_: Round) -> None:
        self._client = self._client or await connect(self._settings)
        await self._client.execute_workflow(
            RoundWorkflow.run,
            args=[round_, self._settings.temporal_heartbeat_timeout_s],
            id=round_.job_id,
            task_queue=self._settings.temporal_task_queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        )


def build_worker(
    client: Client,
    settings: JobSettings,
    run: Callable[[Batch], Awaitable[None]],
    *,
    batches: int,
    drain_s: float,
) -> Worker:
    @activity.defn(name=_BATCH_ACTIVITY)
    async def run_activity(batch: Batch) -> None:
        heartbeats = asyncio.create_task(_send_heartbeats())
        try:
            return await run(batch)
        except Exception as error:
            cause = str(error) if isinstance(error, OloproofError) else type(error).__name__
            _log.warning("A batch of %s will be tried again: %s", batch.job_id, cause)
        finally:
            heartbeats.cancel()
        # Raised outside `except`, so that no other error is chained and copied into the history.
        raise ApplicationError(
            "the batch did not finish; the worker's log says why",
            # Temporal's library logs every other category with a traceback.
            category=ApplicationErrorCategory.BENIGN,
        )

    return Worker(
        client,
        task_queue=settings.temporal_task_queue,
        workflows=[RoundWorkflow],
        activities=[run_activity],
        # The sandbox would import the whole runner again for each workflow.
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_activities=batches,
        max_heartbeat_throttle_interval=2 * _HEARTBEAT,
        graceful_shutdown_timeout=timedelta(seconds=drain_s),
        # The defaults would keep a job's batches on the worker that holds its workflow.
        disable_eager_activity_execution=True,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
    )


async def _send_heartbeats() -> None:
    while True:
        activity.heartbeat()
        await asyncio.sleep(_HEARTBEAT.total_seconds())
