"""Writes report files, and removes only those that it wrote itself."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oloproof_runner.privacy.file_modes import make_private_folder, write_private


@dataclass(frozen=True)
class ReportFiles:
    digests: Path
    """A folder in the store that has the digest of the last report written to each path."""

    def write(self, path: Path, content: bytes) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_private(path, content)
        # A report must still work when the store is read-only.
        with suppress(OSError):
            make_private_folder(self.digests.parent)
            make_private_folder(self.digests)
            write_private(self._entry(path), hashlib.sha256(content).digest())

    def remove_earlier(self, path: Path) -> None:
        with suppress(OSError, ValueError):
            written = self._entry(path).read_bytes()
            if path.is_file() and hashlib.sha256(path.read_bytes()).digest() == written:
                discard(path)

    def _entry(self, path: Path) -> Path:
        name = os.path.relpath(os.path.realpath(path), os.path.realpath(self.digests))
        return self.digests / hashlib.sha256(os.fsencode(name)).hexdigest()


def discard(path: Path) -> None:
    """Empty a file, then remove it. A link is kept, and a mounted file can only be emptied."""
    os.truncate(path, 0)
    if not path.is_symlink():
        path.unlink()
