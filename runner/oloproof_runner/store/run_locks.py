"""Lock files that protect runs from `prune` while a live process is using them."""

import fcntl
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from oloproof_runner.privacy.file_modes import private_opener
from oloproof_runner.store.files import RUN_LOCK, is_locked


@contextmanager
def lock_runs(home: Path, run_ids: Iterable[str]) -> Iterator[None]:
    """List the runs in a locked file for the length of the block.

    Enter this under the store's lock, so that `locked_run_ids` never reads a partial file.
    """
    path = home / f"in-use-{secrets.token_hex(8)}"
    with open(path, "xb", buffering=0, opener=private_opener) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(" ".join(run_ids).encode())
            yield
        finally:
            path.unlink(missing_ok=True)


def locked_run_ids(home: Path) -> set[str]:
    """Return the runs that live processes are using."""
    run_ids: set[str] = set()
    for path in filter(is_locked, home.glob(RUN_LOCK)):
        with suppress(FileNotFoundError):
            run_ids.update(path.read_text().split())
    return run_ids


def remove_stale_locks(home: Path) -> None:
    for path in home.glob(RUN_LOCK):
        if not is_locked(path):
            path.unlink(missing_ok=True)
