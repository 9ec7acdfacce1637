"""The DuckDB file: locking, short-lived connections, creation, migration and compaction."""

import fcntl
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import duckdb

from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_runner.privacy.file_modes import is_private, make_private_folder, write_private
from oloproof_runner.store import files
from oloproof_runner.store.alias import DatabaseAlias, is_misread, temporary_root
from oloproof_runner.store.errors import LOCKED, UPGRADE, store_error
from oloproof_runner.store.files import is_locked, log_of
from oloproof_runner.store.instances import instance, quoted
from oloproof_runner.store.migrations import current_format, migrate
from oloproof_runner.store.tables import schema
from oloproof_runner.store_lock import store_lock

Connection = duckdb.DuckDBPyConnection

_WRITABLE = "TYPE duckdb, ROW_GROUP_SIZE 4096, STORAGE_VERSION 'v1.2.0'"
_OTHER_PROGRAM_WAIT_S = 60
_MAX_KEPT_LOG_BYTES = 1 << 20
# Setting a limit costs as much as a small query, so each connection's is remembered.
_has_raised_limit: WeakKeyDictionary[Connection, bool] = WeakKeyDictionary()


def fetch_value(connection: Connection, query: str, *parameters: Any) -> Any:
    """Return the first value of the first row, or None."""
    row = connection.execute(query, parameters).fetchone()
    return row[0] if row else None


