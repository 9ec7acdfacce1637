"""Short connections to `store.duckdb`, one process at a time."""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_runner.store.tables import FORMAT_VERSION, schema

Connection = duckdb.DuckDBPyConnection

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,
}
_OTHER_PROGRAM_WAIT_S = 60
# One process cannot attach a file twice, even to read it.
_turns: dict[Path, threading.Lock] = {}


def one(connection: Connection, query: str, *parameters: Any) -> Any:
    """Return the first value of the first row, or None."""
    row = connection.execute(query, parameters).fetchone()
    return row[0] if row else None


class Database:
    def __init__(self, home: Path) -> None:
        self.home = home.absolute()
        self.path = self.home / "store.duckdb"
        self._idle: Connection | None = None

    @contextmanager
    def connect(self, *, write: bool) -> Iterator[Connection]:
        try:
            with self._lock(write):
                if write and not self.path.exists():
                    self._create()
                with self._attached(self.path, write) as connection:
                    self._require_known_format(connection)
                    yield connection
        except (OSError, duckdb.Error) as error:
            raise HarnessError(self.explain(error)) from error

    def explain(self, error: Exception) -> str:
        cause = str(error).strip().splitlines()[0]
        if "No space left" in cause or "too large" in cause or "quota" in cause:
            remedy = "Free some disk space; the next command picks up what was finished."
        elif "Permission denied" in cause or "Read-only" in cause or isinstance(error, OSError):
            remedy = "Make that folder writable, or set OLOPROOF_HOME to one that is."
        elif "Could not set lock" in cause:
            remedy = "Close the program that has it open."
        else:
            remedy = "If the file is damaged, restore a copy, or move it away to start a new store."
        return f"cannot use the store {self.path}: {cause}\n    {remedy}"

    @contextmanager
    def _lock(self, write: bool) -> Iterator[None]:
        if write and not self.home.exists():
            self.home.mkdir(parents=True, exist_ok=True)
            # The store holds content, which must not be committed by accident.
            (self.home / ".gitignore").write_text("*\n")
        flags = os.O_CREAT | (os.O_RDWR if write else os.O_RDONLY)
        with _turns.setdefault(self.path, threading.Lock()):
            descriptor = os.open(self.home / "store.lock", flags, 0o666)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX if write else fcntl.LOCK_SH)
                yield
            finally:
                # A forked child shares the descriptor, so closing alone might not unlock.
                fcntl.flock(descriptor, fcntl.LOCK_UN)
                os.close(descriptor)

    def _create(self) -> None:
        """Build the file aside, so that a kill never leaves half a store."""
        draft = self.home / "new.duckdb"
        for leftover in (draft, draft.with_suffix(".duckdb.wal")):
            leftover.unlink(missing_ok=True)
        with self._attached(draft, write=True) as connection:
            connection.execute(f"BEGIN; {schema()} COMMIT; CHECKPOINT store")
        draft.rename(self.path)

    @contextmanager
    def _attached(self, path: Path, write: bool) -> Iterator[Connection]:
        """Starting DuckDB costs ten times more than attaching a file, so it stays started."""
        spill = {"temp_directory": str(self.home / "spill")}
        connection, self._idle = self._idle or duckdb.connect(config=_CONFIG | spill), None
        try:
            _attach(connection, path, write)
            yield connection
            connection.execute("USE memory; DETACH store")
        except BaseException:
            connection.close()
            raise
        self._idle = connection

    def _require_known_format(self, connection: Connection) -> None:
        version = one(connection, "SELECT version FROM format")
        if version != FORMAT_VERSION:
            raise ConfigError(
                f"{self.path} has format {version}, from a newer release; this one reads format "
                f"{FORMAT_VERSION}\n    Upgrade oloproof, or set OLOPROOF_HOME to another folder."
            )


def _attach(connection: Connection, path: Path, write: bool) -> None:
    quoted = str(path).replace("'", "''")
    mode = "STORAGE_VERSION 'v1.2.0'" if write else "READ_ONLY"
    deadline = time.monotonic() + _OTHER_PROGRAM_WAIT_S
    while True:
        try:
            connection.execute(
                f"ATTACH '{quoted}' AS store (TYPE duckdb, ROW_GROUP_SIZE 4096, {mode});"
                "USE store; SET enable_progress_bar = false; SET memory_limit = '64MB'"
            )
            return
        except duckdb.Error as error:
            if "Could not set lock" not in str(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def make_room(connection: Connection) -> None:
    """Documents are not cut into pieces, so their queries may need more than the usual memory."""
    connection.execute("SET memory_limit = '2GB'")
