"""Streams the rows of users' files, each with its line number.

A reader never raises for a bad file. It appends to `problems` and goes on to the next row, and it
stops once the list has grown by MAX_PROBLEMS, the caller's own additions included.
"""

import csv
import json
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

from oloproof_runner.dataset.files import holds_nul, not_utf8, shown, unreadable
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings
from oloproof_runner.values import jsontext

MAX_PROBLEMS = 20
MAX_HEADER_LINE = 20
_DELIMITERS = ",;\t|"
Row = TypeVar("Row")


class _UnreadableError(Exception):
    """Nothing after this point of the file can be trusted."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


def _too_large(name: str, line: int, settings: Settings) -> _UnreadableError:
    message = f"the row is larger than the limit of {settings.max_row_bytes:,} bytes"
    advice = "Shorten the row, or raise the limit with OLOPROOF_MAX_ROW_BYTES."
    return _UnreadableError(Problem(message, name, line, suggestion=advice))


def _size(line: str) -> int:
    return len(line) if line.isascii() else len(line.encode())


def _text_lines(path: Path, settings: Settings) -> Generator[str, None, None]:
    name, limit, number = shown(path), settings.max_row_bytes, 0
    try:
        # Bad bytes are let through the decoder so that the line holding them can be named.
        with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            while line := file.readline(limit + len("\r\n")):
                number += 1
                if "\0" in line:
                    raise _UnreadableError(holds_nul(name, number))
                if _size(line) > limit and _size(line.rstrip("\r\n")) > limit:
                    raise _too_large(name, number, settings)
                yield line
    except UnicodeError:
        raise _UnreadableError(not_utf8(name, number)) from None
    except (OSError, ValueError) as error:
        raise _UnreadableError(unreadable(path, error)) from None


def until_too_many(
    rows: Iterable[tuple[int, Row]], name: str, problems: list[Problem]
) -> Iterator[tuple[int, Row]]:
    """Pass numbered rows on until the file has shown enough problems to act on."""
    most = len(problems) + MAX_PROBLEMS
    try:
        for row in rows:
            if len(problems) >= most:
                advice = "Mend the rows above and run again."
                problems.append(Problem("not checked from here on", name, row[0], None, advice))
                return
            yield row
    except _UnreadableError as error:
        problems.append(error.problem)


def json_lines(
    path: Path, settings: Settings, problems: list[Problem]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the line number and the object of every line that is not blank."""
    name = shown(path)
    with closing(_text_lines(path, settings)) as lines:
        for number, line in until_too_many(enumerate(lines, 1), name, problems):
            if line.isspace():
                continue
            try:
                row = jsontext.parse(line, settings.max_depth, jsontext.loads_unique)
            except ValueError as error:
                row = error
            if isinstance(row, dict):
                yield number, row
                continue
            message, advice = _why_no_object(line.strip(), row)
            problems.append(Problem(message, name, number, suggestion=advice))
            if advice == _REWRITE:
                return


_REWRITE = "Write one whole JSON object a line; `jq -c '.[]'` converts an array, `jq -c .` objects."


def _why_no_object(line: str, found: Any) -> tuple[str, str]:
    if line == "{":
        return "the object is spread over several lines", _REWRITE
    if line.startswith("["):
        return "this is a JSON array, not one object a line", _REWRITE
    if line.startswith(("#", "//", "```")):
        return "JSONL has no comments or Markdown fences", "Remove this line."
    if line.startswith("\ufeff"):
        return "a byte order mark stands inside the file", "Remove it; joining files leaves one."
    if isinstance(found, json.JSONDecodeError):
        message = f"not valid JSON at column {found.pos + 1}: {found.msg.removesuffix(' at')}"
        if line.startswith("{"):
            return message, "Write one object a line, with double quotes and no trailing comma."
        return message, "Write one JSON object a line. A CSV file's name must end in .csv."
    if isinstance(found, jsontext.TooDeepError):
        return f"the row is {found}", "Flatten the row, or raise the limit."
    if isinstance(found, jsontext.RepeatedKeyError):
        return str(found), "Keep one of the two."
    if isinstance(found, ValueError):
        return str(found).partition(";")[0], "Write null, or put the value in quotes."
    return "the row is not a JSON object", "Write each row as {...}."


def plain_heading(heading: str) -> str:
    """Spell a heading such as `Group ID` as the key it stands for."""
    return "_".join(heading.lower().replace("-", " ").split())


