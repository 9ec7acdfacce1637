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

# The signal that interrupts a blocking call. Apps use SIGALRM for their own timeouts, and a late
# SIGURG is harmless.
_INTERRUPT = signal.SIGURG
_POLL_S = 0.005
# The signal is repeated, since a bare `except:` swallows it. Repeating it sooner would interrupt
# clean-up code.
_REPEAT_S = 1


class MainThread:
    def __init__(self, loop: asyncio.AbstractEventLoop, *, stops_on_ctrl_c: bool = False) -> None:
        """`loop` is the event loop that calls see. With `stops_on_ctrl_c`, Ctrl-C ends `serve`."""
        self._loop, self._stops_on_ctrl_c = loop, stops_on_ctrl_c
        self._calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._running: ThreadCall | None = None

    async def run(self, function: Callable[[Any], Any], argument: Any) -> CallResult:
        """Queue a call and await it from another thread's loop. Cancelling this interrupts it."""
        call = ThreadCall(functools.partial(self._call_to_completion, function), argument)
        self._calls.put(call)
        try:
            return await call.done
        except asyncio.CancelledError:
            self._interrupt(call)
            raise

    async def wait_until_idle(self, seconds: float) -> bool:
        """Wait up to that long for the current call to end, and return whether it did."""
        deadline = time.monotonic() + seconds
        while self._running is not None and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_S)
        return self._running is None

    def stop(self, result: Any) -> None:
        """Make `serve` return `result`."""
        self._calls.put(result)

    def serve(self) -> Any:
        """Run queued calls until `stop`. Call this on the main thread."""
        before = signal.signal(_INTERRUPT, self._on_interrupt)
        try:
            while isinstance(call := self._calls.get(), ThreadCall):
                try:
                    self._run_call(call)
                except AbandonedError:
                    self._running = None
            return call
        finally:
            self._running = None
            signal.signal(_INTERRUPT, signal.SIG_DFL if before is None else before)

    def _run_call(self, call: ThreadCall) -> None:
        # An earlier call may have closed the loop, or unset it with `asyncio.run`.
        self._loop = LazyLoop() if self._loop.is_closed() else self._loop
        asyncio.set_event_loop(self._loop)
        self._running = call
        result = None if call.done.cancelled() else call.run()
        self._running = None
        if result is None:
            return
        if self._stops_on_ctrl_c and isinstance(result.error, KeyboardInterrupt):
            raise result.error
        call.deliver(result)

    def _call_to_completion(self, function: Callable[[Any], Any], argument: Any) -> Any:
        result = function(argument)
        if not inspect.isawaitable(result):
            return result
        task = asyncio.ensure_future(result, loop=self._loop)
        try:
            return self._loop.run_until_complete(task)
        finally:
            task.cancel()

    def _interrupt(self, call: ThreadCall) -> None:
        if self._running is call:
            signal.pthread_kill(threading.main_thread().ident or 0, _INTERRUPT)
            asyncio.get_running_loop().call_later(_REPEAT_S, self._interrupt, call)

    def _on_interrupt(self, number: int, frame: Any) -> None:
        if self._running is not None and self._running.done.cancelled():
            raise AbandonedError
