"""Reads a dataset's scenarios one at a time, from its files or from rows in memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

from oloproof_runner.dataset.files import display_path
from oloproof_runner.dataset.format import DatasetRow, TableFormat
from oloproof_runner.dataset.mapping import RecordRows, dataset_header, table_rows
from oloproof_runner.dataset.problems import MAX_PROBLEMS
from oloproof_runner.dataset.python_rows import rows_from_objects
from oloproof_runner.dataset.records import has_text_cells
from oloproof_runner.dataset.registry import format_of, unsupported_format
from oloproof_runner.dataset.rows import RowParser
from oloproof_runner.dataset.source import ColumnMap, Columns, DatasetFiles
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings

GIVEN_ROWS = "<rows>"


@dataclass(frozen=True, slots=True)
class SentRows:
    """The rows of a suite that was read elsewhere, and sent to a service."""

    rows: Sequence[Mapping[str, Any]]
    from_csv: bool | Sequence[bool]
    """Whether expected values are still untyped cells: for all the rows, or for each."""

    @property
    def has_a_flag_each(self) -> bool:
        return isinstance(self.from_csv, bool) or len(self.from_csv) == len(self.rows)

    def __iter__(self) -> Iterator[Mapping[str, Any]]:
        return iter(self.rows)


class PlacedScenario(NamedTuple):
    file: str
    line: int
    scenario: Scenario
    ignored_keys: list[str]


def read_scenarios(
    files: DatasetFiles, settings: Settings, problems: list[Problem], warnings: list[Problem]
) -> Iterator[PlacedScenario]:
    """Yield each valid row of the files. The other rows go to `problems`."""
    columns = files.columns.by_key() if files.columns else None
    parser, limit = RowParser(problems, warnings, columns), len(problems) + MAX_PROBLEMS
    for path in files.paths:
        if len(problems) < limit:
            rows = _file_rows(path, columns, files.sheet, settings, problems, warnings)
            yield from _parsed(parser, display_path(path), rows, has_text_cells(path), problems)


def given_scenarios(
    objects: Iterable[Any],
    columns: Columns | None,
    settings: Settings,
    problems: list[Problem],
    warnings: list[Problem],
) -> Iterator[PlacedScenario]:
    """Like `read_scenarios`, for rows in memory."""
    by_key = columns.by_key() if columns else None
    from_csv = objects.from_csv if isinstance(objects, SentRows) else False
    records = rows_from_objects(objects, GIVEN_ROWS, settings, problems)
    rows = RecordRows(by_key, GIVEN_ROWS, problems).read(records)
    if isinstance(objects, SentRows) and not objects.has_a_flag_each:
        problems.append(Problem("must have one item for each case", key="from_csv"))
        return iter(())
    return _parsed(RowParser(problems, warnings, by_key), GIVEN_ROWS, rows, from_csv, problems)


def _file_rows(
    path: Path,
    columns: ColumnMap | None,
    sheet: str | None,
    settings: Settings,
    problems: list[Problem],
    warnings: list[Problem],
) -> Iterator[DatasetRow]:
    name, file_format = display_path(path), format_of(path)
    if file_format is None:
        problems.append(unsupported_format(path, "a dataset"))
    elif isinstance(file_format, TableFormat):
        search = dataset_header(columns, sheet)
        table = file_format.read(path, settings, problems, warnings, search)
        yield from table_rows(table, columns, name, settings, problems, warnings)
    else:
        records = file_format.read(path, settings, problems, warnings)
        yield from RecordRows(columns, name, problems).read(records)


def _parsed(
    parser: RowParser,
    name: str,
    rows: Iterable[DatasetRow],
    from_csv: bool | Sequence[bool],
    problems: list[Problem],
) -> Iterator[PlacedScenario]:
    known_problems, is_empty = len(problems), True
    flags = repeat(from_csv) if isinstance(from_csv, bool) else from_csv
    for row, has_cells in zip(rows, flags, strict=False):
        is_empty = False
        if scenario := parser.parse(name, row, from_csv=has_cells):
            yield PlacedScenario(name, row.line, scenario, row.ignored_keys)
    if is_empty and len(problems) == known_problems:
        problems.append(Problem("the dataset has no rows", name, suggestion="Add a case to it."))
