"""CSV and TSV datasets."""

from pathlib import Path

from oloproof_runner.dataset.csv_reader import read_csv
from oloproof_runner.dataset.format import HeaderSearch, Table, TableFormat
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings


def read(
    path: Path,
    settings: Settings,
    problems: list[Problem],
    warnings: list[Problem],
    search: HeaderSearch,
) -> Table:
    return read_csv(path, settings, problems, search)


FORMAT = TableFormat((".csv", ".tsv"), read)
