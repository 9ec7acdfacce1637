"""Helpers for users' files: their names in messages, read errors, and a dataset's digest."""

import contextlib
import hashlib
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from oloproof_runner.errors import Problem


def display_path(path: Path) -> str:
    """Return the path relative to the working directory, if it is inside it."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def dataset_digest(source: object) -> str | None:
    """Return a regular file's digest, or None. It includes the suffix, which picks the format."""
    with contextlib.suppress(OSError, ValueError):
        if isinstance(source, Path) and source.is_file():
            with source.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest() + source.suffix.lower()
    return None


def not_utf8(name: str, line: int) -> Problem:
    advice = 'Save it as UTF-8 (in a spreadsheet, as "CSV UTF-8").'
    return Problem("the file is not UTF-8 text", name, line, suggestion=advice)


def holds_nul(name: str, line: int) -> Problem:
    message = "the file is not UTF-8 text: it contains a NUL byte, as UTF-16 and binary files do"
    return replace(not_utf8(name, line), message=message)


def similar_file(path: Path) -> str | None:
    with contextlib.suppress(OSError, ValueError):
        names = [entry.name for entry in path.parent.iterdir() if entry.name != path.name]
        names = [one for one in names if one.startswith(".") == path.name.startswith(".")]
        if close := get_close_matches(path.name, names, n=1):
            return f"Did you mean {close[0]!r}?"
    return None


def unreadable(path: Path, error: OSError | ValueError) -> Problem:
    reason = getattr(error, "strerror", None) or str(error)
    similar = similar_file(path) if isinstance(error, FileNotFoundError) else None
    advice = similar or "Check the path and the file's permissions."
    return Problem(f"cannot be read: {reason.lower()}", display_path(path), suggestion=advice)
