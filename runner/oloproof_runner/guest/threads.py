"""Threads for the user's blocking functions.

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
from collections.abc import Callable
from typing import Any


class _AbandonedError(BaseException):
    """Raised inside a thread whose call nobody waits for."""


class _Thread(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True, name="oloproof-call")
        self.jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self.start()

    def run(self) -> None:
        with contextlib.suppress(_AbandonedError):
            for job in iter(self.jobs.get, None):
                job()

    def waits_for_lock(self) -> bool:
        # Only the line at which a thread stands shows what it is blocked on.
        frame = sys._current_frames().get(self.ident or 0)
        line = linecache.getline(frame.f_code.co_filename, frame.f_lineno) if frame else ""
        return line.lstrip().startswith("with ") or "acquire(" in line or "__enter__(" in line

    def abandon(self) -> None:
        import ctypes

        # Ends a loop in Python code at once, and a blocking call as soon as it returns.
        thread, error = ctypes.c_ulong(self.ident or 0), ctypes.py_object(_AbandonedError)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)
        self.jobs.put(None)


class Threads:
    def __init__(self) -> None:
        self._idle: list[_Thread] = []
        self._busy: dict[asyncio.Task[Any] | None, _Thread] = {}
        self._abandoned: list[_Thread] = []

    @property
    def stuck(self) -> int:
        """How many abandoned calls are still running."""
        self._abandoned = [thread for thread in self._abandoned if thread.is_alive()]
        return len(self._abandoned)

    def is_held_up(self, task: asyncio.Task[Any]) -> bool:
        """Whether the task's call waits for a lock, which another call may be holding."""
        thread = self._busy.get(task)
        others = self.stuck or len(self._busy) > 1
        return bool(thread and others and thread.waits_for_lock())

    async def run(self, function: Callable[[Any], Any], argument: Any) -> tuple[Any, Any]:
        """Return the function's result and None, or None and what it raised."""
        loop = asyncio.get_running_loop()
        done: asyncio.Future[tuple[Any, Any]] = loop.create_future()
        context = contextvars.copy_context()

        def deliver(outcome: tuple[Any, Any]) -> None:
            if not done.done():
                done.set_result(outcome)

        def job() -> None:
            outcome: tuple[Any, Any]
            try:
                outcome = context.run(function, argument), None
            except BaseException as error:
                outcome = None, error
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(deliver, outcome)

        thread = self._idle.pop() if self._idle else _Thread()
        thread.jobs.put(job)
        task = asyncio.current_task()
        self._busy[task] = thread
        try:
            outcome = await done
        except asyncio.CancelledError:
            thread.abandon()
            self._abandoned.append(thread)
            raise
        finally:
            del self._busy[task]
        self._idle.append(thread)
        return outcome

    def close(self) -> None:
        while self._idle:
            self._idle.pop().jobs.put(None)