@dataclass(frozen=True, slots=True)
class _Header:
    line: int
    delimiter: str
    width: int
    spaced: bool
    """Typed as `a, b`, so that the space after a delimiter is no part of a cell."""


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _refuse_rows_above(header: _Header, lines: list[str], name: str) -> None:
    """Titles are skipped, but a sort that moved the header down must not cost the rows above."""
    for number, line in enumerate(lines[: header.line - 1], 1):
        cells = _split(line, header.delimiter)
        if len(cells) == header.width and sum(map(bool, cells)) > 1:
            message = f"this looks like a row, but the header is below it, on line {header.line}"
            advice = "Put the header first, or remove this line."
            raise _UnreadableError(Problem(message, name, number, None, advice))


def _find_header(lines: list[str], is_key: Callable[[str], bool]) -> _Header | None:
    """The header is the first line with a key column, under the delimiter that shows most."""
    for number, line in enumerate(lines, 1):
        splits = {delimiter: _split(line, delimiter) for delimiter in _DELIMITERS}
        fitting = [d for d, cells in splits.items() if any(is_key(c.strip()) for c in cells)]
        if fitting:
            delimiter = max(fitting, key=lambda d: len(splits[d]))
            spaced = 0 < line.count(delimiter) == line.count(f"{delimiter} ")
            return _Header(number, delimiter, len(splits[delimiter]), spaced)
    return None


def _records(
    path: Path, settings: Settings, is_key: Callable[[str], bool], wanted: str
) -> Generator[tuple[int, list[str]], None, None]:
    name = shown(path)
    # The module's own limit is process-wide and far below ours, which `counted` enforces.
    csv.field_size_limit(max(csv.field_size_limit(), settings.max_row_bytes + 2))
    with closing(_text_lines(path, settings)) as lines:
        top = list(islice(lines, MAX_HEADER_LINE))
        if not "".join(top).strip() and len(top) < MAX_HEADER_LINE:
            return
        header = _find_header(top, is_key)
        if header is None:
            advice = f"Start the file with a header row that has the column {wanted}."
            raise _UnreadableError(Problem(f"no column is named {wanted}", name, 1, None, advice))
        _refuse_rows_above(header, top, name)
        start, size = header.line, 0

        def counted() -> Iterator[str]:
            nonlocal size
            for line in chain(top[header.line - 1 :], lines):
                if size and size + _size(line.rstrip("\r\n")) > settings.max_row_bytes:
                    raise _too_large(name, start, settings)
                size += _size(line)
                yield line

        reader = csv.reader(
            counted(), delimiter=header.delimiter, skipinitialspace=header.spaced, strict=True
        )
        try:
            for cells in reader:
                yield start, cells
                start, size = header.line + reader.line_num, 0
        except csv.Error:
            message = "a quoted cell in this row is not closed, or has text after its closing quote"
            advice = 'Put the whole cell in quotes and double each quote inside it: "a ""b"" c".'
            raise _UnreadableError(Problem(message, name, start, None, advice)) from None


def csv_table(
    path: Path,
    settings: Settings,
    problems: list[Problem],
    is_key: Callable[[str], bool],
    wanted: str,
) -> Iterator[tuple[int, list[str]]]:
    """Yield the header, trimmed, then each row that is not blank and has as many cells.

    `is_key` recognises a heading that the file must have, and `wanted` names it in the message.
    """
    name = shown(path)
    header: list[str] = []
    with closing(_records(path, settings, is_key, wanted)) as records:
        for line, cells in until_too_many(records, name, problems):
            if not header:
                header = cells
                yield line, [heading.strip() for heading in cells]
            elif not "".join(cells).strip():
                continue
            elif len(cells) != len(header):
                message = f"the row has {len(cells)} cell(s) but the header has {len(header)}"
                advice = "Give every column a cell, and quote each cell that holds the separator."
                problems.append(Problem(message, name, line, suggestion=advice))
            elif cells == header:
                problems.append(Problem("the header is repeated", name, line, None, "Remove it."))
            else:
                yield line, cells


def csv_rows(
    path: Path, settings: Settings, problems: list[Problem], key_column: str
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the line number and the filled cells of every row, under their plain headings."""
    table = csv_table(
        path, settings, problems, lambda heading: plain_heading(heading) == key_column, key_column
    )
    header_line, headings = next(table, (0, list[str]()))
    keys = [plain_heading(heading) for heading in headings]
    if repeated := sorted({key for key in keys if key and keys.count(key) > 1}):
        problems.extend(
            Problem("two columns have this name", shown(path), header_line, key, "Remove one.")
            for key in repeated
        )
        return
    for line, cells in table:
        yield line, {key: cell for key, cell in zip(keys, cells, strict=True) if key and cell}
