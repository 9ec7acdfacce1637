"""Runs coroutines on another thread's event loop, and hands them over in batches.

`run_coroutine_threadsafe` wakes the other thread for every call and every result. The two threads
then compete for the GIL, which costs 20% more CPU in a run against a fast endpoint.
"""

import asyncio
import contextlib
from asyncio import AbstractEventLoop, Future, Task
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")
Callback = Callable[[], object]

# Requests in one batch wait for each other, and that wait would count as latency.
_MAX_BATCH = 16


class _Outbox:
    """One thread's callbacks for other loops, sent at the end of its own loop's iteration."""

    def __init__(self) -> None:
        self._batches: dict[AbstractEventLoop, list[Callback]] = {}

    def add(self, loop: AbstractEventLoop, callback: Callback) -> None:
        batch = self._batches.setdefault(loop, [])
        batch.append(callback)
        if len(batch) >= _MAX_BATCH:
            self._send(loop)
        else:
            asyncio.get_running_loop().call_soon(self._send, loop)

    def _send(self, loop: AbstractEventLoop) -> None:
        if batch := self._batches.pop(loop, None):
            # If the loop has closed, nothing is waiting for these.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(_call_each, batch)


class LoopBridge:
    def __init__(self, loop: AbstractEventLoop) -> None:
        self._loop = loop
        self._calls, self._results = _Outbox(), _Outbox()
        self._tasks: dict[Future[Any], Task[Any]] = {}

    async def run(self, function: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Await `function()` on the other loop. Cancelling this call cancels it there too."""
        if self._loop.is_closed():
            raise RuntimeError("the other event loop is closed")
        result: Future[T] = asyncio.get_running_loop().create_future()
        self._calls.add(self._loop, partial(self._start, function, result))
        try:
            return await result
        except asyncio.CancelledError:
            self._calls.add(self._loop, partial(self._cancel, result))
            raise

    def _start(self, function: Callable[[], Coroutine[Any, Any, T]], result: Future[T]) -> None:
        if not result.cancelled():
            self._tasks[result] = task = self._loop.create_task(function())
            task.add_done_callback(partial(self._finish, result))

    def _cancel(self, result: Future[Any]) -> None:
        if task := self._tasks.get(result):
            task.cancel()

    def _finish(self, result: Future[T], task: Task[T]) -> None:
        del self._tasks[result]
        self._results.add(result.get_loop(), partial(_copy_result, task, result))


def _call_each(callbacks: list[Callback]) -> None:
    for callback in callbacks:
        callback()


def _copy_result(task: Task[T], result: Future[T]) -> None:
    # Read even if the caller has gone, or asyncio would log it as never retrieved.
    error = None if task.cancelled() else task.exception()
    if result.done():
        return
    if task.cancelled():
        result.cancel()
    elif error:
        result.set_exception(error)
    else:
        result.set_result(task.result())
