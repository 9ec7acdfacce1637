"""A thread pool for the user's blocking functions.

ThreadPoolExecutor joins its threads at exit, so one hung call would keep the process alive.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import linecache
import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple


class AbandonedError(BaseException):
    """Raised inside a call that has timed out or been cancelled, to end it."""


class CallResult(NamedTuple):
    """What a call returned or raised, and how long it took."""

    result: Any
    error: BaseException | None
    seconds: float


class ThreadCall:
    """A call that one thread runs while a coroutine on another thread awaits `done`."""

    def __init__(self, function: Callable[[Any], Any], argument: Any) -> None:
        self._function, self._argument = function, argument
        self._context = contextvars.copy_context()
        self._loop = asyncio.get_running_loop()
        self.done: asyncio.Future[CallResult] = self._loop.create_future()

    def run(self) -> CallResult:
        """Make the call and time it on this thread, since the awaiting loop may be busy."""
        started = time.perf_counter()
        try:
            result = self._context.run(self._function, self._argument)
        except BaseException as error:
            return CallResult(None, error, time.perf_counter() - started)
        return CallResult(result, None, time.perf_counter() - started)

    def deliver(self, result: CallResult) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._set_result, result)

    def _set_result(self, result: CallResult) -> None:
        if not self.done.done():
            self.done.set_result(result)


class LazyLoop(asyncio.SelectorEventLoop):
    """An event loop that opens its three file descriptors only on first use.

    Each thread gets one, for apps that call `asyncio.get_event_loop()`.
    """

    def __init__(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if not vars(self):
            super().__init__()
        return object.__getattribute__(self, name)

    def is_closed(self) -> bool:
        return bool(vars(self)) and super().is_closed()

    def close(self) -> None:
        if vars(self):
            super().close()

    def __del__(self) -> None:
        self.close()


class _Thread(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True, name="oloproof-call")
        self.calls: queue.SimpleQueue[ThreadCall | None] = queue.SimpleQueue()
        self.start()

    def run(self) -> None:
        loop = LazyLoop()
        with contextlib.suppress(AbandonedError):
            for call in iter(self.calls.get, None):
                # An earlier call may have closed it, or unset it with `asyncio.run`.
                loop = LazyLoop() if loop.is_closed() else loop
                asyncio.set_event_loop(loop)
                call.deliver(call.run())
        loop.close()

    def waits_for_lock(self) -> bool:
        # The thread's current source line is the only sign of what it is blocked on.
        frame = sys._current_frames().get(self.ident or 0)
        line = linecache.getline(frame.f_code.co_filename, frame.f_lineno) if frame else ""
        return line.lstrip().startswith("with ") or "acquire(" in line or "__enter__(" in line

    def abandon(self) -> None:
        import ctypes

        # Ends a loop in Python code at once, and a blocking call as soon as it returns.
        thread, error = ctypes.c_ulong(self.ident or 0), ctypes.py_object(AbandonedError)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)
        self.calls.put(None)


class ThreadPool:
    def __init__(self) -> None:
        self._idle: list[_Thread] = []
        self._busy: dict[asyncio.Task[Any] | None, _Thread] = {}
        self._abandoned: list[_Thread] = []

    @property
    def n_stuck(self) -> int:
        """How many abandoned calls are still running."""
        self._abandoned = [thread for thread in self._abandoned if thread.is_alive()]
        return len(self._abandoned)

    def is_blocked_by_lock(self, task: asyncio.Task[Any]) -> bool:
        """Whether the task's call waits for a lock, which another call may be holding."""
        thread = self._busy.get(task)
        others = self.n_stuck or len(self._busy) > 1
        return bool(thread and others and thread.waits_for_lock())

    async def run(self, function: Callable[[Any], Any], argument: Any) -> CallResult:
        call = ThreadCall(function, argument)
        thread = self._idle.pop() if self._idle else _Thread()
        thread.calls.put(call)
        task = asyncio.current_task()
        self._busy[task] = thread
        try:
            result = await call.done
        except asyncio.CancelledError:
            thread.abandon()
            self._abandoned.append(thread)
            raise
        finally:
            del self._busy[task]
        self._idle.append(thread)
        return result

    def close(self) -> None:
        while self._idle:
            self._idle.pop().calls.put(None)
