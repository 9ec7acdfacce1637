"""JSONL datasets: one JSON object per line."""

from collections.abc import Iterator
from pathlib import Path

from oloproof_runner.dataset.format import DatasetFormat, Record
from oloproof_runner.dataset.jsonl_reader import json_lines
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings


def read(
    path: Path, settings: Settings, problems: list[Problem], warnings: list[Problem]
) -> Iterator[Record]:
    for line, row in json_lines(path, settings, problems):
        yield Record(line, row)


FORMAT = DatasetFormat((".jsonl", ".ndjson"), read)
