"""Runs the SDK's work from blocking code, and frees the main thread for functions that need it."""

import asyncio
import sys
import threading
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from oloproof_runner.guest.main_thread import MainThread
from oloproof_runner.guest.threads import LazyLoop

T = TypeVar("T")


class CallingThread(MainThread):
    """The main thread, while it waits in `run_blocking`."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop, stops_on_ctrl_c=True)
        self.needed = asyncio.Event()
        """Set when a function has to run on this thread."""


calling_thread: ContextVar[CallingThread | None] = ContextVar("oloproof_caller", default=None)


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to completion from blocking code, and return its result.

    It runs on this thread. It moves to another if this one already has a running loop, or once a
    user's function needs the main thread.
    """
    running, own = asyncio._get_running_loop(), _loop_of_this_thread()
    caller = CallingThread(own if own and own is not running else LazyLoop())
    context = copy_context()
    if threading.current_thread() is threading.main_thread():
        context.run(calling_thread.set, caller)
    # With a factory, the runner leaves the thread's own event loop in place.
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    with _suspended(running):
        try:
            task = runner.get_loop().create_task(work, context=context)
            if running is None:
                runner.run(_until_needed(task, caller))
            if not task.done():
                _finish_on_another_thread(task, caller)
        finally:
            runner.close()
            if own is not None:
                asyncio.set_event_loop(own)
    return task.result()


async def _until_needed(task: asyncio.Task[Any], caller: CallingThread) -> None:
    task.add_done_callback(lambda _: caller.needed.set())
    try:
        await caller.needed.wait()
    except asyncio.CancelledError:  # Ctrl-C
        task.cancel()
        await asyncio.wait([task])
        raise


def _finish_on_another_thread(task: asyncio.Task[Any], caller: CallingThread) -> None:
    loop = task.get_loop()
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(loop.run_until_complete, asyncio.wait([task]))
        try:
            if threading.current_thread() is threading.main_thread():
                future.add_done_callback(caller.stop)
                caller.serve()
            future.result()
        except BaseException:
            loop.call_soon_threadsafe(task.cancel)
            raise


def _loop_of_this_thread() -> asyncio.AbstractEventLoop | None:
    if sys.version_info >= (3, 14) or asyncio._get_running_loop():
        with suppress(RuntimeError):
            return asyncio.get_event_loop()
        return None
    # Before 3.14, asking would make a loop that nobody closes.
    return getattr(getattr(asyncio.get_event_loop_policy(), "_local", None), "_loop", None)


@contextmanager
def _suspended(running: asyncio.AbstractEventLoop | None) -> Iterator[None]:
    """Unset the running loop, such as a notebook's, so that a function can run its own.

    That loop is blocked during this time anyway.
    """
    task = running and asyncio.current_task(running)
    if running and task:
        asyncio._leave_task(running, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(running)
        if running and task:
            asyncio._enter_task(running, task)
