"""Sets up a lease's system and judges again whenever a credential changes."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import fields, replace
from functools import partial
from typing import TypeVar

from oloproof.workspace.job_wire import Lease
from oloproof.workspace.jobs.flow_control import FlowControl
from oloproof.workspace.jobs.restrictions import job_runner_context
from oloproof_runner.config.project import Project
from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.engine.setup import RunSetup, set_up
from oloproof_runner.errors import ProviderError
from oloproof_runner.evaluators.base import CheckResult
from oloproof_runner.evaluators.case import Case
from oloproof_runner.records import CallStatus, Execution, Judgment
from oloproof_runner.runtime.charges import charges_of, set_cost
from oloproof_runner.runtime.pacing.pacer import Pacers
from oloproof_runner.runtime.pricing import Prices
from oloproof_runner.settings import Settings
from oloproof_runner.systems.base import System

T = TypeVar("T")
_AUTH_ERRORS = {"http_401", "http_403", "judge_http_403"}
# A key is often revoked a moment before the new one is set.
_NEW_KEY_WAIT_S = 3
_SUMMED_FIELDS = ("attempts", "latency_ms", "input_tokens", "output_tokens")


class _StaleCredentialError(Exception):
    """An attempt was about to send a credential that has been replaced."""


class CredentialRotator:
    def __init__(self, lease: Lease, flow: FlowControl, settings: Settings, pacers: Pacers) -> None:
        self._pacers = pacers
        self._context_for = partial(job_runner_context, settings, proxied=lease.proxied)
        self._flow = flow
        self._resources = AsyncExitStack()
        self._setup_lock = asyncio.Lock()
        self._setups: list[tuple[dict[str, str], RunSetup]] = []
        self._wait_ends: float | None = None
        self.variables = lease.variables
        """The credentials as of the last report."""

    async def open(self, project: Project) -> RunSetup:
        """Return a setup whose calls obey flow control, and send the current credentials."""
        self._project = project
        _, setup = await self._current()
        evaluators = [
            replace(one, judge=partial(self._judge, index)) if one.waits else one
            for index, one in enumerate(setup.evaluators)
        ]
        return replace(
            setup, system=_RotatingSystem(setup.system, self._call), evaluators=evaluators
        )

    async def aclose(self) -> None:
        await self._resources.aclose()

    async def _current(self) -> tuple[dict[str, str], RunSetup]:
        async with self._setup_lock:
            if not self._setups or self._setups[-1][0] != self.variables:
                variables = self.variables
                context = replace(self._context_for(variables), pacers=self._pacers)
                setup = await self._resources.enter_async_context(set_up(self._project, context))
                setup.environment.meter.before_call = partial(self._before_call, variables)
                if self._setups:
                    # The engine counts spending and masks secrets through the first setup.
                    first = self._setups[0][1].environment
                    setup.environment.meter.spent = first.meter.spent
                    setup.environment.secrets.merge_into(first.secrets)
                    for value in variables.values():
                        first.secrets.add(value)
                self._setups.append((variables, setup))
                self._wait_ends = None
            return self._setups[-1]

    async def _before_call(self, variables: dict[str, str]) -> None:
        await self._flow.wait_to_call()
        if variables != self.variables:
            raise _StaleCredentialError

    async def _call(self, scenario: Scenario, execution: Execution) -> None:
        attempts: list[Execution] = []

        async def attempt(setup: RunSetup) -> Execution:
            attempts.append(fresh := replace(execution))
            await setup.system.call(scenario, fresh)
            return fresh

        last = await self._call_with_current_key(execution.position, attempt)
        for earlier in reversed(attempts[:-1]):
            _add_earlier_attempt(last, earlier, self._project.config)
        for field in fields(Execution):
            setattr(execution, field.name, getattr(last, field.name))

    async def _judge(self, index: int, case: Case) -> CheckResult:
        position = case.execution.position
        return await self._call_with_current_key(
            position, lambda s: s.evaluators[index].judge(case)
        )

    async def _call_with_current_key(
        self, position: int, attempt: Callable[[RunSetup], Awaitable[T]]
    ) -> T:
        """Make the call. Repeat it only after a 401 or 403 for a key that has been replaced."""
        while True:
            variables, setup = await self._current()
            try:
                with self._flow.call(position):
                    result = await attempt(setup)
            except _StaleCredentialError:
                continue
            except ProviderError as error:
                if error.cause == "key" and variables and await self._wait_for_new_key(variables):
                    continue
                raise
            if not (
                variables and _is_auth_error(result) and await self._wait_for_new_key(variables)
            ):
                return result

    async def _wait_for_new_key(self, variables: dict[str, str]) -> bool:
        """Return whether the credentials changed, or the job stopped, within a short wait.

        A job whose key is simply wrong waits once in each batch, not once for each call.
        """
        flow = self._flow
        if variables == self.variables:
            ends = self._wait_ends = self._wait_ends or time.monotonic() + _NEW_KEY_WAIT_S
            await flow.wait_for_ack()
            while variables == self.variables and not flow.is_stopped and time.monotonic() < ends:
                await flow.wait_for_ack(at_once=False)
        return variables != self.variables or flow.is_stopped


class _RotatingSystem(System):
    def __init__(
        self, real: System, call: Callable[[Scenario, Execution], Awaitable[None]]
    ) -> None:
        self.record, self.artifact_kinds, self._call = real.record, real.artifact_kinds, call

    async def call(self, scenario: Scenario, execution: Execution) -> None:
        await self._call(scenario, execution)


def _is_auth_error(result: object) -> bool:
    if isinstance(result, Execution):
        return result.error_kind in _AUTH_ERRORS
    return isinstance(result, Judgment) and result.reason in _AUTH_ERRORS


def _add_earlier_attempt(call: Execution, earlier: Execution, config: SuiteConfig) -> None:
    """Add the attempts under an earlier key to the call, with their time and their cost."""
    if call.first_token_ms is not None:
        call.first_token_ms += earlier.latency_ms or 0
    charges = [*charges_of(earlier), *charges_of(call)]
    is_cost_unknown = call.status == CallStatus.OK and call.cost_usd is None
    for name in _SUMMED_FIELDS:
        if (amount := getattr(earlier, name)) and not (name == "cost_usd" and is_cost_unknown):
            setattr(call, name, (getattr(call, name) or 0) + amount)
    prices = Prices(config.pricing, is_exact=config.reads_cost)
    set_cost(call, charges, prices, config.cost_ceiling_usd)
    causes, errors = list(earlier.retry_causes or ()), list(earlier.earlier_errors)
    if earlier.error_kind:
        causes.append(earlier.error_kind)
        errors.append(earlier.error_message or "")
    call.retry_causes = [*causes, *(call.retry_causes or ())] or None
    call.earlier_errors = [*errors, *call.earlier_errors]
