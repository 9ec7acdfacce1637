"""Parquet datasets."""

from collections.abc import Iterator
from pathlib import Path

from oloproof_runner.dataset.format import DatasetFormat, Record
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings


def read(
    path: Path, settings: Settings, problems: list[Problem], warnings: list[Problem]
) -> Iterator[Record]:
    from oloproof_runner.dataset.parquet_reader import parquet_records

    return parquet_records(path, settings, problems)


FORMAT = DatasetFormat((".parquet", ".pq"), read)
