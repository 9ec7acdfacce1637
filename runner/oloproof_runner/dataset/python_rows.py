"""Turns Python objects into rows, with the checks and limits of a JSONL file."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from oloproof_runner.dataset.format import Record
from oloproof_runner.dataset.problems import stop_after_max_problems
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings
from oloproof_runner.values import jsontext


def rows_from_objects(
    objects: Iterable[Any], name: str, settings: Settings, problems: list[Problem]
) -> Iterator[Record]:
    """Yield a JSON copy of each object, numbered from 1. `objects` may raise UnreadableError."""
    for number, row in stop_after_max_problems(enumerate(objects, 1), name, problems):
        try:
            copy = _json_copy(row, settings)
        except (TypeError, ValueError, RecursionError) as error:
            advice = "A row is a dict of strings, finite numbers, booleans, None, lists and dicts."
            problems.append(Problem(str(error), name, number, suggestion=advice))
        else:
            yield Record(number, copy)


def _json_copy(row: Any, settings: Settings) -> Any:
    if not isinstance(row, Mapping):
        raise TypeError(f"the row is a {type(row).__name__}, not a dict")
    text = jsontext.readable(dict(row))
    if len(text.encode(errors="surrogatepass")) > settings.max_row_bytes:
        raise ValueError(
            f"the row is larger than the limit of {settings.max_row_bytes:,} bytes; "
            "OLOPROOF_MAX_ROW_BYTES raises it"
        )
    return jsontext.parse(text, settings.max_depth, jsontext.loads_unique)
