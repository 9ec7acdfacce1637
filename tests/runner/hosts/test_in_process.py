"""Functions handed to the SDK, which run in the caller's process."""

import asyncio
import contextlib
import functools
import sys
import threading

import pytest

from oloproof_runner.guest.api import current_case, system
from support.systems import call_all, opened, outcome

APP = {"callable": "sdk:answer", "timeout_s": 0.3}


def run(function, *inputs):
    return [outcome(e) for e in call_all(APP, list(inputs), functions={"sdk:answer": function})]


def test_exits_and_hangs_cost_only_their_cases():
    release = threading.Event()
    acts = {"exit": sys.exit, "hang": release.wait, "work": lambda: current_case().replicate}
    try:
        outcomes = run(lambda act: acts[act](), *acts)
    finally:
        release.set()
    assert outcomes == [("ERROR", "exit"), ("TIMEOUT", "timeout"), 0]


def test_a_coroutine_that_ignores_cancellation_still_times_out():
    async def stubborn(_):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(600)
        return "late"

    assert run(stubborn, "q") == [("TIMEOUT", "timeout")]


def test_a_failing_task_group_is_the_apps_error():
    async def failing():
        raise ValueError

    async def answer(_):
        async with asyncio.TaskGroup() as group:
            group.create_task(failing())

    assert run(answer, "q") == [("ERROR", "exception")]


def test_the_function_gets_a_copy_of_the_input():
    given = [1]
    assert run(lambda items: items.pop(), given, given) == [1, 1]


def test_there_is_no_current_case_outside_a_call():
    with pytest.raises(RuntimeError):
        current_case()


def test_answers_are_reused_only_under_a_declared_version():
    assert not opened(APP, functions={"sdk:answer": lambda x: x}).reusable
    assert opened(APP, functions={"sdk:answer": system(version="1")(lambda x: x)}).reusable


def test_reuse_rests_on_code_and_the_constants_that_it_holds():
    def prompted(prompt):
        return lambda x: prompt + x

    def identity(function):
        system = opened(APP, functions={"sdk:answer": function})
        return system.record.identity, system.loaded.state

    different = [
        prompted("a"),
        prompted("b"),
        lambda x: x + 1,
        lambda x: x + 2,
        functools.partial(lambda x, k: x, k=1),
        functools.partial(lambda x, k: x, k=2),
    ]
    assert len(set(map(identity, different))) == len(different)
    assert identity(prompted("a")) == identity(prompted("a"))
