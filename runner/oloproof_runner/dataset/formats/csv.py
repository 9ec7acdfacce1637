"""CSV and TSV datasets."""

from collections.abc import Iterator
from pathlib import Path

from oloproof_runner.dataset.columns import is_input_column, rows_from_table
from oloproof_runner.dataset.csv_reader import csv_table
from oloproof_runner.dataset.files import display_path
from oloproof_runner.dataset.format import DatasetFormat, DatasetRow
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings


def read(
    path: Path, settings: Settings, problems: list[Problem], warnings: list[Problem]
) -> Iterator[DatasetRow]:
    table = csv_table(path, settings, problems, is_input_column, "input or input.<field>")
    return rows_from_table(table, display_path(path), settings, problems, warnings)


FORMAT = DatasetFormat((".csv", ".tsv"), read, text_cells=True)
