"""The files in a store's folder: their names, who may read them, and how one is replaced."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from oloproof_runner.private import restrict

DATABASE = "store.duckdb"
DRAFT = "new.duckdb"
JOURNALS = "journals"
IGNORE = ".gitignore"
# Glob patterns. They are exact, since the folder may hold the user's own files too.
JOURNAL = "run_" + "[0-9A-Z]" * 26
HOLD = "in-use-" + "[0-9a-f]" * 16
SCRATCH = "spill-" + "[0-9a-f]" * 16

_DEFAULT_HOME = ".oloproof"
_DATA = (f"{DATABASE}*", f"{DRAFT}*", JOURNALS, HOLD, SCRATCH)


def log_of(path: Path) -> Path:
    return path.with_suffix(".duckdb.wal")


def restrict_store(home: Path) -> None:
    """Leave the store to its owner alone. A folder with other things in it keeps its mode."""
    names = {path.name for path in home.iterdir()}
    data = {name for name in names if any(fnmatchcase(name, one) for one in _DATA)}
    for path in (*(home / name for name in data), *(home / JOURNALS).glob(JOURNAL)):
        restrict(path)
    is_shared = home.stat().st_mode & stat.S_ISVTX
    if not is_shared and (home.name == _DEFAULT_HOME or names - data <= {IGNORE, "reports"}):
        restrict(home)


def put_in_place(draft: Path, path: Path) -> None:
    """Replace a file whole and durably. It keeps its owner, even when root replaces it."""
    restrict(draft)
    with suppress(OSError):
        found = path.stat()
        os.chown(draft, found.st_uid, found.st_gid)
    _sync(draft)
    draft.rename(path)
    _sync(path.parent)


@contextmanager
def opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _sync(path: Path) -> None:
    with opened(path) as descriptor:
        os.fsync(descriptor)
