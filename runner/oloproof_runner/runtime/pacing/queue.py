"""A queue of calls that wait for their turn."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
TICK_S = 1.0


class CallQueue:
    """First come, first served. A runner service's runs share one, each from its own event loop."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        """Guards the queue, and whatever `ready_at` and `start` read."""
        self._waiting: deque[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = deque()

    def __bool__(self) -> bool:
        return bool(self._waiting)

    async def wait(
        self,
        ready_at: Callable[[], float],
        start: Callable[[float], T],
        on_tick: Callable[[], None],
    ) -> T:
        """Return `start(now)` once this call is first and its time has come.

        `on_tick` runs every second of the wait, and may raise to end it.
        """
        loop, changed = asyncio.get_running_loop(), asyncio.Event()
        entry, tick_at = (loop, changed), loop.time() + TICK_S
        with self.lock:
            self._waiting.append(entry)
        try:
            while True:
                now = loop.time()
                with self.lock:
                    at = ready_at() if self._waiting[0] is entry else tick_at + 1
                    if at <= now and self._waiting[0] is entry:
                        return start(now)
                if now >= tick_at:
                    tick_at = now + TICK_S
                    on_tick()
                changed.clear()
                timer = loop.call_at(min(at, tick_at), changed.set)
                try:
                    await changed.wait()
                finally:
                    timer.cancel()
        finally:
            with self.lock:
                self._waiting.remove(entry)
                self.notify()

    def notify(self) -> None:
        """Make the first call look again. The caller holds the lock."""
        if self._waiting:
            loop, changed = self._waiting[0]
            # The loop of a run that has ended is closed.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(changed.set)
