"""Files and folders that only their owner can read, whatever the umask."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from oloproof_runner.atomic_write import atomic_write


def make_private_folder(path: Path) -> None:
    """Make a folder and its parents. One that exists is the user's, and keeps its mode."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)


def is_private(path: Path) -> bool:
    return not path.stat().st_mode & 0o077


def restrict(path: Path) -> None:
    """Remove all group and other permissions, if this user owns the file or folder."""
    # It may be gone, read-only, or on a mount that has no modes to set.
    with suppress(OSError):
        found = path.stat()
        if found.st_uid == os.geteuid() and found.st_mode & 0o077:
            path.chmod(found.st_mode & 0o700)


def private_opener(path: str | Path, flags: int) -> int:
    """An `opener` for `open` that creates files with mode 600.

    It also makes an existing file private, if this user owns it and it is being overwritten.
    """
    descriptor = os.open(path, flags, 0o600)
    found = os.fstat(descriptor)
    is_ours = stat.S_ISREG(found.st_mode) and found.st_uid == os.geteuid()
    if flags & os.O_TRUNC and is_ours and found.st_mode & 0o077:
        # Some mounts, such as a Windows share, have no modes to set.
        with suppress(OSError):
            os.fchmod(descriptor, 0o600)
    return descriptor


def write_private(path: Path, content: bytes) -> None:
    """Write a private file in place, so that the path may also be a link, a pipe or a device."""
    with open(path, "wb", opener=private_opener) as file:
        file.write(content)


def replace_private(path: Path, content: bytes) -> None:
    """Write a private file atomically, so that no reader sees part of it."""
    with atomic_write(path) as draft:
        write_private(draft, content)
