"""Atomic file writes: a reader sees the old file or the new one, and never part of either."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_write(
    path: Path, *, draft: Path | None = None, durable: bool = False, overwrite: bool = True
) -> Iterator[Path]:
    """Yield a path to write to, and move that file to `path` if the block ends without an error.

    The caller creates the draft, and so chooses its mode. By default it has a random, hidden name
    beside `path`. With `durable`, the new file also survives a power cut. Without `overwrite`, an
    existing file is kept and FileExistsError is raised.
    """
    draft = draft or path.parent / f".{secrets.token_hex(8)}.part"
    try:
        yield draft
        if durable:
            _sync(draft)
        if overwrite:
            draft.replace(path)
        else:
            path.hardlink_to(draft)
        if durable:
            _sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
