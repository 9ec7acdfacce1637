"""A lease's system and judges, which are set up again whenever a credential changes."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import fields, replace
from functools import partial
from typing import TypeVar

from oloproof.workspace.job_wire import Lease
from oloproof.workspace.jobs.permits import Permits
from oloproof.workspace.jobs.restrictions import bench_for
from oloproof_runner.config.project import Project
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.engine.setup import RunSetup, set_up
from oloproof_runner.evaluators.base import Result
from oloproof_runner.evaluators.case import Case
from oloproof_runner.records import Execution, Judgment
from oloproof_runner.settings import Settings
from oloproof_runner.systems.base import System

T = TypeVar("T")
_REFUSALS = {"http_401", "http_403", "judge_http_401", "judge_http_403"}
# A key is often revoked a moment before its successor is set.
_WAIT_FOR_A_KEY_S = 3
_SUMMED = ("attempts", "latency_ms", "input_tokens", "output_tokens", "cost_usd")


class _ReplacedError(Exception):
    """An attempt was about to send a credential that has been replaced."""


class Rotation:
    def __init__(self, grant: Lease, permits: Permits, settings: Settings) -> None:
        self._bench_for = partial(bench_for, settings, proxied=grant.proxied)
        self._permits = permits
        self._resources = AsyncExitStack()
        self._setting_up = asyncio.Lock()
        self._setups: list[tuple[dict[str, str], RunSetup]] = []
        self._wait_ends: float | None = None
        self.variables = grant.variables
        """The credentials as of the last report."""

    async def open(self, project: Project) -> RunSetup:
        """Return a setup whose calls wait for permits, and go out with the present credentials."""
        self._project = project
        _, setup = await self._current()
        evaluators = [
            replace(one, judge=partial(self._judge, index)) if one.waits else one
            for index, one in enumerate(setup.evaluators)
        ]
        return replace(setup, system=_System(setup.system, self._call), evaluators=evaluators)

    async def aclose(self) -> None:
        await self._resources.aclose()

    async def _current(self) -> tuple[dict[str, str], RunSetup]:
        async with self._setting_up:
            if not self._setups or self._setups[-1][0] != self.variables:
                variables = self.variables
                bench = self._bench_for(variables)
                setup = await self._resources.enter_async_context(set_up(self._project, bench))
                setup.environment.meter.before_call = partial(self._before_call, variables)
                if self._setups:
                    # The engine counts and masks through the first.
                    first = self._setups[0][1].environment
                    setup.environment.meter.spent = first.meter.spent
                    for value in variables.values():
                        first.secrets.add(value)
                self._setups.append((variables, setup))
                self._wait_ends = None
            return self._setups[-1]

    async def _before_call(self, variables: dict[str, str]) -> None:
        await self._permits.wait_to_call()
        if variables != self.variables:
            raise _ReplacedError

    async def _call(self, scenario: Scenario, execution: Execution) -> None:
        tries: list[Execution] = []

        async def attempt(setup: RunSetup) -> Execution:
            tries.append(fresh := replace(execution))
            await setup.system.call(scenario, fresh)
            return fresh

        last = await self._until_accepted(execution.position, attempt)
        for earlier in reversed(tries[:-1]):
            _add_earlier(last, earlier)
        for field in fields(Execution):
            setattr(execution, field.name, getattr(last, field.name))

    async def _judge(self, index: int, case: Case) -> Result:
        position = case.execution.position
        return await self._until_accepted(position, lambda s: s.evaluators[index].judge(case))

    async def _until_accepted(
        self, position: int, attempt: Callable[[RunSetup], Awaitable[T]]
    ) -> T:
        """Only a refusal of a replaced key is tried again, never an answer or another error."""
        while True:
            variables, setup = await self._current()
            try:
                with self._permits.call(position):
                    outcome = await attempt(setup)
            except _ReplacedError:
                continue
            if not (variables and _is_refusal(outcome) and await self._is_withdrawn(variables)):
                return outcome

    async def _is_withdrawn(self, variables: dict[str, str]) -> bool:
        """A job whose key is simply wrong waits once in each batch, not for each call."""
        permits = self._permits
        if variables == self.variables:
            ends = self._wait_ends = self._wait_ends or time.monotonic() + _WAIT_FOR_A_KEY_S
            await permits.next_answer()
            while variables == self.variables and not permits.is_halted and time.monotonic() < ends:
                await permits.next_answer(at_once=False)
        return variables != self.variables or permits.is_halted


class _System(System):
    def __init__(
        self, real: System, call: Callable[[Scenario, Execution], Awaitable[None]]
    ) -> None:
        self.record, self.artifact_kinds, self._call = real.record, real.artifact_kinds, call

    async def call(self, scenario: Scenario, execution: Execution) -> None:
        await self._call(scenario, execution)


def _is_refusal(outcome: object) -> bool:
    if isinstance(outcome, Execution):
        return outcome.error_kind in _REFUSALS
    return isinstance(outcome, Judgment) and outcome.reason in _REFUSALS


def _add_earlier(call: Execution, earlier: Execution) -> None:
    """The attempts under an earlier key are part of the call, with their time and their cost."""
    if call.first_token_ms is not None:
        call.first_token_ms += earlier.latency_ms or 0
    for name in _SUMMED:
        if amount := getattr(earlier, name):
            setattr(call, name, (getattr(call, name) or 0) + amount)
    causes, errors = list(earlier.retry_causes or ()), list(earlier.earlier_errors)
    if earlier.error_kind:
        causes.append(earlier.error_kind)
        errors.append(earlier.error_message or "")
    call.retry_causes = [*causes, *(call.retry_causes or ())] or None
    call.earlier_errors = [*errors, *call.earlier_errors]
