"""Threads for the user's blocking functions.

ThreadPoolExecutor joins its threads at exit, so one hung call would keep the process alive.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import queue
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

    def abandon(self) -> None:
        import ctypes

        # Ends a loop in Python code at once, and a blocking call as soon as it returns.
        thread, error = ctypes.c_ulong(self.ident or 0), ctypes.py_object(_AbandonedError)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)
        self.jobs.put(None)


class Threads:
    def __init__(self) -> None:
        self._idle: list[_Thread] = []
        self._abandoned: list[_Thread] = []

    @property
    def stuck(self) -> int:
        """How many abandoned calls are still running."""
        self._abandoned = [thread for thread in self._abandoned if thread.is_alive()]
        return len(self._abandoned)

    async def run(self, function: Callable[[Any], Any], argument: Any) -> tuple[Any, Any]:
        """Return the function's result and None, or None and what it raised."""
        loop = asyncio.get_running_loop()
        done: asyncio.Future[tuple[Any, Any]] = loop.create_future()
        context = contextvars.copy_context()

        def job() -> None:
            outcome: tuple[Any, Any]
            try:
                outcome = context.run(function, argument), None
            except BaseException as error:
                outcome = None, error
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(lambda: done.done() or done.set_result(outcome))

        thread = self._idle.pop() if self._idle else _Thread()
        thread.jobs.put(job)
        try:
            outcome = await done
        except asyncio.CancelledError:
            thread.abandon()
            self._abandoned.append(thread)
            raise
        self._idle.append(thread)
        return outcome

    def close(self) -> None:
        while self._idle:
            self._idle.pop().jobs.put(None)
