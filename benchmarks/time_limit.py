"""Prints the CPU that `regex` and `json_schema` cost in process, and in child processes."""

import asyncio
import os
import sys
from contextlib import AsyncExitStack
from pathlib import Path

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.evaluators.base import Evaluator
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.json_schema import JsonSchema
from oloproof_runner.evaluators.process_pool import ProcessPool
from oloproof_runner.evaluators.text import Regex
from oloproof_runner.evaluators.time_limit import TimeLimit
from oloproof_runner.hosts.child import ChildHost
from oloproof_runner.records import CallStatus, Execution
from oloproof_runner.runtime.budget import BudgetMeter
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.settings import Settings
from oloproof_runner.values import jsontext

WORKERS = 8
PROPERTIES = {"answer": {"type": "string"}, "n": {"type": "integer"}}
EVALUATORS = (
    Regex(criterion="c", pattern=r"is \d+", field="answer"),
    JsonSchema(criterion="c", schema={"type": "object", "properties": PROPERTIES}),
)


def case(number: int) -> Case:
    output = {"answer": f"The answer to question {number} is {number * 7}. " * 5, "n": number}
    execution = Execution(position=number, replicate=0, scenario_id="0", status=CallStatus.OK)
    execution.output_json = jsontext.dumps(output)
    return Case.of(Scenario("0", "q"), execution)


async def judge_all(
    evaluator: Evaluator, cases: list[Case], way: type[TimeLimit | ProcessPool]
) -> None:
    root, settings, pending = Path(), Settings(), iter(cases)
    async with AsyncExitStack() as resources:
        host = ChildHost(root, sys.executable, settings)
        resources.push_async_callback(host.close)
        checker = way(Environment(root, settings, host, {}, BudgetMeter(None), resources))

        async def work() -> None:
            for one in pending:
                assert await checker.check(evaluator, one)

        await asyncio.gather(*(work() for _ in range(WORKERS)))


def cpu_seconds(evaluator: Evaluator, n_cases: int, way: type[TimeLimit | ProcessPool]) -> str:
    cases = list(map(case, range(n_cases)))
    evaluator.warm_up()
    before = sum(os.times()[:4])
    asyncio.run(judge_all(evaluator, cases, way))
    return f"{sum(os.times()[:4]) - before:.2f}"


if __name__ == "__main__":
    for evaluator in EVALUATORS:
        for n_cases in (40, 5000):
            costs = [cpu_seconds(evaluator, n_cases, way) for way in (TimeLimit, ProcessPool)]
            print(f"| `{evaluator.type}` | {n_cases:,} | {' | '.join(costs)} |")