class Database:
    def __init__(self, home: Path, keeps_writes: bool = False) -> None:
        """With `keeps_writes`, a command's small writes share one connection and checkpoint."""
        self.home = home.absolute()
        self._keeps_writes = keeps_writes
        self.found_runs: set[tuple[int, str]] = set()
        """The number and id of each run seen since the file could last have changed."""
        self.path = self.home / files.DATABASE
        self._real_path = Path(os.path.realpath(self.path))
        self.journals = self.home / files.JOURNALS
        self._alias: DatabaseAlias | None = None
        self._is_wide = False

    @property
    def exists(self) -> bool:
        """Whether the file exists. Unlike `Path.exists`, this raises if access is denied.

        Otherwise another user's store would look like an absent one.
        """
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
    def connect(self, *, write: bool, wide: bool = False) -> Iterator[Connection]:
        """Lock the store and open a connection, migrating an older format first.

        With `write`, the store is created if it does not exist. `wide` raises the memory limit.
        """
        turn = store_lock(self._real_path)
        while True:
            with self._errors(), turn.hold(self, write) as kept, ExitStack() as stack:
                if write or not kept:
                    self.found_runs.clear()
                if connection := kept or self._open(stack, write):
                    _set_memory_limit(connection, wide or self._is_wide)
                    yield connection
                    if not self._may_stay_open(connection, write):
                        turn.close()
                    elif not kept:
                        turn.keep_open(self, connection, write, stack)
                    return
            self._upgrade()

    def _open(self, stack: ExitStack, write: bool) -> Connection | None:
        """Return a connection that `stack` closes, or None if the format is an older one."""
        stack.enter_context(self._folder_lock(write))
        files.restrict_store(self.home)
        if write and not self.path.exists():
            self._create()
        connection = stack.enter_context(self._attached(self.path, write))
        return connection if self._check_format(connection) == current_format() else None

    def _may_stay_open(self, connection: Connection, wrote: bool) -> bool:
        # A scratch folder is removed at once, so that a kill does not leave it behind.
        if not self._spills_in_store:
            return False
        if not wrote:
            return True
        # Rows that are only in the log also stay in memory.
        log = log_of(self.path)
        if not self._keeps_writes or (log.exists() and log.stat().st_size > _MAX_KEPT_LOG_BYTES):
            return False
        self._check_format(connection)  # The write may have added a wide row.
        return True

    def flush(self, connection: Connection) -> None:
        """Make committed changes survive a kill. Only a file opened through an alias needs this."""
        if self._alias:
            checkpoint(connection)
            self._alias.save()

    def compact(self) -> None:
        """Rewrite the file to free the space of deleted rows, which DuckDB never releases."""
        with self.lock(write=True):
            for leftover in self.home.glob(f"{files.SCRATCH}/*"):
                leftover.unlink()
            with self._replacement() as draft, self._attached(self.path, write=True) as connection:
                is_wide = fetch_value(connection, "SELECT has_wide_rows FROM format")
                raise_memory_limit(connection)
                alias = self._alias_for(draft, write=True)
                target = quoted(alias.path if alias else draft)
                connection.execute(f"CHECKPOINT store; ATTACH {target} AS draft ({_WRITABLE})")
                connection.execute("COPY FROM DATABASE store TO draft (SCHEMA)")
                tables = "SELECT table_name FROM duckdb_tables() WHERE database_name = 'store'"
                for (table,) in connection.execute(tables).fetchall():
                    _set_memory_limit(connection, is_wide or table in ("runs", "documents"))
                    connection.execute(f'INSERT INTO draft."{table}" FROM "{table}"')
                    connection.execute("CHECKPOINT draft")
                connection.execute("DETACH draft")
                if alias:
                    alias.save()

    @contextmanager
    def lock(self, write: bool) -> Iterator[None]:
        """Hold the store's lock: exclusive to write, and shared to read."""
        with self._errors(), store_lock(self._real_path).hold(), self._folder_lock(write):
            yield

    @contextmanager
    def _folder_lock(self, write: bool) -> Iterator[None]:
        """The lock is on the folder itself, so a reader does not need to create a file."""
        if write:
            make_private_folder(self.home)
        with files.open_descriptor(self.home) as descriptor:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX if write else fcntl.LOCK_SH)
                yield
            finally:
                # A forked child shares the descriptor, so closing alone might not unlock.
                fcntl.flock(descriptor, fcntl.LOCK_UN)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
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
                version = self._check_format(connection)
                checkpoint(connection)
            if version == current_format():
                return
            if any(map(is_locked, self.journals.glob(files.JOURNAL))):
                raise HarnessError(
                    f"{self.path} cannot be migrated while an older release is running a suite\n"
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
        """Yield a draft that then replaces the database, so a kill never leaves half a file."""
        draft = self.home / files.DRAFT
        _remove_with_log(draft)
        try:
            with files.replacing(self.path, draft):
                yield draft
        finally:
            _remove_with_log(draft)

    @contextmanager
    def _attached(self, path: Path, write: bool) -> Iterator[Connection]:
        """Yield a connection with the file attached as `store`."""
        with self._scratch_folder(), instance(self._scratch) as connection:
            alias = self._alias = self._alias_for(path, write)
            _attach(connection, alias.path if alias else path, write)
            if write and alias and alias.has_log:
                self.flush(connection)
            yield connection
            if write:
                raise_memory_limit(connection)  # Detaching checkpoints too.
                self.flush(connection)
            connection.execute("USE memory; DETACH store")

    @cached_property
    def _scratch(self) -> Path:
        """The folder for DuckDB's spill files and for aliases."""
        # Readers run concurrently and DuckDB gives their spill files the same names, so each reader
        # needs its own folder.
        can_use_home = os.access(self.home, os.W_OK) and not is_misread(self.path)
        return (self.home if can_use_home else temporary_root()) / f"spill-{secrets.token_hex(8)}"

    @property
    def _spills_in_store(self) -> bool:
        return self._scratch.parent == self.home and is_private(self.home)

    @contextmanager
    def _scratch_folder(self) -> Iterator[None]:
        """Create a private scratch folder. In a private store, DuckDB creates it when needed."""
        if self._spills_in_store:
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

    def _check_format(self, connection: Connection) -> int:
        """Return the format version, or raise if it is newer than this release reads.

        This also learns whether the store has wide rows.
        """
        version, *others = connection.execute("FROM format").fetchone() or (None,)
        if not isinstance(version, int) or version < 1:
            raise duckdb.DataError("it has no format version")
        if version > current_format():
            raise ConfigError(
                f"{self.path} has format {version}, from a newer release; this one reads format "
                f"{current_format()}\n    {UPGRADE}"
            )
        self._is_wide = bool(others and others[0])
        return version


def _remove_with_log(path: Path) -> None:
    for file in (path, log_of(path)):
        file.unlink(missing_ok=True)


def _attach(connection: Connection, path: Path, write: bool) -> None:
    """Attach the file, waiting while another program has it locked."""
    options = _WRITABLE if write else "TYPE duckdb, READ_ONLY"
    deadline = time.monotonic() + _OTHER_PROGRAM_WAIT_S
    while True:
        try:
            connection.execute(f"ATTACH {quoted(path)} AS store ({options}); USE store")
            return
        except duckdb.Error as error:
            if LOCKED not in str(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def checkpoint(connection: Connection) -> None:
    """Move the log into the file. One new document has thousands of others rewritten with it."""
    was_raised = _has_raised_limit.get(connection, False)
    raise_memory_limit(connection)
    connection.execute("CHECKPOINT store")
    _set_memory_limit(connection, was_raised)


def raise_memory_limit(connection: Connection) -> None:
    """Let this connection use more memory, as for documents, which are not split into pieces."""
    _set_memory_limit(connection, raised=True)


def _set_memory_limit(connection: Connection, raised: bool) -> None:
    if _has_raised_limit.get(connection) != raised:
        limit = "2GB" if raised else "64MB"
        connection.execute(f"SET memory_limit = '{limit}'")
        _has_raised_limit[connection] = raised


def allow_wide_rows(connection: Connection) -> None:
    """Raise the memory limit for this connection and for every later one.

    Otherwise a single wide row would make later queries run out of memory.
    """
    raise_memory_limit(connection)
    connection.execute("UPDATE format SET has_wide_rows = true")
