"""How a run ends: its status, its completeness and its stop reason.

Local runs, the runner service, managed jobs and the store's recovery all end a run through these
functions.
"""

from datetime import datetime
from enum import StrEnum

from oloproof_gatekeeper.vocabulary import Completeness, RunStatus
from oloproof_runner.errors import ContractError, ProviderError
from oloproof_runner.run_record import Run, Stopping

# The `stop_reason` that the store gives a run whose process died without ending it.
KILLED = "killed"


class StopReason(StrEnum):
    """Why a run or a managed job was stopped before all of its cases had run."""

    INTERRUPTED = "interrupted"
    MAX_RUNTIME = "max_runtime"
    BUDGET = "budget"
    END_OF_SHARD = "end_of_shard"
    MISSING_SHARDS = "missing_shards"
    TOO_MANY_ERRORS = "too_many_errors"
    CONTRACT_BROKEN = "contract_broken"
    REFUSED = "refused"
    HARNESS_ERROR = "harness_error"
    SOURCE_UNFINISHED = "source_unfinished"

    @property
    def is_error(self) -> bool:
        return self not in (
            StopReason.INTERRUPTED,
            StopReason.MAX_RUNTIME,
            StopReason.BUDGET,
            StopReason.END_OF_SHARD,
            StopReason.MISSING_SHARDS,
            StopReason.SOURCE_UNFINISHED,
        )


class LimitReachedError(Exception):
    """The run reached a limit that its config sets. The calls in flight still finish."""

    reason: StopReason


def stop_reason_for(error: BaseException) -> StopReason:
    """Return the stop reason of a run that this exception ended.

    A deadline cancels the run's task with `StopReason.MAX_RUNTIME` as the message.
    """
    if isinstance(error, LimitReachedError):
        return error.reason
    if isinstance(error, ContractError):
        return StopReason.CONTRACT_BROKEN
    if isinstance(error, ProviderError):
        return StopReason.REFUSED
    if isinstance(error, Exception):
        return StopReason.HARNESS_ERROR
    timed_out = error.args[:1] == (StopReason.MAX_RUNTIME,)
    return StopReason.MAX_RUNTIME if timed_out else StopReason.INTERRUPTED


def n_cases_required(run: Run, stopping: Stopping | None) -> int:
    """Return how many cases must have run for the run to be complete."""
    return stopping.planned[stopping.look] if stopping else run.n_cases


def as_complete(run: Run, stopping: Stopping | None, finished_at: datetime | None) -> Run:
    """Return the run as COMPLETE: after every case, or at the look that `stopping` names."""
    early = n_cases_required(run, stopping) < run.n_cases
    return run.model_copy(
        update={
            "status": RunStatus.DECIDED_EARLY if early else RunStatus.DECIDED,
            "completeness": Completeness.COMPLETE,
            "stopping": stopping,
            "finished_at": finished_at,
        }
    )


def as_stopped(run: Run, reason: StopReason, detail: str | None, finished_at: datetime) -> Run:
    """Return the run as PARTIAL: RUN_ERROR if the reason is an error, and otherwise CANCELLED."""
    return run.model_copy(
        update={
            "status": RunStatus.RUN_ERROR if reason.is_error else RunStatus.CANCELLED,
            "stop_reason": reason.value,
            "stop_detail": detail,
            "finished_at": finished_at,
        }
    )


def as_killed(run: Run, finished_at: datetime | None = None) -> Run:
    """Return the run as RUN_ERROR, because its process died. The time of that may be unknown."""
    return run.model_copy(
        update={"status": RunStatus.RUN_ERROR, "stop_reason": KILLED, "finished_at": finished_at}
    )
