"""Runs evaluators' checks in child processes, which are killed at the time limit.

Run as a module, this is the child.
"""

import asyncio
import contextlib
import functools
import os
import pickle
import signal
import sys
from asyncio.subprocess import PIPE, Process
from pathlib import Path
from typing import Any, BinaryIO

from oloproof_runner.errors import ContractError, HarnessError
from oloproof_runner.evaluators.base import CheckResult, Evaluator, UnjudgedError, timed_out
from oloproof_runner.evaluators.case import Case
from oloproof_runner.guest.api import Result, plain_scalar
from oloproof_runner.records import Judgment
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.settings import without_own_tokens

_MAX_CHILDREN = 8
# How long to wait for a busy child before starting another, which takes longer than this.
_WAIT_FOR_IDLE_S = 0.1
_LENGTH_BYTES = 8

# A result; the reason and message of an UnjudgedError; or the name of a type that is no result.
_Reply = CheckResult | tuple[str, str] | str


def try_warm_up(evaluator: Evaluator) -> None:
    """Warm the evaluator up. An error is ignored, since the check raises it again."""
    with contextlib.suppress(Exception):
        evaluator.warm_up()


def run_check(evaluator: Evaluator, case: Case) -> CheckResult:
    """Return `evaluator.check(case)`, and turn any exception into UnjudgedError."""
    try:
        return evaluator.check(case)
    except UnjudgedError:
        raise
    except Exception as error:
        reason = (
            "evaluator_assertion" if isinstance(error, AssertionError) else "evaluator_exception"
        )
        raise UnjudgedError(reason, f"{type(error).__name__}: {error}") from error


def pickled(evaluator: Evaluator) -> bytes:
    """Return the evaluator as it was validated. Validating it again could change its options."""
    copy = evaluator.model_copy()
    for cached in vars(copy).keys() - type(copy).model_fields.keys():
        del vars(copy)[cached]
    return pickle.dumps(copy)


class ProcessPool:
    """Child processes that start on demand, and end with the run."""

    def __init__(self, environment: Environment) -> None:
        self._root, self._settings = environment.root, environment.settings
        self._children: set[Process] = set()
        self._idle: asyncio.Queue[Process] = asyncio.Queue()
        self._acquiring = asyncio.Lock()
        environment.resources.push_async_callback(self.close)

    async def check(self, evaluator: Evaluator, case: Case) -> CheckResult:
        """Return `evaluator.check(case)`, or raise UnjudgedError."""
        limit_s = self._settings.evaluator_timeout_s
        request = pickle.dumps((pickled(evaluator), case, limit_s))
        child = await self._acquire()
        try:
            assert child.stdin is not None
            child.stdin.write(request)
            # The child times the check itself. This also covers its imports and its warm-up.
            async with asyncio.timeout(self._settings.import_timeout_s + limit_s):
                reply: _Reply = await _receive(child)
        except asyncio.IncompleteReadError:
            code = await child.wait()
            await self._kill(child)
            if code == -signal.SIGALRM:
                raise timed_out(f"no result within {limit_s:g} s") from None
            message = f"its process ended with code {code}"
            raise UnjudgedError("evaluator_process_died", message) from None
        except TimeoutError:
            await self._kill(child)
            raise timed_out(f"no result within {limit_s:g} s") from None
        except asyncio.CancelledError:
            await self._kill(child)
            raise
        self._idle.put_nowait(child)
        if isinstance(reply, tuple):
            raise UnjudgedError(*reply)
        if isinstance(reply, str):
            due = "True or False, a number, or excluded(reason)"
            raise ContractError(f"{evaluator.type} returned {reply}; it must return {due}")
        return reply

    async def close(self) -> None:
        for child in list(self._children):
            await self._kill(child)

    async def _acquire(self) -> Process:
        async with self._acquiring:
            while self._children:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_WAIT_FOR_IDLE_S):
                        return await self._idle.get()
                if len(self._children) < _MAX_CHILDREN:
                    break
            return await self._start()

    async def _start(self) -> Process:
        search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        try:
            child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", __name__),
                stdin=PIPE,
                stdout=PIPE,
                cwd=self._root,
                env={**without_own_tokens(os.environ), "PYTHONPATH": search_path},
                start_new_session=True,
            )
            self._children.add(child)
            assert child.stdout is not None
            await child.stdout.readuntil(b"\0")
        except (OSError, asyncio.IncompleteReadError) as error:
            raise HarnessError(f"cannot start a process for an evaluator: {error}") from error
        return child

    async def _kill(self, child: Process) -> None:
        # The whole group, since what a check started can outlive the child.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        await child.communicate()
        self._children.discard(child)


async def _receive(child: Process) -> Any:
    assert child.stdout is not None
    length = int.from_bytes(await child.stdout.readexactly(_LENGTH_BYTES))
    return pickle.loads(await child.stdout.readexactly(length))


@functools.lru_cache
def _build(definition: bytes) -> Evaluator:
    evaluator: Evaluator = pickle.loads(definition)
    try_warm_up(evaluator)
    return evaluator


def _reply(evaluator: Evaluator, case: Case) -> _Reply:
    try:
        result: Any = run_check(evaluator, case)
    except UnjudgedError as error:
        return str(error.reason), str(error)
    if isinstance(result := plain_scalar(result), Result):
        # Anything else might not survive pickling.
        for name, kind in (("passed", bool), ("score", int | float)):
            if (part := getattr(result, name)) is not None and not isinstance(part, kind):
                return f"a Result whose `{name}` is {type(part).__name__}"
        passed = None if evaluator.gives_scores else result.passed
        return Judgment(passed=passed, score=result.score, explanation=result.reason or None)
    return result if isinstance(result, bool | int | float | Judgment) else type(result).__name__


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the parent's pipes off the standard streams, which a plugin may read or print to."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    # A fork that kept this open would hide the child's end from the parent.
    os.register_at_fork(after_in_child=replies.close)
    return requests, replies


def _serve() -> None:
    # The default action ends this process at the limit, even if its parent is gone.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    requests, replies = _take_pipes()
    replies.write(b"\0")
    while True:
        replies.flush()
        definition, case, limit_s = pickle.load(requests)
        evaluator = _build(definition)
        signal.setitimer(signal.ITIMER_REAL, limit_s)
        reply = pickle.dumps(_reply(evaluator, case))
        signal.setitimer(signal.ITIMER_REAL, 0)
        replies.write(len(reply).to_bytes(_LENGTH_BYTES) + reply)


if __name__ == "__main__":
    with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        _serve()
