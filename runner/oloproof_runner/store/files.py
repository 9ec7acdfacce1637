"""The files in a store's folder: their names, their modes, their locks and their replacement."""

import fcntl
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from oloproof_runner.atomic_write import atomic_write
from oloproof_runner.privacy.file_modes import restrict

DATABASE = "store.duckdb"
DRAFT = "store.new.duckdb"
JOURNALS = "journals"
IGNORE = ".gitignore"
# Glob patterns. They are exact, since the folder may hold the user's own files too.
JOURNAL = "run_" + "[0-9A-Z]" * 26
RUN_LOCK = "in-use-" + "[0-9a-f]" * 16
SCRATCH = "spill-" + "[0-9a-f]" * 16

_DEFAULT_HOME = ".oloproof"
_FILES = (f"{DATABASE}*", f"{DRAFT}*", RUN_LOCK, SCRATCH)
_EXPORTS = (JOURNAL, "comparison_" + "[0-9a-f]" * 24, "evaluator_" + "[0-9a-f]" * 64)
_FOLDERS = {JOURNALS: (JOURNAL,), "reports": ("[0-9a-f]" * 64,), "bundles": _EXPORTS}


def log_of(path: Path) -> Path:
    """Return the path of a database file's write-ahead log."""
    return path.with_suffix(".duckdb.wal")


def is_dedicated(home: Path) -> bool:
    """Whether the folder is used only by the store. If it holds other files, it is the user's."""
    return home.name == _DEFAULT_HOME or all(
        path.name == IGNORE or _belongs_to_store(path) for path in home.iterdir()
    )


def _belongs_to_store(path: Path) -> bool:
    if path.name in _FOLDERS and path.is_dir():
        return all(_matches(one.name, _FOLDERS[path.name]) for one in path.iterdir())
    return _matches(path.name, _FILES)


def is_reserved(relative: Path) -> bool:
    """Whether the store uses, or may later use, this path in its folder."""
    first, *rest = relative.parts
    if first in (IGNORE, JOURNALS) or _matches(first, _FILES):
        return True
    return first in _FOLDERS and (not rest or _matches(rest[0], _FOLDERS[first]))


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def restrict_store(home: Path) -> None:
    """Make the store's files private. A folder of the user's, or /tmp, keeps its mode."""
    for path in (*filter(_belongs_to_store, home.iterdir()), *(home / JOURNALS).glob(JOURNAL)):
        restrict(path)
    if not home.stat().st_mode & stat.S_ISVTX and is_dedicated(home):
        restrict(home)


def discard_log_and_journals(home: Path) -> None:
    """Drop whatever is not yet in the database file. The log is kept under another name."""
    if (log := log_of(home / DATABASE)).exists():
        log.replace(f"{log}.old")
    for journal in (home / JOURNALS).glob(JOURNAL):
        journal.unlink()


@contextmanager
def replacing(path: Path, draft: Path) -> Iterator[None]:
    """Replace a database file, atomically and durably, with the draft that the block writes.

    The new file is private, and keeps the old one's owner even when root replaces it.
    """
    with atomic_write(path, draft=draft, durable=True):
        yield
        restrict(draft)
        with suppress(OSError):
            found = path.stat()
            os.chown(draft, found.st_uid, found.st_gid)


def is_locked(path: Path) -> bool:
    """Whether a live process holds the file's lock. The kernel frees it when its holder dies."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@contextmanager
def open_descriptor(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
