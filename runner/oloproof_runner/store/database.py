"""Short connections to `store.duckdb`, one process at a time."""

import fcntl
import os
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_runner.store.journal import is_being_written
from oloproof_runner.store.migrations import current_format, migrate
from oloproof_runner.store.remedies import LOCKED, UPGRADE, unusable
from oloproof_runner.store.tables import schema

Connection = duckdb.DuckDBPyConnection

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,
}
_WRITABLE = "TYPE duckdb, ROW_GROUP_SIZE 4096, STORAGE_VERSION 'v1.2.0'"
_USUAL_MEMORY = "SET memory_limit = '64MB'"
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
        self.journals = self.home / "journals"
        self._idle: Connection | None = None

    @property
    def writable(self) -> bool:
        return all(os.access(path, os.W_OK) for path in (self.home, self.path))

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in (self.path, _log_of(self.path)) if path.exists())

    @contextmanager
    def connect(self, *, write: bool) -> Iterator[Connection]:
        """Writing creates the store if there is none. Either way an older format is migrated."""
        while True:
            with self.lock(write):
                if write and not self.path.exists():
                    self._create()
                with self._attached(self.path, write) as connection:
                    if self._format(connection) == current_format():
                        yield connection
                        return
            self._upgrade()

    def compact(self) -> None:
        """Rewrite the file without the room that deleted rows took. DuckDB never gives it back."""
        with self.lock(write=True):
            for leftover in self.home.glob("spill-*/duckdb_temp*"):
                leftover.unlink()
            with self._replacement() as draft, self._attached(self.path, write=True) as connection:
                is_wide = one(connection, "SELECT has_wide_rows FROM format")
                make_room(connection)
                connection.execute(
                    f"CHECKPOINT store; ATTACH {_quoted(draft)} AS draft ({_WRITABLE})"
                )
                connection.execute("COPY FROM DATABASE store TO draft (SCHEMA)")
                tables = "SELECT table_name FROM duckdb_tables() WHERE database_name = 'store'"
                for (table,) in connection.execute(tables).fetchall():
                    connection.execute(_USUAL_MEMORY)
                    if is_wide or table in ("runs", "documents"):
                        make_room(connection)
                    connection.execute(f'INSERT INTO draft."{table}" FROM "{table}"')
                    connection.execute("CHECKPOINT draft")
                connection.execute("DETACH draft")

    @contextmanager
    def lock(self, write: bool) -> Iterator[None]:
        """The lock is on the folder itself, so a reader needs to create nothing."""
        try:
            if write:
                self.home.mkdir(parents=True, exist_ok=True)
            with _turns.setdefault(self.path, threading.Lock()), _opened(self.home) as descriptor:
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX if write else fcntl.LOCK_SH)
                    yield
                finally:
                    # A forked child shares the descriptor, so closing alone might not unlock.
                    fcntl.flock(descriptor, fcntl.LOCK_UN)
        except (OSError, duckdb.Error) as error:
            raise unusable(self.path, error) from error

    def _create(self) -> None:
        ignore = self.home / ".gitignore"
        # The store holds content, which must not be committed by accident. But a folder with
        # other things in it is the user's.
        if all(path == ignore and not path.stat().st_size for path in self.home.iterdir()):
            ignore.write_text("*\n")
        if (log := _log_of(self.path)).exists():
            # It belongs to a store that was moved away, and would be replayed into this one.
            log.rename(log.with_suffix(".wal.old"))
        with self._replacement() as draft, self._attached(draft, write=True) as connection:
            connection.execute(f"BEGIN; {schema(current_format())} COMMIT; CHECKPOINT store")

    def _upgrade(self) -> None:
        with self.lock(write=True):
            with self._attached(self.path, write=True) as connection:
                version = self._format(connection)
                connection.execute("CHECKPOINT store")
            if version == current_format():
                return
            if any(map(is_being_written, self.journals.glob("run_*"))):
                raise HarnessError(
                    f"{self.path} cannot be migrated while an older release has a run in it\n"
                    "    Try again when that run has ended."
                )
            with self._replacement() as draft:
                shutil.copyfile(self.path, draft)
                with self._attached(draft, write=True) as connection:
                    make_room(connection)
                    migrate(connection, version)
                    connection.execute("CHECKPOINT store")

    @contextmanager
    def _replacement(self) -> Iterator[Path]:
        """Build a file aside and then put it in place, so that a kill never leaves half a store."""
        draft = self.home / "new.duckdb"
        _remove(draft)
        try:
            yield draft
            if self.path.exists():
                shutil.copymode(self.path, draft)
            _sync(draft)
            draft.rename(self.path)
            _sync(self.home)
        finally:
            _remove(draft)

    @contextmanager
    def _attached(self, path: Path, write: bool) -> Iterator[Connection]:
        """Starting DuckDB costs ten times more than attaching a file, so it stays started."""
        connection, self._idle = self._idle or self._start(), None
        try:
            _attach(connection, path, write)
            yield connection
            connection.execute("USE memory; DETACH store")
        except BaseException:
            connection.close()
            raise
        self._idle = connection

    def _start(self) -> Connection:
        # Readers work side by side, and DuckDB gives each the same names for its spilled files.
        parent = self.home if os.access(self.home, os.W_OK) else Path(tempfile.gettempdir())
        spill = parent / f"spill-{secrets.token_hex(8)}"
        return duckdb.connect(config=_CONFIG | {"temp_directory": str(spill)})

    def _format(self, connection: Connection) -> int:
        """Return the store's format, and give its queries the memory that its rows need."""
        version, *others = connection.execute("FROM format").fetchone() or (None,)
        if not isinstance(version, int) or version < 1:
            raise duckdb.DataError("it does not name its format")
        if version > current_format():
            raise ConfigError(
                f"{self.path} has format {version}, from a newer release; this one reads format "
                f"{current_format()}\n    {UPGRADE}"
            )
        if others and others[0]:
            make_room(connection)
        return version


def _log_of(path: Path) -> Path:
    return path.with_suffix(".duckdb.wal")


def _remove(path: Path) -> None:
    for file in (path, _log_of(path)):
        file.unlink(missing_ok=True)


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _sync(path: Path) -> None:
    with _opened(path) as descriptor:
        os.fsync(descriptor)


def _quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def _attach(connection: Connection, path: Path, write: bool) -> None:
    options = _WRITABLE if write else "TYPE duckdb, READ_ONLY"
    deadline = time.monotonic() + _OTHER_PROGRAM_WAIT_S
    while True:
        try:
            connection.execute(
                f"ATTACH {_quoted(path)} AS store ({options});"
                f"USE store; SET enable_progress_bar = false; {_USUAL_MEMORY}"
            )
            return
        except duckdb.Error as error:
            if LOCKED not in str(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def make_room(connection: Connection) -> None:
    """Documents are not cut into pieces, so their queries may need more than the usual memory."""
    connection.execute("SET memory_limit = '2GB'")


def admit_wide_rows(connection: Connection) -> None:
    """Every later connection gets more memory too, or one such row would lock all of them out."""
    make_room(connection)
    connection.execute("UPDATE format SET has_wide_rows = true")
