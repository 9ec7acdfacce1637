"""Reads the rows of a CSV file, after finding its header and its delimiter."""

import csv
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from oloproof_runner.dataset.column_hints import missing_header
from oloproof_runner.dataset.files import display_path
from oloproof_runner.dataset.format import HeaderSearch, Table
from oloproof_runner.dataset.problems import UnreadableError, stop_after_max_problems
from oloproof_runner.dataset.text_lines import row_too_large, text_lines, utf8_size
from oloproof_runner.errors import Problem, place_name
from oloproof_runner.settings import Settings

MAX_HEADER_LINE = 20
_DELIMITERS = ",;\t|"


def heading_key(heading: str) -> str:
    """Return a heading as a key, such as `group_id` for `Group ID`."""
    return "_".join(heading.lower().replace("-", " ").split())


@dataclass(frozen=True, slots=True)
class _Header:
    line: int
    delimiter: str
    width: int
    spaced: bool
    """Whether it is written like `a, b`. A space after a delimiter is then not part of a cell."""


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def refuse_rows_above(
    header_line: int, width: int, above: Iterable[tuple[int, list[str]]], name: str
) -> None:
    """Raise if data is above the header, as after a sort. Only titles may be skipped."""
    for number, cells in above:
        if len(cells) == width and sum(map(bool, cells)) > 1:
            place = place_name(header_line)
            message = f"this looks like a row, but the header is below it, on {place}"
            advice = "Put the header first, or remove this line."
            raise UnreadableError(Problem(message, name, number, None, advice))


def _find_header(lines: list[str], is_key: Callable[[str], bool]) -> _Header | None:
    """Return the first line with a key column, and the delimiter that gives it the most cells."""
    for number, line in enumerate(lines, 1):
        splits = {delimiter: _split(line, delimiter) for delimiter in _DELIMITERS}
        fitting = [d for d, cells in splits.items() if any(is_key(c.strip()) for c in cells)]
        if fitting:
            delimiter = max(fitting, key=lambda d: len(splits[d]))
            spaced = 0 < line.count(delimiter) == line.count(f"{delimiter} ")
            return _Header(number, delimiter, len(splits[delimiter]), spaced)
    return None


def _records(
    path: Path, settings: Settings, search: HeaderSearch
) -> Generator[tuple[int, list[str]], None, None]:
    name = display_path(path)
    # The module's own limit is process-wide and far below ours, which `counted` enforces.
    csv.field_size_limit(max(csv.field_size_limit(), settings.max_row_bytes + 2))
    with closing(text_lines(path, settings)) as lines:
        top = list(islice(lines, MAX_HEADER_LINE))
        if not "".join(top).strip() and len(top) < MAX_HEADER_LINE:
            return
        header = _find_header(top, search.is_key)
        if header is None:
            delimiter = max(_DELIMITERS, key=lambda one: sum(one in line for line in top))
            rows = [_split(line, delimiter) for line in top]
            raise UnreadableError(missing_header(name, 1, search, rows))
        above = (_split(line, header.delimiter) for line in top[: header.line - 1])
        refuse_rows_above(header.line, header.width, enumerate(above, 1), name)
        start, size = header.line, 0

        def counted() -> Iterator[str]:
            nonlocal size
            for line in chain(top[header.line - 1 :], lines):
                if size and size + utf8_size(line.rstrip("\r\n")) > settings.max_row_bytes:
                    raise row_too_large(name, start, settings)
                size += utf8_size(line)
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
            raise UnreadableError(Problem(message, name, start, None, advice)) from None


def csv_table(
    path: Path,
    settings: Settings,
    problems: list[Problem],
    is_key: Callable[[str], bool],
    wanted: str,
) -> Iterator[tuple[int, list[str]]]:
    """Yield the header, trimmed, then each non-blank row with the same number of cells.

    `is_key` recognises a heading that the file must have, and `wanted` names it in the message.
    """
    return read_csv(path, settings, problems, HeaderSearch(is_key, wanted))


def read_csv(
    path: Path, settings: Settings, problems: list[Problem], search: HeaderSearch
) -> Table:
    return checked_table(_records(path, settings, search), display_path(path), problems)


def checked_table(
    records: Generator[tuple[int, list[str]], None, None], name: str, problems: list[Problem]
) -> Table:
    """Yield the header and the sound rows of `records`, which may raise UnreadableError."""
    header: list[str] = []
    with closing(records):
        for line, cells in stop_after_max_problems(records, name, problems):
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
    """Yield the line number and the filled cells of every row, by `heading_key`."""
    table = csv_table(
        path, settings, problems, lambda heading: heading_key(heading) == key_column, key_column
    )
    header_line, headings = next(table, (0, list[str]()))
    keys = [heading_key(heading) for heading in headings]
    if repeated := sorted({key for key in keys if key and keys.count(key) > 1}):
        problems.extend(
            Problem(
                "two columns have this name", display_path(path), header_line, key, "Remove one."
            )
            for key in repeated
        )
        return
    for line, cells in table:
        yield line, {key: cell for key, cell in zip(keys, cells, strict=True) if key and cell}
