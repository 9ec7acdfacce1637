"""Excel workbooks, read as a table of text like a CSV file."""

from pathlib import Path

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
    from oloproof_runner.dataset.xlsx.table import read_workbook

    return read_workbook(path, settings, problems, warnings, search)


FORMAT = TableFormat((".xlsx", ".xlsm"), read)
