"""Opens a database file through a link in another folder, where DuckDB keeps its write-ahead log.

That works around two problems. DuckDB resolves symbolic links, and then reads a `?` in the path as
the start of a URL's query and a backslash as a separator. It also gives the log whatever mode the
umask allows, which could let other users read it.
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
    """Whether DuckDB would misinterpret this path."""
    return bool(_MISREAD.search(f"{path} {os.path.realpath(path)}"))


def temporary_root() -> Path:
    """Return a temporary folder whose path DuckDB reads correctly."""
    usual = Path(tempfile.gettempdir())
    return Path("/tmp") if is_misread(usual) else usual


class DatabaseAlias:
    """A hard link to the database file, or a copy where no link can be made.

    If the process is killed, changes that are only in the alias's log are lost.
    """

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
        """Write the alias's changes back to the original file. Call this after a checkpoint."""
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
