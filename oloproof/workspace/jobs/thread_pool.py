"""A thread pool for the blocking work of managed jobs."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


class JobThreadPool:
    def __init__(self, n_threads: int) -> None:
        self._executor = ThreadPoolExecutor(n_threads)

    def submit(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.wrap_future(self._executor.submit(work, *arguments))

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        """Return the work's result. The work is done even if the caller is cancelled."""
        return await asyncio.shield(self.submit(work, *arguments))

    async def shutdown(self) -> None:
        await asyncio.to_thread(self._executor.shutdown)
