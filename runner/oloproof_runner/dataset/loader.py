"""Streams a dataset's cases, from a file or from rows in memory."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from oloproof_runner.dataset.columns import csv_cases
from oloproof_runner.dataset.files import shown
from oloproof_runner.dataset.lines import json_lines, until_too_many
from oloproof_runner.dataset.rows import CaseReader, unread_keys
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings
from oloproof_runner.values import jsontext

GIVEN_ROWS = "<rows>"
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".gz", ".zip")


class CsvRows(list[Mapping[str, Any]]):
    """Rows in memory that were read from CSV, so that their expected values are still cells."""


def dataset_name(source: Path | Iterable[Any]) -> str:
    return shown(source) if isinstance(source, Path) else GIVEN_ROWS


def read_cases(
    source: Path | Iterable[Any],
    settings: Settings,
    problems: list[Problem],
    warnings: list[Problem],
) -> Iterator[tuple[int, Scenario, list[str]]]:
    """Yield each sound case with its line, and with the keys of its row that were not read.

    The other rows are reported in `problems`.
    """
    name, known_problems = dataset_name(source), len(problems)
    suffix = source.suffix.lower() if isinstance(source, Path) else None
    from_csv = suffix in (".csv", ".tsv") or isinstance(source, CsvRows)
    if suffix in _OTHER_FORMATS:
        advice = "Save it as JSONL, or as CSV in UTF-8."
        problems.append(Problem(f"a {suffix} file cannot be a dataset", name, suggestion=advice))
        return
    if isinstance(source, Path) and from_csv:
        rows = csv_cases(source, settings, problems, warnings)
    else:
        objects = (
            json_lines(source, settings, problems)
            if isinstance(source, Path)
            else _given_rows(source, settings, problems)
        )
        rows = ((line, row, unread_keys(row)) for line, row in objects)
    reader, line = CaseReader(name, problems, warnings, from_csv=from_csv), 0
    for line, row, other_keys in rows:
        if scenario := reader.read(line, row, other_keys):
            yield line, scenario, other_keys
    if not line and len(problems) == known_problems:
        problems.append(Problem("the dataset has no rows", name, suggestion="Add a case to it."))


def _given_rows(
    rows: Iterable[Any], settings: Settings, problems: list[Problem]
) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, row in until_too_many(enumerate(rows, 1), GIVEN_ROWS, problems):
        try:
            copy = _as_if_saved(row, settings)
        except (TypeError, ValueError, RecursionError) as error:
            advice = "A row is a dict of texts, finite numbers, booleans, None, lists and dicts."
            problems.append(Problem(str(error), GIVEN_ROWS, number, suggestion=advice))
        else:
            yield number, copy


def _as_if_saved(row: Any, settings: Settings) -> Any:
    if not isinstance(row, Mapping):
        raise TypeError(f"the row is a {type(row).__name__}, not a dict")
    text = jsontext.readable(dict(row))
    if len(text.encode(errors="surrogatepass")) > settings.max_row_bytes:
        raise ValueError(
            f"the row is larger than the limit of {settings.max_row_bytes:,} bytes; "
            "OLOPROOF_MAX_ROW_BYTES raises it"
        )
    return jsontext.parse(text, settings.max_depth, jsontext.loads_unique)
