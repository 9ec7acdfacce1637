"""Reads the lines of a TREC file: fields between spaces or tabs, with no header."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from oloproof_runner.dataset.files import display_path
from oloproof_runner.dataset.problems import UnreadableError, stop_after_max_problems
from oloproof_runner.dataset.text_lines import text_lines
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings


def _is_data(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")


def starts_like(path: Path, shape: re.Pattern[str]) -> bool:
    """Whether the file's first line of data has this shape, and is not JSON."""
    with suppress(UnreadableError), closing(text_lines(path, Settings())) as lines:
        first = next(filter(_is_data, lines), "").strip()
        return not first.startswith(("{", "[")) and bool(shape.fullmatch(first))
    return False


def trec_lines(
    path: Path, settings: Settings, problems: list[Problem], names: tuple[str, ...]
) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the fields of each line that has one field for each name."""
    name = display_path(path)
    with closing(text_lines(path, settings)) as lines:
        for number, line in stop_after_max_problems(enumerate(lines, 1), name, problems):
            if not _is_data(line):
                continue
            fields = line.split()
            # Concatenating files can leave a byte order mark, which would make another query id.
            fields[0] = fields[0].removeprefix("\ufeff")
            if len(fields) == len(names):
                yield number, fields
            else:
                message = f"the line has {len(fields)} fields, not {len(names)}"
                advice = f"Write each line as: {' '.join(names)}"
                problems.append(Problem(message, name, number, suggestion=advice))
