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
        super().__init__(loop, hears_ctrl_c=True)
        self.wanted = asyncio.Event()


calling_thread: ContextVar[CallingThread | None] = ContextVar("oloproof_caller", default=None)


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Run to the end, on this thread until a function or a running loop needs it for itself."""
    running, own = asyncio._get_running_loop(), _loop_of_this_thread()
    caller = CallingThread(own if own and own is not running else LazyLoop())
    context = copy_context()
    if threading.current_thread() is threading.main_thread():
        context.run(calling_thread.set, caller)
    # With a factory, the runner leaves the thread's own event loop in place.
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    with _outside(running):
        try:
            task = runner.get_loop().create_task(work, context=context)
            if running is None:
                runner.run(_until_wanted(task, caller))
            if not task.done():
                _finish_elsewhere(task, caller)
        finally:
            runner.close()
            if own is not None:
                asyncio.set_event_loop(own)
    return task.result()


async def _until_wanted(task: asyncio.Task[Any], caller: CallingThread) -> None:
    task.add_done_callback(lambda _: caller.wanted.set())
    try:
        await caller.wanted.wait()
    except asyncio.CancelledError:  # Ctrl-C
        task.cancel()
        await asyncio.wait([task])
        raise


def _finish_elsewhere(task: asyncio.Task[Any], caller: CallingThread) -> None:
    loop = task.get_loop()
    with ThreadPoolExecutor(1) as thread:
        driving = thread.submit(loop.run_until_complete, asyncio.wait([task]))
        try:
            if threading.current_thread() is threading.main_thread():
                driving.add_done_callback(caller.release)
                caller.serve()
            driving.result()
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
def _outside(running: asyncio.AbstractEventLoop | None) -> Iterator[None]:
    """Set aside a notebook's loop, which is blocked meanwhile, so that a function can run one."""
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
