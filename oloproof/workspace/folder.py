"""The data folder: checking that it is a workspace's, locking it, and cleaning up after a kill."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from oloproof.workspace.db.inspection import has_foreign_log, inspect_database
from oloproof.workspace.db.wal import log_of
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.privacy.file_modes import make_private_folder, private_opener, restrict
from oloproof_runner.store import files

_DATABASE = "workspace.sqlite"
_LOCK = "workspace.lock"
_PROJECTS = "projects"
_SCRATCH = "workspace.tmp"
_SQLITE_FILES = {_DATABASE + suffix for suffix in ("", "-journal", "-wal", "-shm")}
# A new volume comes with lost+found.
_ALLOWED_WHEN_EMPTY = {_LOCK, "lost+found"}
_FIRST_PRIVATE_FORMAT = 2
_HOW_TO_RESTORE = "Move the data folder away, and put the whole backup in its place."


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database, self.projects = path / _DATABASE, path / _PROJECTS
        self.scratch = path / _SCRATCH
        """For temporary files. Each start empties it."""

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Check the folder and lock it for this process. A refused folder is left unchanged."""
        with ExitStack() as resources:
            try:
                if self._lock_and_check(resources) < _FIRST_PRIVATE_FORMAT:
                    self._make_private()
                self._delete_leftovers()
            except BlockingIOError:
                raise ConfigError(f"another workspace is using {self.path}") from None
            except OSError as error:
                raise ConfigError(f"cannot use {self.path}: {error.strerror or error}") from error
            yield

    def make_subfolders(self) -> None:
        """Call only once the database has its tables, which mark the folder as a workspace's."""
        try:
            make_private_folder(self.scratch)
            make_private_folder(self.projects)
        except OSError as error:
            raise ConfigError(f"cannot use {error.filename}: {error.strerror}") from error

    def _lock_and_check(self, resources: ExitStack) -> int:
        make_private_folder(self.path)
        lock = self.path / _LOCK
        if not lock.exists():
            # No workspace runs here. Check first, to leave no lock file in a folder of the user's.
            self._check()
        file = resources.enter_context(open(lock, "a", opener=private_opener))  # noqa: SIM115
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return self._check()

    def _check(self) -> int:
        """Return the folder's format, which is 0 for a new one, or raise ConfigError."""
        if not self.database.exists():
            self._require_only(_ALLOWED_WHEN_EMPTY)
            return 0
        if has_foreign_log(self.database):
            message = (
                f"does not belong to the {_DATABASE} beside it, as when a backup is copied over "
                "a workspace that was killed"
            )
            log = str(log_of(self.database))
            raise ConfigError(Problem(message, log, suggestion=_HOW_TO_RESTORE))
        database = inspect_database(self.database)
        if database.is_empty:
            self._require_only(_ALLOWED_WHEN_EMPTY | _SQLITE_FILES)
            return 0
        if not database.is_workspace:
            self._refuse(_DATABASE)
        self._require_known_stores({str(number) for number in database.project_numbers})
        return database.version

    def _require_only(self, names: set[str]) -> None:
        if others := {path.name for path in self.path.iterdir()} - names:
            self._refuse(min(others))

    def _refuse(self, name: str) -> NoReturn:
        message = f"is neither empty nor a workspace's folder: it holds {name!r}"
        advice = "Give --data a new or empty folder, or one that holds a whole backup."
        raise ConfigError(Problem(message, str(self.path), suggestion=advice))

    def _require_known_stores(self, known: set[str]) -> None:
        """A project's row precedes its store, so an unknown store is newer than the database."""
        for folder in self._store_folders():
            if folder.name not in known:
                message = (
                    f"belongs to a project that is not in {_DATABASE}, as when a backup is copied "
                    "over a newer data folder"
                )
                raise ConfigError(Problem(message, str(folder), suggestion=_HOW_TO_RESTORE))

    def _make_private(self) -> None:
        """Remove other users' permissions. A mount that another user owns is left as it is."""
        inside = [self.path / name for name in (_LOCK, _PROJECTS, *_SQLITE_FILES)]
        inside += self.projects.rglob("*")
        for path in (self.path, *(one for one in inside if not one.is_symlink())):
            restrict(path)

    def _delete_leftovers(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.scratch)
        # Format 1's temporary folders go only if empty: a file in one could be the user's.
        for name in ("incoming", "looks"):
            with suppress(OSError):
                (self.path / name).rmdir()
        # A store's log and journals hold only runs that were never acknowledged. After a restore
        # they may be those of a newer store, and would damage this one.
        for folder in self._store_folders():
            files.discard_log_and_journals(folder)

    def _store_folders(self) -> list[Path]:
        return sorted(one for one in self.projects.glob("[0-9]*") if one.name.isdecimal())
