"""A second name for a database file, in a folder where DuckDB can keep its write-ahead log.

DuckDB resolves symbolic links, and then reads a `?` as the start of a URL's query and a backslash
as a separator. It also gives the log whatever mode the umask allows.
"""

import os
import re
import shutil
import tempfile
from pathlib import Path

from oloproof_runner.privacy.file_modes import restrict
from oloproof_runner.store.files import log_of, replacing

_MISREAD = re.compile(r"[?\\\ud800-\udfff]")


def is_misread(path: Path) -> bool:
    return bool(_MISREAD.search(f"{path} {os.path.realpath(path)}"))


def temporary_root() -> Path:
    usual = Path(tempfile.gettempdir())
    return Path("/tmp") if is_misread(usual) else usual


class DatabaseAlias:
    """A hard link, or a copy where none can be made. A kill loses what is only in its log."""

    def __init__(self, original: Path, folder: Path, *, write: bool) -> None:
        self.path, self._original = folder / original.name, original
        self.has_log = log_of(original).exists()
        if self.has_log:
            shutil.copyfile(log_of(original), log_of(self.path))
        if not write and not self.has_log:
            self.path.symlink_to(original)
        elif original.exists():
            _link_or_copy(original, self.path)

    def save(self) -> None:
        """Bring the original up to date. Call this after a checkpoint."""
        if not (self._original.exists() and self.path.samefile(self._original)):
            draft = self._original.with_suffix(".duckdb.part")
            draft.unlink(missing_ok=True)
            with replacing(self._original, draft):
                restrict(self.path)
                _link_or_copy(self.path, draft)
        log_of(self._original).unlink(missing_ok=True)


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source.resolve())
    except OSError:
        target.touch(mode=0o600)
        shutil.copyfile(source, target)
