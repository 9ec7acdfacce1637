"""Runs an HTTP client on a thread of its own, so that it times requests accurately.

On the run's event loop, a response would wait for evaluators, parsing and storing. That wait would
be counted as the system's latency, and could even cause a timeout.
"""

import asyncio
import contextlib
import sys
import threading
from collections.abc import Iterator, Mapping
from functools import partial

from yarl import URL

from oloproof_runner.net.client import HttpClient
from oloproof_runner.net.loop_bridge import LoopBridge
from oloproof_runner.net.responses import Response

# How long a busy thread may hold the GIL while ours waits. Python's default is 5 ms.
_SWITCH_INTERVAL_S = 0.0002


class ThreadedClient:
    def __init__(self, client: HttpClient) -> None:
        self._client = client
        self._loop = asyncio.new_event_loop()
        self._bridge = LoopBridge(self._loop)
        self._thread = threading.Thread(target=self._run_loop, name="oloproof-http", daemon=True)
        self._thread.start()

    async def send(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None
    ) -> Response:
        return await self._bridge.run(partial(self._client.send, method, url, headers, body))

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def _run_loop(self) -> None:
        with _short_switch_interval(), contextlib.closing(self._loop) as loop:
            loop.run_forever()
            loop.run_until_complete(self._shut_down())

    async def _shut_down(self) -> None:
        unfinished = asyncio.all_tasks() - {asyncio.current_task()}
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
        await self._client.close()


_saved_intervals: list[float] = []
_interval_lock = threading.Lock()


@contextlib.contextmanager
def _short_switch_interval() -> Iterator[None]:
    """Shorten the switch interval. It is process-wide, so the last client to close restores it."""
    with _interval_lock:
        _saved_intervals.append(sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
    try:
        yield
    finally:
        with _interval_lock:
            sys.setswitchinterval(_saved_intervals.pop())
