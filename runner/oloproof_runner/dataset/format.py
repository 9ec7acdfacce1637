"""What a dataset format provides."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings


class DatasetRow(NamedTuple):
    line: int
    """Where messages place the row: its line, or else its number, counted from 1."""
    values: dict[str, Any]
    """JSON values, shaped like one line of a JSONL dataset."""
    ignored_keys: list[str]
    """The keys or columns that have a value and are no key of a row."""


@dataclass(frozen=True, slots=True)
class DatasetFormat:
    suffixes: tuple[str, ...]
    """In lower case, with the dot."""
    read: Callable[[Path, Settings, list[Problem], list[Problem]], Iterable[DatasetRow]]
    """`read(path, settings, problems, warnings)` appends to the lists, and never raises."""
    text_cells: bool = False
    """Whether it is a table of strings, like CSV.

    An expected value then takes the type of the output that it is compared with.
    """
