"""A pool of DuckDB instances, since starting one costs ten times more than attaching a file."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

Connection = duckdb.DuckDBPyConnection

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,
}
# By process id: a forked child can neither use nor close its parent's.
_idle: dict[int, list[tuple[Connection, Path]]] = {}


@contextmanager
def instance(spill_folder: Path) -> Iterator[Connection]:
    """Lend an instance with nothing attached. After an error it is closed instead of reused."""
    idle = _idle.setdefault(os.getpid(), [])
    connection = _reuse(idle, spill_folder) or _start(spill_folder)
    try:
        yield connection
    except BaseException:
        connection.close()
        raise
    idle.append((connection, spill_folder))


def _start(spill_folder: Path) -> Connection:
    connection = duckdb.connect(config=_CONFIG | {"temp_directory": str(spill_folder)})
    return connection.execute("SET enable_progress_bar = false")


def _reuse(idle: list[tuple[Connection, Path]], spill_folder: Path) -> Connection | None:
    try:
        connection, folder = idle.pop()
    except IndexError:
        return None
    # DuckDB refuses to leave a folder that it has spilled to.
    with suppress(duckdb.Error):
        if folder != spill_folder:
            connection.execute(f"SET temp_directory = {quoted(spill_folder)}")
        return connection
    connection.close()
    return None


def quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


@atexit.register
def _close_idle() -> None:
    """Closing an instance removes its spill folder."""
    for connection, _ in _idle.pop(os.getpid(), []):
        connection.close()
