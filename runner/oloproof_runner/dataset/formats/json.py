"""`.json` datasets: one array of objects, or else JSONL."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from oloproof_runner.dataset.files import display_path
from oloproof_runner.dataset.format import DatasetFormat, Record
from oloproof_runner.dataset.formats import jsonl
from oloproof_runner.dataset.jsonl_reader import explain_bad_row
from oloproof_runner.dataset.problems import UnreadableError, stop_after_max_problems
from oloproof_runner.dataset.text_lines import row_too_large, utf8_size, whole_text
from oloproof_runner.errors import ItemNumber, Problem
from oloproof_runner.settings import Settings
from oloproof_runner.values import jsontext

_PEEKED = 65_536
_SPACE = re.compile(r"[ \t\n]*")
# It finds where an item ends and refuses no value, so one bad item does not hide the next.
_SKIMMER = json.JSONDecoder(parse_int=len, parse_float=len)


def read(
    path: Path, settings: Settings, problems: list[Problem], warnings: list[Problem]
) -> Iterator[Record]:
    if not _holds_array(path):
        yield from jsonl.read(path, settings, problems, warnings)
        return
    name = display_path(path)
    for place, text in stop_after_max_problems(_items(path, settings), name, problems):
        try:
            row = jsontext.parse(text, settings.max_depth, jsontext.loads_unique)
        except ValueError as error:
            row = error
        if isinstance(row, dict):
            yield Record(place, row)
        else:
            message, advice = explain_bad_row(row)
            problems.append(Problem(message, name, place, suggestion=advice))


def _holds_array(path: Path) -> bool:
    with suppress(OSError, ValueError):
        # Looking into a pipe would take its first rows.
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return file.read(_PEEKED).lstrip().startswith("[")
    return False


def _skip_space(text: str, at: int) -> int:
    found = _SPACE.match(text, at)
    return found.end() if found else at


def _items(path: Path, settings: Settings) -> Iterator[tuple[int, str]]:
    """Yield each item's text with its line, or with its number if it has no line of its own."""
    name, text = display_path(path), whole_text(path, settings)
    at = _skip_space(text, text.find("[") + 1)
    line, counted, number = 1, 0, 0
    try:
        while number or not text.startswith("]", at):
            breaks = text.count("\n", counted, at)
            line, counted, number = line + breaks, at, number + 1
            place = line if breaks else ItemNumber(number)
            end = _SKIMMER.raw_decode(text, at)[1]
            if utf8_size(item := text[at:end]) > settings.max_row_bytes:
                raise row_too_large(name, place, settings)
            yield place, item
            at = _skip_space(text, end)
            if text.startswith("]", at):
                break
            if not text.startswith(",", at):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, at)
            at = _skip_space(text, at + 1)
        if (at := _skip_space(text, at + 1)) < len(text):
            raise json.JSONDecodeError("There is more after the array", text, at)
    except json.JSONDecodeError as error:
        message = f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
        advice = "Write one array of objects, with double quotes and no comment or trailing comma."
        raise UnreadableError(Problem(message, name, error.lineno, None, advice)) from None
    except RecursionError:
        message, advice = explain_bad_row(jsontext.TooDeepError(settings.max_depth))
        raise UnreadableError(Problem(message, name, place, None, advice)) from None


FORMAT = DatasetFormat((".json",), read)
