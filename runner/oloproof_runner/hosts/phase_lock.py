"""A lock that keeps two kinds of work from running at the same time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class PhaseLock:
    """Any number of tasks of one kind can hold it. The other kind waits until they all finish."""

    def __init__(self) -> None:
        self._kind, self._n_running = "", 0
        self._ended = asyncio.Event()

    @asynccontextmanager
    async def phase(self, kind: str) -> AsyncIterator[None]:
        while self._n_running and self._kind != kind:
            await self._ended.wait()
        self._ended.clear()
        self._kind = kind
        self._n_running += 1
        try:
            yield
        finally:
            self._n_running -= 1
            if not self._n_running:
                self._ended.set()
