"""Calls systems and evaluators through their own interfaces, without an engine or a store."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.text import ExactMatch
from oloproof_runner.hosts.child import ChildHost
from oloproof_runner.hosts.in_process import InProcessHost
from oloproof_runner.records import CallStatus, Execution
from oloproof_runner.runtime.budget import BudgetMeter
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.settings import Settings
from oloproof_runner.systems.base import System
from oloproof_runner.systems.config import SystemConfig
from oloproof_runner.values import jsontext


@asynccontextmanager
async def environment_for(
    *,
    root: Path = Path(),
    settings: dict[str, Any] | None = None,
    variables: dict[str, str] | None = None,
    functions: dict[str, Any] | None = None,
    python: str = sys.executable,
    **suite: Any,
) -> AsyncIterator[Environment]:
    """With `functions`, Python runs in this process, as for the SDK; else in a child."""
    config = SuiteConfig(
        project="p",
        dataset="cases.jsonl",
        system={"name": "s", "callable": "app:answer"},
        evaluators=[ExactMatch(criterion="right")],
        **suite,
    )
    limits = Settings(**{"retry_backoff_s": 0.001, **(settings or {})})
    host = InProcessHost(root, functions, limits) if functions else ChildHost(root, python, limits)
    async with AsyncExitStack() as resources:
        resources.push_async_callback(host.close)
        meter = BudgetMeter(config.budget)
        yield Environment(
            root,
            limits,
            host,
            variables or {},
            meter,
            resources,
            config.concurrency,
            config.pricing,
            config.evaluators,
            reads_cost=config.reads_cost,
        )


async def open_in(environment: Environment, system: dict[str, Any]) -> System:
    return await SystemConfig.model_validate({"name": "s", **system}).kind.open(environment)


def blank_execution(scenario_id: str = "0", replicate: int = 0) -> Execution:
    return Execution(
        position=0, replicate=replicate, scenario_id=scenario_id, key="k", status=CallStatus.OK
    )


async def call(system: System, given: Any, case_id: str = "0", replicate: int = 0) -> Execution:
    execution = blank_execution(case_id, replicate)
    await system.call(Scenario(case_id, given), execution)
    return execution


def call_all(system: dict[str, Any], inputs: list[Any], **options: Any) -> list[Execution]:
    """Make the calls at the same time. Each case's id is its index."""

    async def run() -> list[Execution]:
        async with environment_for(**options) as environment:
            opened = await open_in(environment, system)
            return await asyncio.gather(*(call(opened, x, str(i)) for i, x in enumerate(inputs)))

    return asyncio.run(run())


def call_once(system: dict[str, Any], given: Any = "q", **options: Any) -> Execution:
    return call_all(system, [given], **options)[0]


def opened(system: dict[str, Any], **options: Any) -> System:
    """Return the system, closed again, for its record."""

    async def run() -> System:
        async with environment_for(**options) as environment:
            return await open_in(environment, system)

    return asyncio.run(run())


def http(url: str, **options: Any) -> dict[str, Any]:
    return {"version": "1", "http": {"url": url, **options}}


def outcome(execution: Execution) -> Any:
    """Return the output, or the status and the kind of error."""
    if execution.status == CallStatus.OK:
        return jsontext.loads(execution.output_json)
    assert execution.output_json is None
    return execution.status, execution.error_kind


def case_of(output: Any, expected: Any = None, *, artifacts: Any = None, **row: Any) -> Case:
    execution = blank_execution()
    execution.output_json = jsontext.dumps(output)
    execution.artifacts_json = artifacts and jsontext.dumps(artifacts)
    return Case.of(Scenario("0", "q", expected, **row), execution)
