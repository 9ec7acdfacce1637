"""What a file format provides: records as they are written, or a table of text cells."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings

# The header and then the rows, each with its place and the same number of cells.
Table = Iterator[tuple[int, list[str]]]


class BadValue(str):
    """Stands for a value that cannot be read. It is an error only in a column that is used."""

    message: str
    advice: str
    is_text = False
    """Whether it is the text as typed, which serves where only text is meant, as in an id."""

    @classmethod
    def of(cls, message: str, advice: str, typed: str | None = None) -> "BadValue":
        value = cls(typed or "?")
        value.message, value.advice, value.is_text = message, advice, typed is not None
        return value


class Record(NamedTuple):
    """One row of a file, under the file's own names."""

    line: int
    """Where messages place it: a line, a RowNumber or an ItemNumber."""
    values: dict[str, Any]
    """JSON values."""
    columns: Sequence[str] = ()
    """The file's columns, if it declares them. An empty one is not in `values`."""
    has_bad_values: bool = False
    """Whether a BadValue may be somewhere in `values`."""


class DatasetRow(NamedTuple):
    line: int
    values: dict[str, Any]
    """JSON values, shaped like one line of a JSONL dataset."""
    ignored_keys: list[str]
    """The keys or columns that have a value and are no key of a row."""


@dataclass(frozen=True, slots=True)
class HeaderSearch:
    """How to find a table's header: it is the first row with a key column."""

    is_key: Callable[[str], bool]
    wanted: str
    """The key column's name, for messages."""
    sheet: str | None = None
    sheet_key: str = "sheet"
    """The config's key for `sheet`, for messages."""
    offers_columns: bool = False
    """Whether a file without the column can be offered a `columns:` line."""


@dataclass(frozen=True, slots=True)
class DatasetFormat:
    suffixes: tuple[str, ...]
    """In lower case, with the dot."""
    read: Callable[[Path, Settings, list[Problem], list[Problem]], Iterable[Record]]
    """`read(path, settings, problems, warnings)` appends to the lists, and never raises."""
    matches: Callable[[Path], bool] | None = None
    """Recognises a file whose suffix no format has."""


@dataclass(frozen=True, slots=True)
class TableFormat:
    """Text cells under a header. An expected cell takes the type of what it is compared with."""

    suffixes: tuple[str, ...]
    read: Callable[[Path, Settings, list[Problem], list[Problem], HeaderSearch], Table]
    matches: Callable[[Path], bool] | None = None
