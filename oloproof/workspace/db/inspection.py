"""Read-only checks of a database file, made before the workspace opens it for writing."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from oloproof.workspace.db.migrations import columns_of, refuse_if_newer
from oloproof.workspace.db.wal import log_matches, read_only
from oloproof_runner.errors import ConfigError


@dataclass(frozen=True)
class DatabaseFacts:
    version: int
    is_empty: bool
    is_workspace: bool
    """False for another program's database."""
    project_numbers: Sequence[int]


def has_foreign_log(path: Path) -> bool:
    """Return whether the write-ahead log beside the file was written for other contents."""
    with _as_config_error(path):
        return not log_matches(path)


def inspect_database(path: Path) -> DatabaseFacts:
    """Raise ConfigError if the file is unreadable or has a newer format."""
    with _as_config_error(path), read_only(path) as connection:
        [(version,)] = connection.execute("PRAGMA user_version")
        refuse_if_newer(path, version)
        is_empty = not connection.execute("SELECT 1 FROM sqlite_master").fetchone()
        # Every release creates this table first.
        is_workspace = bool(version) and columns_of(connection, "tokens") >= {
            "id",
            "hash",
            "record",
        }
        numbers = []
        if is_workspace and columns_of(connection, "projects"):
            numbers = [number for (number,) in connection.execute("SELECT number FROM projects")]
    return DatabaseFacts(version, is_empty, is_workspace, numbers)


@contextmanager
def _as_config_error(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise ConfigError(f"cannot use {path}: {error}") from error
