"""Holds one local evaluator on one case to its time limit, regular expressions included.

A check first runs inline under a short CPU alarm, which costs microseconds. One that outlasts the
alarm starts over in a child process, where it holds up no other case and can be killed. An
evaluator that is slow on case after case moves there too, so that it slows no call being timed.
"""

import asyncio
import contextlib
import functools
import os
import pickle
import signal
import sys
import threading
import time
from asyncio.subprocess import PIPE, Process
from collections import defaultdict
from pathlib import Path
from typing import Any

from oloproof_runner.errors import HarnessError
from oloproof_runner.evaluators.base import Evaluator, Result, UnjudgedError, timed_out
from oloproof_runner.evaluators.case import Case
from oloproof_runner.runtime.environment import Environment

_INLINE_S = 0.05
# `re` looks for signals every few thousand steps, and one step can scan the whole text.
_LONGEST_INLINE = 64 * 1024
# Handing a case to a child costs about this much, so a quicker check is better left inline.
_QUICK_S = 0.001
_MOST_EXCESS_S = 0.1
_MAX_CHILDREN = 8
# Starting a child takes longer than this, so a busy one gets this long to come free.
_PATIENCE_S = 0.1
_LENGTH_BYTES = 8


class _Overrun(BaseException):
    """Not an Exception, so that nothing inside a check can swallow it."""


class _Alarm:
    armed = False

    def __init__(self) -> None:
        # Never removed: an alarm delivered late to the default handler would end the process.
        signal.signal(signal.SIGVTALRM, self._ring)

    def _ring(self, *_: Any) -> None:
        if self.armed:
            raise _Overrun

    def check(self, evaluator: Evaluator, case: Case) -> Result:
        try:
            self.armed = True
            signal.setitimer(signal.ITIMER_VIRTUAL, _INLINE_S, _INLINE_S)
            return _check(evaluator, case)
        finally:
            self.armed = False
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)


_alarm = functools.cache(_Alarm)


def _warm_up(evaluator: Evaluator) -> None:
    """What fails here fails again in the check, which reports it."""
    with contextlib.suppress(Exception):
        evaluator.warm_up()


def _check(evaluator: Evaluator, case: Case) -> Result:
    try:
        return evaluator.check(case)
    except UnjudgedError:
        raise
    except Exception as error:
        raise UnjudgedError("evaluator_exception", f"{type(error).__name__}: {error}") from error


class TimeLimit:
    def __init__(self, environment: Environment) -> None:
        self._root, self._limit_s = environment.root, environment.settings.evaluator_timeout_s
        environment.resources.push_async_callback(self.close)
        self._children: set[Process] = set()
        self._idle: asyncio.Queue[Process] = asyncio.Queue()
        self._choosing = asyncio.Lock()
        self._excess_s: dict[str, float] = defaultdict(float)
        """By criterion, how much longer than quick ones the latest inline checks have taken."""

    async def check(self, evaluator: Evaluator, case: Case) -> Result:
        """Return `evaluator.check(case)`, or raise UnjudgedError."""
        gets_signals = threading.current_thread() is threading.main_thread()
        is_quick = self._excess_s[evaluator.criterion] <= _MOST_EXCESS_S
        if gets_signals and is_quick and len(case.execution.output_json or "") <= _LONGEST_INLINE:
            with contextlib.suppress(_Overrun):
                return self._check_inline(evaluator, case)
        return await self._check_in_child(evaluator, case)

    def _check_inline(self, evaluator: Evaluator, case: Case) -> Result:
        _warm_up(evaluator)
        started = time.thread_time()
        try:
            return _alarm().check(evaluator, case)
        finally:
            excess_s = self._excess_s[evaluator.criterion] + time.thread_time() - started - _QUICK_S
            self._excess_s[evaluator.criterion] = max(excess_s, 0)

    async def close(self) -> None:
        for child in list(self._children):
            await self._end(child)

    async def _check_in_child(self, evaluator: Evaluator, case: Case) -> Result:
        definition = pickle.dumps((type(evaluator), evaluator.model_dump(by_alias=True)))
        request = pickle.dumps((definition, case, self._limit_s))
        child = await self._free_child()
        try:
            assert child.stdin is not None
            child.stdin.write(request)
            reply: Result | tuple[str, str] = await _receive(child)
        except asyncio.IncompleteReadError:
            code = await child.wait()
            await self._end(child)
            raise self._why_it_ended(code) from None
        except asyncio.CancelledError:
            await self._end(child)
            raise
        self._idle.put_nowait(child)
        if isinstance(reply, tuple):
            raise UnjudgedError(*reply)
        return reply

    def _why_it_ended(self, code: int) -> UnjudgedError:
        if code != -signal.SIGALRM:
            return UnjudgedError("evaluator_process_died", f"its process ended with code {code}")
        return timed_out(f"no result within {self._limit_s:g} s")

    async def _free_child(self) -> Process:
        async with self._choosing:
            while self._children:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_PATIENCE_S):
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
                env={**os.environ, "PYTHONPATH": search_path},
                start_new_session=True,
            )
            self._children.add(child)
            assert child.stdout is not None
            await child.stdout.readuntil(b"\0")
        except (OSError, asyncio.IncompleteReadError) as error:
            raise HarnessError(f"cannot start a process for a slow evaluator: {error}") from error
        return child

    async def _end(self, child: Process) -> None:
        if child.returncode is None:
            # Not `child.kill`, which could reap the process behind asyncio's back.
            with contextlib.suppress(ProcessLookupError):
                os.kill(child.pid, signal.SIGKILL)
        await child.communicate()
        self._children.discard(child)


async def _receive(child: Process) -> Any:
    assert child.stdout is not None
    length = int.from_bytes(await child.stdout.readexactly(_LENGTH_BYTES))
    return pickle.loads(await child.stdout.readexactly(length))


@functools.lru_cache
def _built(definition: bytes) -> Evaluator:
    kind, options = pickle.loads(definition)
    evaluator: Evaluator = kind.model_validate(options)
    _warm_up(evaluator)
    return evaluator


def _serve() -> None:
    # The default action ends this process at the limit, even if its parent is gone.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    replies = sys.stdout.buffer
    replies.write(b"\0")
    while True:
        replies.flush()
        definition, case, limit_s = pickle.load(sys.stdin.buffer)
        evaluator = _built(definition)
        signal.setitimer(signal.ITIMER_REAL, limit_s)
        try:
            reply = pickle.dumps(_check(evaluator, case))
        except UnjudgedError as error:
            reply = pickle.dumps((error.reason, str(error)))
        signal.setitimer(signal.ITIMER_REAL, 0)
        replies.write(len(reply).to_bytes(_LENGTH_BYTES) + reply)


if __name__ == "__main__":
    with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        _serve()
