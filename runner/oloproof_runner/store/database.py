"""Short connections to `store.duckdb`, one process at a time."""

import fcntl
import os
import secrets
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb

from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_runner.privacy.file_modes import is_private, make_private_folder, write_private
from oloproof_runner.store import files
from oloproof_runner.store.alias import DatabaseAlias, is_misread, temporary_root
from oloproof_runner.store.errors import LOCKED, UPGRADE, store_error
from oloproof_runner.store.files import is_locked, log_of
from oloproof_runner.store.migrations import current_format, migrate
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


def fetch_value(connection: Connection, query: str, *parameters: Any) -> Any:
    """Return the first value of the first row, or None."""
    row = connection.execute(query, parameters).fetchone()
    return row[0] if row else None


class Database:
    def __init__(self, home: Path) -> None:
        self.home = home.absolute()
        self.path = self.home / files.DATABASE
        self.journals = self.home / files.JOURNALS
        self._idle: Connection | None = None
        self._alias: DatabaseAlias | None = None

    @property
    def exists(self) -> bool:
        """Unlike `Path.exists`, this never takes another user's store for an absent one."""
        try:
            self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError as error:
            raise store_error(self.path, error) from error
        return True

    @property
    def writable(self) -> bool:
        return all(os.access(path, os.W_OK) for path in (self.home, self.path))

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in (self.path, log_of(self.path)) if path.exists())

    @contextmanager
    def connect(self, *, write: bool) -> Iterator[Connection]:
        """Writing creates the store if there is none. Either way an older format is migrated."""
        while True:
            with self.lock(write):
                files.restrict_store(self.home)
                if write and not self.path.exists():
                    self._create()
                with self._attached(self.path, write) as connection:
                    if self._format(connection) == current_format():
                        yield connection
                        return
            self._upgrade()

    def settle(self, connection: Connection) -> None:
        """Make what the open connection has committed outlive a kill."""
        if self._alias:
            connection.execute("CHECKPOINT store")
            self._alias.save()

    def compact(self) -> None:
        """Rewrite the file without the room that deleted rows took. DuckDB never gives it back."""
        with self.lock(write=True):
            for leftover in self.home.glob(f"{files.SCRATCH}/*"):
                leftover.unlink()
            with self._replacement() as draft, self._attached(self.path, write=True) as connection:
                is_wide = fetch_value(connection, "SELECT has_wide_rows FROM format")
                raise_memory_limit(connection)
                alias = self._alias_for(draft, write=True)
                named = _quoted(alias.path if alias else draft)
                connection.execute(f"CHECKPOINT store; ATTACH {named} AS draft ({_WRITABLE})")
                connection.execute("COPY FROM DATABASE store TO draft (SCHEMA)")
                tables = "SELECT table_name FROM duckdb_tables() WHERE database_name = 'store'"
                for (table,) in connection.execute(tables).fetchall():
                    connection.execute(_USUAL_MEMORY)
                    if is_wide or table in ("runs", "documents"):
                        raise_memory_limit(connection)
                    connection.execute(f'INSERT INTO draft."{table}" FROM "{table}"')
                    connection.execute("CHECKPOINT draft")
                connection.execute("DETACH draft")
                if alias:
                    alias.save()

    @contextmanager
    def lock(self, write: bool) -> Iterator[None]:
        """The lock is on the folder itself, so a reader needs to create nothing."""
        try:
            if write:
                make_private_folder(self.home)
            with (
                _turns.setdefault(self.path, threading.Lock()),
                files.opened(self.home) as descriptor,
            ):
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX if write else fcntl.LOCK_SH)
                    yield
                finally:
                    # A forked child shares the descriptor, so closing alone might not unlock.
                    fcntl.flock(descriptor, fcntl.LOCK_UN)
        except (OSError, duckdb.Error) as error:
            raise store_error(self.path, error) from error

    def _create(self) -> None:
        ignore = self.home / files.IGNORE
        # The store holds content, which must not be committed by accident.
        if files.is_dedicated(self.home) and not (ignore.exists() and ignore.stat().st_size):
            write_private(ignore, b"*\n")
        if (log := log_of(self.path)).exists():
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
            if any(map(is_locked, self.journals.glob(files.JOURNAL))):
                raise HarnessError(
                    f"{self.path} cannot be migrated while an older release has a run in it\n"
                    "    Try again when that run has ended."
                )
            with self._replacement() as draft:
                draft.touch(mode=0o600)
                shutil.copyfile(self.path, draft)
                with self._attached(draft, write=True) as connection:
                    raise_memory_limit(connection)
                    migrate(connection, version)
                    connection.execute("CHECKPOINT store")

    @contextmanager
    def _replacement(self) -> Iterator[Path]:
        """Build a file aside and then put it in place, so that a kill never leaves half a store."""
        draft = self.home / files.DRAFT
        _remove(draft)
        try:
            with files.replacing(self.path, draft):
                yield draft
        finally:
            _remove(draft)

    @contextmanager
    def _attached(self, path: Path, write: bool) -> Iterator[Connection]:
        """Starting DuckDB costs ten times more than attaching a file, so it stays started."""
        with self._scratch_folder():
            connection, self._idle = self._idle or self._start(), None
            try:
                alias = self._alias = self._alias_for(path, write)
                _attach(connection, alias.path if alias else path, write)
                if write and alias and alias.has_log:
                    self.settle(connection)
                yield connection
                if write:
                    self.settle(connection)
                connection.execute("USE memory; DETACH store")
            except BaseException:
                connection.close()
                raise
        self._idle = connection

    def _start(self) -> Connection:
        return duckdb.connect(config=_CONFIG | {"temp_directory": str(self._scratch)})

    @cached_property
    def _scratch(self) -> Path:
        # Readers work side by side, and DuckDB gives each the same names for its spilled files.
        will_do = os.access(self.home, os.W_OK) and not is_misread(self.path)
        return (self.home if will_do else temporary_root()) / f"spill-{secrets.token_hex(8)}"

    @contextmanager
    def _scratch_folder(self) -> Iterator[None]:
        """Inside a private folder, DuckDB is left to make it if it needs one."""
        if self._scratch.parent == self.home and is_private(self.home):
            yield
            return
        self._scratch.mkdir(mode=0o700)
        try:
            yield
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _alias_for(self, path: Path, write: bool) -> DatabaseAlias | None:
        log_would_leak = (
            write and not is_private(self.home) and self.exists and is_private(self.path)
        )
        if log_would_leak or is_misread(self.path):
            return DatabaseAlias(path, self._scratch, write=write)
        return None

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
            raise_memory_limit(connection)
        return version


def _remove(path: Path) -> None:
    for file in (path, log_of(path)):
        file.unlink(missing_ok=True)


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


def raise_memory_limit(connection: Connection) -> None:
    """Documents are not cut into pieces, so their queries may need more than the usual memory."""
    connection.execute("SET memory_limit = '2GB'")


def allow_wide_rows(connection: Connection) -> None:
    """Every later connection gets more memory too, or one such row would lock all of them out."""
    raise_memory_limit(connection)
    connection.execute("UPDATE format SET has_wide_rows = true")
