"""Makes dataset rows of a file's records or of its table, under the config's `columns`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from itertools import chain
from typing import Any

from oloproof_runner.dataset.column_hints import (
    field_names,
    missing_column,
    offer_columns,
    with_columns,
)
from oloproof_runner.dataset.columns import column_paths, is_input_column, rows_from_table
from oloproof_runner.dataset.format import BadValue, DatasetRow, HeaderSearch, Record, Table
from oloproof_runner.dataset.keys import ignored_keys, normalize_key, row_key
from oloproof_runner.dataset.problems import MAX_PROBLEMS
from oloproof_runner.dataset.records import bad_value_in, column_value, has_column, header_search
from oloproof_runner.dataset.rows import no_input
from oloproof_runner.dataset.source import ColumnMap, field_for
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings
from oloproof_runner.values.dotted_paths import ABSENT

_MAX_REMEMBERED_KEYS = 200


def _entries(columns: ColumnMap) -> Iterator[tuple[str, str | None, str]]:
    """Yield each row key, its field if it has several, and the column that holds it."""
    for key, names in columns.items():
        fields = names.items() if isinstance(names, dict) else [(None, names)]
        yield from ((key, field, name) for field, name in fields)


@lru_cache(maxsize=4096)
def _resembles(key: str, column: str) -> bool:
    return bool(get_close_matches(normalize_key(key), [normalize_key(column)], cutoff=0.8))


def dataset_header(columns: ColumnMap | None, sheet: str | None) -> HeaderSearch:
    if inputs := [name for key, _, name in _entries(columns or {}) if key == "input"]:
        return header_search(inputs, sheet)
    wanted = "input or input.<field>"
    return HeaderSearch(is_input_column, wanted, sheet, offers_columns=True)


def table_rows(
    table: Table,
    columns: ColumnMap | None,
    name: str,
    settings: Settings,
    problems: list[Problem],
    warnings: list[Problem],
) -> Iterable[DatasetRow]:
    if columns is None:
        return rows_from_table(table, name, settings, problems, warnings)
    line, headings = next(table, (0, list[str]()))
    if not headings:
        return ()
    # Each column to read, with the heading that it would have in a file written for us.
    picked: list[tuple[int, str]] = []
    known_problems = len(problems)
    for key, field, column in _entries(columns):
        paths = column_paths(tuple(headings), column)
        if not paths:
            named = list(filter(None, headings))
            problems.append(
                missing_column(name, line, f"columns.{key}", column, named, is_header=True)
            )
        for at, below in paths:
            path = [field, *below] if field else below
            if key == "metadata" and not path:
                path = [field_for(column)]
            picked.append((at, ".".join([key, *path])))
    if len(problems) > known_problems:
        return ()
    used = {at for at, _ in picked}
    for at, heading in enumerate(headings):
        own_key = row_key(heading.partition(".")[0])
        if own_key not in columns and (own_key or at not in used):
            picked.append((at, heading))
    rows = ((number, [cells[at] for at, _ in picked]) for number, cells in table)
    renamed = chain([(line, [heading for _, heading in picked])], rows)
    labels = [headings[at] or f"column {at + 1}" for at, _ in picked]
    return rows_from_table(renamed, name, settings, problems, warnings, labels)


class RecordRows:
    """The rows of one file that is not a table."""

    def __init__(self, columns: ColumnMap | None, name: str, problems: list[Problem]) -> None:
        self._columns, self._name, self._problems = columns or {}, name, problems
        self._entries = list(_entries(self._columns))
        used = {column for _, _, column in self._entries}
        self._used_keys = used | {column.partition(".")[0].partition("[")[0] for column in used}
        self._unseen = {column: key for key, _, column in self._entries}
        self._file_keys: dict[str, None] = {}
        # For each key and the column it resembles: the first row that has it in that column's
        # place, or None once a row has both, which shows them to be two things.
        self._lookalikes: dict[tuple[str, str], int | None] = {}

    def read(self, records: Iterable[Record]) -> Iterator[DatasetRow]:
        known_problems = len(self._problems)
        # Rows are held until one has an input, so that a file with another name for it
        # gets one message.
        held: list[DatasetRow] | None = []
        for record in records:
            if held is not None or self._unseen:
                self._observe(record)
            if (row := self._row(record)) is None:
                continue
            if held is not None:
                has_other_names = row.ignored_keys or self._columns
                if has_other_names and "input" not in map(row_key, row.values):
                    held.append(row)
                    if len(held) > MAX_PROBLEMS:
                        break
                    continue
                yield from held
                held = None
            yield row
        if held:
            self._problems.extend(self._unseen_columns() or [self._no_input(held[0].line)])
        # A row that could not be read may be the one that has the column.
        elif self._file_keys and len(self._problems) == known_problems:
            self._problems.extend(self._unseen_columns() or self._misspelt_keys())

    def _observe(self, record: Record) -> None:
        if len(self._file_keys) < _MAX_REMEMBERED_KEYS:
            self._file_keys.update(dict.fromkeys(record.columns or record.values))
        for column in [one for one in self._unseen if has_column(record, one)]:
            del self._unseen[column]

    def _unseen_columns(self) -> list[Problem]:
        keys = self._file_keys
        return [
            missing_column(self._name, None, f"columns.{key}", column, keys, is_header=False)
            for column, key in self._unseen.items()
        ]

    def _note_lookalikes(self, record: Record, keys: list[str]) -> None:
        for key in keys:
            for _, _, column in self._entries:
                if not _resembles(key, column):
                    continue
                if has_column(record, column):
                    self._lookalikes[key, column] = None
                else:
                    self._lookalikes.setdefault((key, column), record.line)

    def _misspelt_keys(self) -> list[Problem]:
        """Such a row would otherwise lose its expected value, and leave the metric unnoticed."""
        advice = "Correct its spelling, or name it under `columns:` as metadata."
        return [
            Problem(
                f"this key is ignored, and the row has no {column}", self._name, at, key, advice
            )
            for (key, column), at in self._lookalikes.items()
            if at is not None
        ][:MAX_PROBLEMS]

    def _no_input(self, line: int) -> Problem:
        problem, keys = no_input(self._name, line, self._columns, from_csv=False), self._file_keys
        if "input" in self._columns:
            return problem
        problem = replace(problem, suggestion=f"{problem.suggestion} {offer_columns(keys)}")
        return with_columns(problem, keys, field_names(keys))

    def _row(self, record: Record) -> DatasetRow | None:
        values, ignored = record.values, ignored_keys(record.values)
        if self._columns:
            values = self._mapped(record)
            ignored = [key for key in ignored if key not in self._used_keys]
            self._note_lookalikes(record, ignored)
        if record.has_bad_values:
            values = {key: _as_meant(key, value, record) for key, value in values.items()}
            for key, value in values.items():
                if row_key(key) and (bad := bad_value_in(value)):
                    self._problems.append(
                        Problem(bad.message, self._name, record.line, key, bad.advice)
                    )
                    return None
        return DatasetRow(record.line, values, ignored)

    def _mapped(self, record: Record) -> dict[str, Any]:
        row = {
            written: value
            for written, value in record.values.items()
            if (own_key := row_key(written)) and own_key not in self._columns
        }
        for key, field, column in self._entries:
            value = column_value(record, column)
            if value is ABSENT or value is None:
                continue
            if key == "metadata" and field is None and not isinstance(value, dict):
                field = field_for(column)
            if field is None:
                row[key] = value
            else:
                row.setdefault(key, {})[field] = value
        return row


def _as_meant(key: str, value: Any, record: Record) -> Any:
    """Return an id as all that it can mean: YAML's 007 is text, and a float column's 7.0 is 7."""
    if row_key(key) not in ("id", "group_id"):
        return value
    if record.columns and isinstance(value, float) and value.is_integer():
        return int(value)
    return str(value) if isinstance(value, BadValue) and value.is_text else value
