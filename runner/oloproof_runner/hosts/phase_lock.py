"""Keeps two kinds of work apart in time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class PhaseLock:
    """Any amount of one kind runs at once. The other kind waits until all of it has ended."""

    def __init__(self) -> None:
        self._kind, self._n_running = "", 0
        self._ended = asyncio.Event()

    @asynccontextmanager
    async def of(self, kind: str) -> AsyncIterator[None]:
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
