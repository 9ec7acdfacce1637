"""The connection to the SQLite file. A transaction that has returned is on the disk."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from oloproof.workspace.db.migrations import migrate, refuse_if_newer
from oloproof.workspace.db.wal import stamp, start_new_log
from oloproof_gatekeeper.base_model import Model
from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_runner.privacy.file_modes import private_opener
from oloproof_runner.values import jsontext

M = TypeVar("M", bound=Model)


def as_json(model: Model) -> str:
    """Return ASCII JSON, because SQLite refuses the lone surrogates that users' text can hold."""
    return jsontext.dumps(model.model_dump(mode="json"))


def from_json(model: type[M], text: str) -> M:
    return model.model_validate(jsontext.loads(text))


@contextmanager
def write_failures_as_harness_errors() -> Iterator[None]:
    """Raise HarnessError if SQLite cannot write, as when the disk is full."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise HarnessError(f"cannot write to the workspace's database: {error}") from error


class WorkspaceDatabase:
    """One connection for writing and one for reading, so reads never wait. It is thread-safe."""

    def __init__(self, path: Path) -> None:
        self._write_lock, self._read_lock = threading.RLock(), threading.Lock()
        try:
            # SQLite gives its log and index files the same permissions as this one.
            open(path, "ab", opener=private_opener).close()
            self._writer, self._reader = _connect(path), _connect(path)
            [(version,)] = self.rows("PRAGMA user_version")
            refuse_if_newer(path, version)
            self._writer.execute("PRAGMA journal_mode = WAL")
            start_new_log(self._writer)
            with self.transaction() as tx:
                migrate(tx, path.parent, version)
                stamp(tx)
        except (OSError, sqlite3.Error) as error:
            raise ConfigError(f"cannot use {path}: {error}") from error

    def rows(self, query: str, *parameters: Any) -> list[sqlite3.Row]:
        """Return committed rows. To see a transaction's own writes, query its connection."""
        with self._read_lock:
            return self._reader.execute(query, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Open a write transaction, or join this thread's open one. Never `await` inside it."""
        with self._write_lock:
            if self._writer.in_transaction:
                yield self._writer
                return
            self._writer.execute("BEGIN IMMEDIATE")
            with self._writer:
                n_changes = self._writer.total_changes
                yield self._writer
                if self._writer.total_changes != n_changes:
                    stamp(self._writer)

    def close(self) -> None:
        with self._write_lock, self._read_lock:
            self._reader.close()
            self._writer.close()


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
    connection.row_factory = sqlite3.Row
    connection.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
    return connection
