import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from oloproof_runner.evaluators.base import UnjudgedError
from oloproof_runner.evaluators.json_schema import JsonSchema
from oloproof_runner.evaluators.text import Contains, Regex
from support.artifacts import outcome
from support.systems import case_of, environment_for

RUNAWAY = Regex(criterion="c", pattern="(a+)+$", field="t")
ENDLESS = {"t": "a" * 60 + "b"}


async def judged(evaluator, *outputs, limit_s=30):
    """Judge the outputs at the same time, and give the results as they come."""
    results = []
    async with environment_for(settings={"evaluator_timeout_s": limit_s}) as environment:
        prepared = await evaluator.prepare(environment)

        async def judge(output):
            try:
                results.append(outcome(await prepared.judge(case_of(output))))
            except UnjudgedError as error:
                results.append(error.reason)

        await asyncio.gather(*map(judge, outputs))
    return results


def test_a_runaway_pattern_is_missing_and_holds_up_no_other_case():
    results = asyncio.run(judged(RUNAWAY, ENDLESS, {"t": "a"}, {}, limit_s=0.3))
    assert results == [True, "field_absent", "evaluator_timeout"]


def test_a_slow_check_within_the_limit_gives_its_result():
    assert asyncio.run(judged(RUNAWAY, {"t": "a" * 22 + "b"})) == [False]


def test_the_limit_covers_extract():
    contains = Contains(criterion="c", extract="(a+)+$", field="t", value="a")
    results = asyncio.run(judged(contains, ENDLESS, {"t": "a"}, limit_s=0.3))
    assert results == [True, "evaluator_timeout"]


def test_the_limit_holds_off_the_main_thread():
    with ThreadPoolExecutor() as threads:
        work = judged(RUNAWAY, ENDLESS, {"t": "a"}, {}, limit_s=0.5)
        results = threads.submit(asyncio.run, work).result()
    assert set(results) == {True, "field_absent", "evaluator_timeout"}


def test_the_limit_covers_a_schemas_pattern_on_a_long_text():
    schema = JsonSchema(criterion="c", schema={"pattern": "a*b"})
    results = asyncio.run(judged(schema, "ab", "a" * 3_000_000, limit_s=0.5))
    assert results == [True, "evaluator_timeout"]


def test_a_cancelled_check_ends_without_waiting_for_the_limit():
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(judged(RUNAWAY, ENDLESS, limit_s=600), 1))
