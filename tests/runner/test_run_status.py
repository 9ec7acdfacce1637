"""The status and stop reason that each way of ending gives a run."""

import asyncio
from datetime import UTC, datetime

import pytest

from oloproof_runner.engine.execution import TooManyErrorsError
from oloproof_runner.errors import ConfigError, ContractError
from oloproof_runner.run_record import Run, Stopping
from oloproof_runner.run_status import as_complete, as_killed, as_stopped, stop_reason_for
from oloproof_runner.runtime.budget import BudgetSpentError

RUNNING = Run.model_construct(n_cases=100)
NOW = datetime(2026, 1, 1, tzinfo=UTC)


def ending(run):
    return run.status, run.completeness, run.stop_reason, run.finished_at


@pytest.mark.parametrize(
    ("error", "status", "reason"),
    [
        (KeyboardInterrupt(), "CANCELLED", "interrupted"),
        (asyncio.CancelledError(), "CANCELLED", "interrupted"),
        (asyncio.CancelledError("max_runtime"), "CANCELLED", "max_runtime"),
        (BudgetSpentError(), "CANCELLED", "budget"),
        (TooManyErrorsError(), "RUN_ERROR", "too_many_errors"),
        (ContractError("no such field"), "RUN_ERROR", "contract_broken"),
        (ConfigError("no such file"), "RUN_ERROR", "harness_error"),
        (ValueError("max_runtime"), "RUN_ERROR", "harness_error"),
    ],
)
def test_an_exception_leaves_a_partial_run(error, status, reason):
    run = as_stopped(RUNNING, stop_reason_for(error), None, NOW)
    assert ending(run) == (status, "PARTIAL", reason, NOW)


@pytest.mark.parametrize(
    ("stopping", "status"),
    [
        (None, "DECIDED"),
        (Stopping(seed=1, planned=[25, 100], look=0), "DECIDED_EARLY"),
        (Stopping(seed=1, planned=[25, 100], look=1), "DECIDED"),
    ],
)
def test_a_run_is_decided_early_only_before_its_last_look(stopping, status):
    run = as_complete(RUNNING, stopping, NOW)
    assert (*ending(run), run.stopping) == (status, "COMPLETE", None, NOW, stopping)


def test_a_killed_run_is_an_error_that_may_have_no_end_time():
    assert ending(as_killed(RUNNING)) == ("RUN_ERROR", "PARTIAL", "killed", None)
