"""Reads a UTF-8 file line by line or whole, within the size limits."""

import re
from collections.abc import Generator
from pathlib import Path

from oloproof_runner.dataset.archives import file_too_large
from oloproof_runner.dataset.files import display_path, holds_nul, not_utf8, unreadable
from oloproof_runner.dataset.problems import UnreadableError
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings


def row_too_large(name: str, line: int, settings: Settings) -> UnreadableError:
    message = f"the row is larger than the limit of {settings.max_row_bytes:,} bytes"
    advice = "Shorten the row, or raise the limit with OLOPROOF_MAX_ROW_BYTES."
    return UnreadableError(Problem(message, name, line, suggestion=advice))


def utf8_size(line: str) -> int:
    return len(line) if line.isascii() else len(line.encode())


def text_lines(path: Path, settings: Settings) -> Generator[str, None, None]:
    name, limit, number = display_path(path), settings.max_row_bytes, 0
    try:
        # Bad bytes are let through the decoder so that the line holding them can be named.
        with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            while line := file.readline(limit + len("\r\n")):
                number += 1
                if "\0" in line:
                    raise UnreadableError(holds_nul(name, number))
                if utf8_size(line) > limit and utf8_size(line.rstrip("\r\n")) > limit:
                    raise row_too_large(name, number, settings)
                yield line
    except UnicodeError:
        raise UnreadableError(not_utf8(name, number)) from None
    except (OSError, ValueError) as error:
        raise UnreadableError(unreadable(path, error)) from None


def whole_text(path: Path, settings: Settings) -> str:
    """Return the file's text with LF line ends, or raise UnreadableError."""
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            if path.stat().st_size > settings.max_file_bytes:
                raise file_too_large(path, settings)
            # A pipe or a device has no size.
            text = file.read(settings.max_file_bytes + 1)
    except (OSError, ValueError) as error:
        raise UnreadableError(unreadable(path, error)) from None
    if len(text) > settings.max_file_bytes:
        raise file_too_large(path, settings)
    if bad := re.search("[\0\ud800-\udfff]", text):
        explain = holds_nul if bad[0] == "\0" else not_utf8
        raise UnreadableError(explain(display_path(path), text.count("\n", 0, bad.start()) + 1))
    return text
