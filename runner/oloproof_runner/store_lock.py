"""Gives the threads of one process turns at a store, and keeps a read open for the next one.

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

# Attaching the file costs more than most queries, which come in bursts. Another process that wants
# to write waits this much longer at most.
_KEPT_OPEN_S = 0.1


class _OpenRead(NamedTuple):
    owner: object
    connection: "DuckDBPyConnection"
    resources: ExitStack
    timer: threading.Timer


class StoreLock:
    """One process cannot attach a file twice, even to read it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._read: _OpenRead | None = None

    @contextmanager
    def hold(self, reader: object = None) -> Iterator["DuckDBPyConnection | None"]:
        """Yield the connection that `reader` left open, or else close any other and yield None."""
        with self._lock:
            read = self._read
            if read is None or read.owner is not reader or read.timer.finished.is_set():
                self._close_read()
            try:
                yield self._read.connection if self._read else None
            except BaseException:
                self._close_read()
                raise

    def keep_open(
        self, owner: object, connection: "DuckDBPyConnection", resources: ExitStack
    ) -> None:
        """Take over a read-only connection, while the lock is held, and close it shortly."""
        if not _commands:
            return
        timer = threading.Timer(_KEPT_OPEN_S, self.release)
        timer.daemon = True
        self._read = _OpenRead(owner, connection, resources.pop_all(), timer)
        timer.start()

    def release(self, wait_s: float = -1) -> None:
        """Close the open read as soon as it is not in use."""
        if not (read := self._read):
            return
        # Marks it as expired, in case another reader gets the lock first.
        read.timer.cancel()
        if self._lock.acquire(timeout=wait_s):
            try:
                if self._read is read:
                    self._close_read()
            finally:
                self._lock.release()

    def _close_read(self) -> None:
        if read := self._read:
            read.timer.cancel()
            # Its queries have succeeded, and it has nothing to save.
            with suppress(Exception):
                read.resources.close()
            # Last, so that `release` waits for a timer that is closing it. DuckDB aborts the
            # process if a thread is inside it at exit.
            self._read = None


# By process id too: a forked child must not release its parent's locks.
_locks: dict[tuple[int, Path], StoreLock] = {}
_commands: list[None] = []


def store_lock(path: Path) -> StoreLock:
    """Return the lock of a database file, given its resolved path."""
    return _locks.setdefault((os.getpid(), path), StoreLock())


@contextmanager
def reusing_reads() -> Iterator[None]:
    """Keep reads open during a command. Outside one, the caller may want to open the file."""
    _commands.append(None)
    try:
        yield
    finally:
        _commands.pop()
        for (process_id, _), lock in list(_locks.items()):
            if process_id == os.getpid():
                lock.release(wait_s=1)
