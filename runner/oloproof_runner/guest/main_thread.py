"""Makes calls on the main thread, for code that is bound to the thread that imported it."""

from __future__ import annotations

import asyncio
import functools
import inspect
import queue
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

from oloproof_runner.guest.threads import AbandonedError, CallResult, LazyLoop, ThreadCall

# It ends a blocking call. Apps use SIGALRM for their own limits, and a late SIGURG is ignored.
_INTERRUPT = signal.SIGURG
_POLL_S = 0.005
# A bare `except:` swallows an interruption. A sooner repeat would break into clean-up code.
_REPEAT_S = 1


class MainThread:
    def __init__(self, loop: asyncio.AbstractEventLoop, *, hears_ctrl_c: bool = False) -> None:
        """`loop` is the one that the calls see. With `hears_ctrl_c`, Ctrl-C ends `serve`."""
        self._loop, self._hears_ctrl_c = loop, hears_ctrl_c
        self._jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._running: ThreadCall | None = None

    async def run(self, function: Callable[[Any], Any], argument: Any) -> CallResult:
        """Wait, on another thread's loop, for the call. Cancelling this interrupts it."""
        job = ThreadCall(functools.partial(self._to_the_end, function), argument)
        self._jobs.put(job)
        try:
            return await job.done
        except asyncio.CancelledError:
            self._interrupt(job)
            raise

    async def comes_free(self, seconds: float) -> bool:
        """Say whether the thread is between calls within that time."""
        deadline = time.monotonic() + seconds
        while self._running is not None and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_S)
        return self._running is None

    def release(self, result: Any) -> None:
        """Make `serve` return this."""
        self._jobs.put(result)

    def serve(self) -> Any:
        """On the main thread, make calls until `release`."""
        before = signal.signal(_INTERRUPT, self._unwind)
        try:
            while isinstance(job := self._jobs.get(), ThreadCall):
                try:
                    self._make(job)
                except AbandonedError:
                    self._running = None
            return job
        finally:
            self._running = None
            signal.signal(_INTERRUPT, signal.SIG_DFL if before is None else before)

    def _make(self, job: ThreadCall) -> None:
        # An earlier call may have closed the loop, or unset it with `asyncio.run`.
        self._loop = LazyLoop() if self._loop.is_closed() else self._loop
        asyncio.set_event_loop(self._loop)
        self._running = job
        outcome = None if job.done.cancelled() else job.call()
        self._running = None
        if outcome is None:
            return
        if self._hears_ctrl_c and isinstance(outcome.error, KeyboardInterrupt):
            raise outcome.error
        job.deliver(outcome)

    def _to_the_end(self, function: Callable[[Any], Any], argument: Any) -> Any:
        result = function(argument)
        if not inspect.isawaitable(result):
            return result
        task = asyncio.ensure_future(result, loop=self._loop)
        try:
            return self._loop.run_until_complete(task)
        finally:
            task.cancel()

    def _interrupt(self, job: ThreadCall) -> None:
        if self._running is job:
            signal.pthread_kill(threading.main_thread().ident or 0, _INTERRUPT)
            asyncio.get_running_loop().call_later(_REPEAT_S, self._interrupt, job)

    def _unwind(self, number: int, frame: Any) -> None:
        if self._running is not None and self._running.done.cancelled():
            raise AbandonedError
