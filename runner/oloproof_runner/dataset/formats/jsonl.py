"""JSONL datasets: one JSON object per line."""

from collections.abc import Iterator
from pathlib import Path

from oloproof_runner.dataset.format import DatasetFormat, DatasetRow
from oloproof_runner.dataset.jsonl_reader import json_lines
from oloproof_runner.dataset.keys import ignored_keys
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings


def read(
    path: Path, settings: Settings, problems: list[Problem], warnings: list[Problem]
) -> Iterator[DatasetRow]:
    for line, row in json_lines(path, settings, problems):
        yield DatasetRow(line, row, ignored_keys(row))


FORMAT = DatasetFormat((".jsonl", ".ndjson"), read)
