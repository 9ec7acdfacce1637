"""Reads a file of any dataset format as plain records, and finds a column's value in one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from oloproof_runner.dataset.columns import cell_error, column_paths, nest_cells
from oloproof_runner.dataset.format import BadValue, HeaderSearch, Record, Table, TableFormat
from oloproof_runner.dataset.registry import format_of, unsupported_format
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings
from oloproof_runner.values.dotted_paths import ABSENT, pick


def read_records(
    path: Path,
    settings: Settings,
    problems: list[Problem],
    warnings: list[Problem],
    search: HeaderSearch,
) -> Iterator[Record]:
    """Yield the file's records. `search` finds a table's header."""
    file_format = format_of(path)
    if file_format is None:
        problems.append(unsupported_format(path, "read"))
    elif isinstance(file_format, TableFormat):
        yield from _table_records(file_format.read(path, settings, problems, warnings, search))
    else:
        yield from file_format.read(path, settings, problems, warnings)


def has_text_cells(path: Path) -> bool:
    """Whether the file is a table, in which every value is a string."""
    return isinstance(format_of(path), TableFormat)


def header_search(key_columns: Sequence[str], sheet: str | None) -> HeaderSearch:
    """Look for the first row with one of the columns."""
    return HeaderSearch(
        lambda heading: any(column_paths((heading,), name) for name in key_columns),
        " or ".join(key_columns),
        sheet,
    )


def _table_records(table: Table) -> Iterator[Record]:
    headings = tuple(next(table, (0, list[str]()))[1])
    twice = BadValue.of("two columns have this name", "Remove or rename one of the two.")
    repeated = {one: twice for one, count in Counter(headings).items() if one and count > 1}
    for line, cells in table:
        filled = (pair for pair in zip(headings, cells, strict=True) if all(pair))
        values = {heading: cell_error(cell) or cell for heading, cell in filled}
        yield Record(line, values | repeated, headings, has_bad_values=True)


def column_value(record: Record, name: str, *, text_cells: bool = False) -> Any:
    """Return the value of a key or a dotted path, or ABSENT.

    With `text_cells`, letter case and separators do not matter, and `input` also stands for the
    columns `input.question` and `input.context` together.
    """
    if name in record.values:
        return record.values[name]
    if not text_cells:
        return pick(record.values, name)
    paths = column_paths(tuple(record.columns), name)
    return nest_cells(paths, [record.values.get(one, "") for one in record.columns]) or ABSENT


def has_column(record: Record, name: str, *, text_cells: bool = False) -> bool:
    """Whether the record shows that its file has the column, be it empty."""
    if text_cells:
        return bool(column_paths(tuple(record.columns), name))
    root = name.partition(".")[0]
    is_empty = name in record.columns or (root in record.columns and root not in record.values)
    return is_empty or column_value(record, name) is not ABSENT


def bad_value_in(value: Any) -> BadValue | None:
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return next(filter(None, map(bad_value_in, parts)), None)
    return value if isinstance(value, BadValue) else None
