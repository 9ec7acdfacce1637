"""Turns a DuckDB or file error into a message that says how to recover."""

from pathlib import Path

from oloproof_runner.errors import HarnessError
from oloproof_runner.memory import out_of_memory_error

UPGRADE = "Upgrade oloproof, or set OLOPROOF_HOME to another folder."
LOCKED = "Could not set lock"
# DuckDB raises one exception type for all of these, so only the message tells them apart.
_REMEDIES = {
    ("No space left", "too large", "quota"): (
        "Free some disk space; the next command picks up what was finished."
    ),
    ("Permission denied", "Read-only", "not permitted"): (
        "Make that folder writable, or set OLOPROOF_HOME to one that is. "
        "Only the user who made a store can open it."
    ),
    (LOCKED,): "Close the program that has it open.",
    ("database file with version number", "storage version"): UPGRADE,
}


def store_error(path: Path, error: Exception) -> HarnessError:
    if no_memory := out_of_memory_error(error):
        return no_memory
    cause = str(error).strip().partition("\n")[0]
    return HarnessError(f"cannot use the store {path}: {cause}\n    {_remedy(error)}")


def _remedy(error: Exception) -> str:
    for phrases, remedy in _REMEDIES.items():
        if any(phrase in str(error) for phrase in phrases):
            return remedy
    if isinstance(error, OSError):
        return "Check that folder, or set OLOPROOF_HOME to another."
    return (
        "If the file is damaged, move it away, with its .wal file if it has one. "
        "Then restore a copy, or let the next run start a new store."
    )
