"""The data folder: whether it is a workspace's, its lock, and what a kill leaves in it."""

import fcntl
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from oloproof.workspace.db.migrations import columns_of, refuse_if_newer
from oloproof.workspace.db.wal import is_of_another_state, log_of, read_only
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.privacy.file_modes import make_private_folder, private_opener, restrict
from oloproof_runner.store import files

_DATABASE, _LOCK, _PROJECTS, _SCRATCH = (
    "workspace.sqlite",
    "workspace.lock",
    "projects",
    "workspace.tmp",
)
_SQLITE_FILES = {_DATABASE + ending for ending in ("", "-journal", "-wal", "-shm")}
# A new volume comes with lost+found.
_AS_GOOD_AS_EMPTY = {_LOCK, "lost+found"}
_FIRST_PRIVATE_FORMAT = 2
_RESTORE_WHOLE = "Move the data folder away, and put the whole backup in its place."


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database, self.projects = path / _DATABASE, path / _PROJECTS
        self.scratch = path / _SCRATCH
        """Emptied at each start."""

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder for this process. One that is refused keeps all that it holds."""
        with ExitStack() as held:
            try:
                if self._lock_and_check(held) < _FIRST_PRIVATE_FORMAT:
                    self._make_private()
                self._drop_leftovers()
            except BlockingIOError:
                raise ConfigError(f"another workspace is using {self.path}") from None
            except OSError as error:
                raise ConfigError(f"cannot use {self.path}: {error.strerror or error}") from error
            except sqlite3.Error as error:
                raise ConfigError(f"cannot use {self.database}: {error}") from error
            yield

    def make_subfolders(self) -> None:
        """Call it once the database has a table, which marks the folder as a workspace's."""
        try:
            make_private_folder(self.scratch)
            make_private_folder(self.projects)
        except OSError as error:
            raise ConfigError(f"cannot use {error.filename}: {error.strerror}") from error

    def _lock_and_check(self, held: ExitStack) -> int:
        """Return the folder's format, which is 0 for a new one."""
        make_private_folder(self.path)
        lock = self.path / _LOCK
        if not lock.exists():
            # No workspace is running here, and a folder of the user's gets no file of ours.
            self._check()
        file = held.enter_context(open(lock, "a", opener=private_opener))  # noqa: SIM115
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return self._check()

    def _check(self) -> int:
        if not self.database.exists():
            self._refuse_if_more_than(_AS_GOOD_AS_EMPTY)
            return 0
        if is_of_another_state(self.database):
            message = (
                f"does not belong to the {_DATABASE} beside it, as when a backup is copied over "
                "a workspace that was killed"
            )
            log = str(log_of(self.database))
            raise ConfigError(Problem(message, log, suggestion=_RESTORE_WHOLE))
        with read_only(self.database) as db:
            [(version,)] = db.execute("PRAGMA user_version")
            refuse_if_newer(self.database, version)
            if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                self._refuse_if_more_than(_AS_GOOD_AS_EMPTY | _SQLITE_FILES)
                return 0
            if not (version and columns_of(db, "tokens") >= {"id", "hash", "record"}):
                self._refuse(_DATABASE)
            self._refuse_unknown_stores(db)
        return int(version)

    def _refuse_if_more_than(self, names: set[str]) -> None:
        if others := {path.name for path in self.path.iterdir()} - names:
            self._refuse(min(others))

    def _refuse(self, name: str) -> NoReturn:
        message = f"is neither empty nor a workspace's folder: it holds {name!r}"
        advice = "Give --data a new or empty folder, or one that holds a whole backup."
        raise ConfigError(Problem(message, str(self.path), suggestion=advice))

    def _refuse_unknown_stores(self, db: sqlite3.Connection) -> None:
        """A project is entered before its store is made, so any other store is from later on."""
        rows = db.execute("SELECT number FROM projects") if columns_of(db, "projects") else ()
        known = {str(number) for (number,) in rows}
        for home in self._store_homes():
            if home.name not in known:
                message = (
                    f"is of a project that {_DATABASE} does not know, as when a backup is copied "
                    "over a later state"
                )
                raise ConfigError(Problem(message, str(home), suggestion=_RESTORE_WHOLE))

    def _make_private(self) -> None:
        """Take every right from others. A mount that is another user's stays as it is."""
        inside = [self.path / name for name in (_LOCK, _PROJECTS, *_SQLITE_FILES)]
        inside += self.projects.rglob("*")
        for path in (self.path, *(one for one in inside if not one.is_symlink())):
            restrict(path)

    def _drop_leftovers(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.scratch)
        # Format 1 kept its temporary files in these, under names that could be anyone's.
        for name in ("incoming", "looks"):
            with suppress(OSError):
                (self.path / name).rmdir()
        # A store's log and journals hold only runs that were never acknowledged. After a restore
        # they may be those of a later store, and would damage this one.
        for home in self._store_homes():
            files.discard_log_and_journals(home)

    def _store_homes(self) -> list[Path]:
        return sorted(one for one in self.projects.glob("[0-9]*") if one.name.isdecimal())
