"""Files that list the runs a process is using. Each counts while that process has it locked."""

import fcntl
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from oloproof_runner.privacy.file_modes import private_opener
from oloproof_runner.store.files import HOLD, is_locked


@contextmanager
def hold(home: Path, run_ids: Iterable[str]) -> Iterator[None]:
    """Enter this under the store's lock, so that `held` never meets half a file."""
    path = home / f"in-use-{secrets.token_hex(8)}"
    with open(path, "xb", buffering=0, opener=private_opener) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(" ".join(run_ids).encode())
            yield
        finally:
            path.unlink(missing_ok=True)


def held(home: Path) -> set[str]:
    """Return the runs that live processes hold."""
    run_ids: set[str] = set()
    for path in filter(is_locked, home.glob(HOLD)):
        with suppress(FileNotFoundError):
            run_ids.update(path.read_text().split())
    return run_ids


def remove_abandoned(home: Path) -> None:
    for path in home.glob(HOLD):
        if not is_locked(path):
            path.unlink(missing_ok=True)
