"""Reads a dataset's scenarios one at a time, from a file or from rows in memory."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from oloproof_runner.dataset import keys
from oloproof_runner.dataset.columns import is_input_column, rows_from_table
from oloproof_runner.dataset.files import display_path
from oloproof_runner.dataset.format import DatasetRow, HeaderSearch, TableFormat
from oloproof_runner.dataset.python_rows import rows_from_objects
from oloproof_runner.dataset.registry import format_of, unsupported_format
from oloproof_runner.dataset.rows import RowParser
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings

GIVEN_ROWS = "<rows>"


class CsvRows(list[Mapping[str, Any]]):
    """Rows in memory that were read from CSV, so their expected values are still untyped cells."""


def dataset_name(source: Path | Iterable[Any]) -> str:
    return display_path(source) if isinstance(source, Path) else GIVEN_ROWS


def read_scenarios(
    source: Path | Iterable[Any],
    settings: Settings,
    problems: list[Problem],
    warnings: list[Problem],
) -> Iterator[tuple[int, Scenario, list[str]]]:
    """Yield each valid row's line, scenario and ignored keys. The other rows go to `problems`."""
    name, known_problems = dataset_name(source), len(problems)
    rows: Iterable[DatasetRow]
    if not isinstance(source, Path):
        records = rows_from_objects(source, name, settings, problems)
        rows = (DatasetRow(one.line, one.values, keys.ignored_keys(one.values)) for one in records)
        from_csv = isinstance(source, CsvRows)
    elif isinstance(file_format := format_of(source), TableFormat):
        search = HeaderSearch(is_input_column, "input or input.<field>")
        table = file_format.read(source, settings, problems, warnings, search)
        rows, from_csv = rows_from_table(table, name, settings, problems, warnings), True
    elif file_format:
        found = file_format.read(source, settings, problems, warnings)
        rows = (DatasetRow(one.line, one.values, keys.ignored_keys(one.values)) for one in found)
        from_csv = False
    else:
        problems.append(unsupported_format(source, "a dataset"))
        return
    parser, is_empty = RowParser(name, problems, warnings, from_csv=from_csv), True
    for line, row, ignored_keys in rows:
        is_empty = False
        if scenario := parser.parse(line, row, ignored_keys):
            yield line, scenario, ignored_keys
    if is_empty and len(problems) == known_problems:
        problems.append(Problem("the dataset has no rows", name, suggestion="Add a case to it."))
