"""Gives the threads of one process turns at a store, and keeps its connection for the next.

It is outside the store's package so that a command can use it without importing DuckDB.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Attaching the file costs more than most queries, which come in bursts. Another process waits this
# much longer at most.
_KEPT_OPEN_S = 0.25


class _KeptConnection(NamedTuple):
    owner: object
    connection: "DuckDBPyConnection"
    can_write: bool
    resources: ExitStack
    timer: threading.Timer


class StoreLock:
    """One process cannot attach a file twice, even to read it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: _KeptConnection | None = None

    @contextmanager
    def hold(
        self, owner: object = None, write: bool = False
    ) -> Iterator["DuckDBPyConnection | None"]:
        """Yield the connection that `owner` left open if it will do. Else close it, yield None."""
        with self._lock:
            kept = self._kept
            is_own = kept and kept.owner is owner and not kept.timer.finished.is_set()
            if not (kept and is_own and kept.can_write >= write):
                self.close()
            try:
                yield self._kept.connection if self._kept else None
            except BaseException as error:
                self.close(error)
                raise

    def keep_open(
        self, owner: object, connection: "DuckDBPyConnection", can_write: bool, resources: ExitStack
    ) -> None:
        """Take over a connection, while the lock is held, and close it shortly."""
        if not _commands:
            return
        timer = threading.Timer(_KEPT_OPEN_S, self.release)
        timer.daemon = True
        self._kept = _KeptConnection(owner, connection, can_write, resources.pop_all(), timer)
        timer.start()

    def release(self, wait_s: float = -1) -> None:
        """Close the kept connection as soon as it is not in use."""
        if not (kept := self._kept):
            return
        # Marks it as expired, in case its owner gets the lock first.
        kept.timer.cancel()
        if self._lock.acquire(timeout=wait_s):
            try:
                if self._kept is kept:
                    self.close()
            finally:
                self._lock.release()

    def close(self, error: BaseException | None = None) -> None:
        """Close the kept connection, while the lock is held. `error` ends its transaction."""
        if kept := self._kept:
            kept.timer.cancel()
            # What it committed is already in the write-ahead log.
            with suppress(Exception):
                kept.resources.__exit__(type(error) if error else None, error, None)
            # Last, so that `release` waits for a timer that is closing it. DuckDB aborts the
            # process if a thread is inside it at exit.
            self._kept = None


# By process id too: a forked child must not release its parent's locks.
_locks: dict[tuple[int, Path], StoreLock] = {}
_commands: list[None] = []


def store_lock(path: Path) -> StoreLock:
    """Return the lock of a database file, given its resolved path."""
    return _locks.setdefault((os.getpid(), path), StoreLock())


@contextmanager
def reusing_connections() -> Iterator[None]:
    """Keep connections open during a command. Outside one, the caller may open the file."""
    _commands.append(None)
    try:
        yield
    finally:
        _commands.pop()
        for (process_id, _), lock in list(_locks.items()):
            if process_id == os.getpid():
                lock.release(wait_s=10)
