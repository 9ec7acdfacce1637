"""The steps that bring a workspace's database of an older format up to this release's."""

import sqlite3
from collections.abc import Callable
from pathlib import Path

from oloproof_runner.errors import ConfigError

Step = Callable[[sqlite3.Connection, Path], None]
"""Takes the transaction and the data folder."""


def _to_format_2(tx: sqlite3.Connection, data: Path) -> None:
    # The rules of deciding changed. A run that came only as a baseline has no epoch.
    if has_table(tx, "runs"):
        tx.execute("UPDATE runs SET epoch = -1 WHERE epoch IS NOT NULL")


# The first step turns format 1 into format 2, and so on. All run in one transaction, before any
# part makes its tables, so a step uses `execute`, never `executescript`.
STEPS: list[Step] = [_to_format_2]
FORMAT_VERSION = len(STEPS) + 1


def has_table(tx: sqlite3.Connection, name: str) -> bool:
    """A workspace that was killed as it first started has only some of its tables."""
    return tx.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchone() is not None


def refuse_if_newer(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise ConfigError(
            f"{path} has format {version}, from a newer release; this one reads format "
            f"{FORMAT_VERSION}\n    Upgrade oloproof, or restore an earlier backup."
        )


def migrate(tx: sqlite3.Connection, data: Path, version: int) -> None:
    """Version 0 is a new database."""
    for step in STEPS[version - 1 :] if version else ():
        step(tx, data)
    tx.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
