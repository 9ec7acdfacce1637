"""`.json` datasets: one array of objects, alone or under a key, or else JSONL."""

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
from oloproof_runner.dataset.wrappers import LIST_KEYS, check_wrapper
from oloproof_runner.errors import ItemNumber, Problem
from oloproof_runner.settings import Settings
from oloproof_runner.values import jsontext

_WRAPPED = re.compile(rf'"({"|".join(LIST_KEYS)})"\s*:\s*\[')
_SPACE = re.compile(r"[ \t\n]*")
# It finds where an item ends and refuses no value, so one bad item does not hide the next.
_SKIMMER = json.JSONDecoder(parse_int=len, parse_float=len)


def read(
    path: Path, settings: Settings, problems: list[Problem], warnings: list[Problem]
) -> Iterator[Record]:
    name = display_path(path)
    try:
        text = whole_text(path, settings) if _may_be_one_value(path, settings) else ""
        start = _array_start(text, name, warnings)
    except UnreadableError as error:
        problems.append(error.problem)
        return
    if start is None:
        yield from jsonl.read(path, settings, problems, warnings)
        return
    for place, item in stop_after_max_problems(_items(text, start, name, settings), name, problems):
        try:
            row = jsontext.parse(item, settings.max_depth, jsontext.loads_unique)
        except ValueError as error:
            row = error
        if isinstance(row, dict):
            yield Record(place, row)
        else:
            message, advice = explain_bad_row(row)
            problems.append(Problem(message, name, place, suggestion=advice))


def _may_be_one_value(path: Path, settings: Settings) -> bool:
    """Whether it starts like an array, or like an object that no second row follows."""
    with suppress(OSError, ValueError):
        # Looking into a pipe would take its first rows.
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                lines = iter(lambda: file.readline(settings.max_row_bytes + 2), "")
                filled = (line for line in lines if not line.isspace())
                first = next(filled, "").lstrip()
                is_row = first.endswith("\n") and first.rstrip().endswith("}")
                return first[:1] == "[" or (first[:1] == "{" and not (is_row and any(filled)))
    return False


def _skip_space(text: str, at: int) -> int:
    found = _SPACE.match(text, at)
    return found.end() if found else at


def _array_start(text: str, name: str, warnings: list[Problem]) -> int | None:
    """Return where the array of rows starts, or None if the text is to be read as JSONL."""
    at = _skip_space(text, 0)
    if not text.startswith("{", at):
        return at if text else None
    try:
        whole, end = _SKIMMER.raw_decode(text, at)
    except json.JSONDecodeError as error:
        if _WRAPPED.search(text, 0, error.pos):
            raise _not_json(error, name) from None
        return None
    except RecursionError:
        return None
    if _skip_space(text, end) < len(text):
        return None
    if len(whole) > 1 and all(map(_is_by_row_number, whole.values())):
        advice = 'In pandas, write it with to_json(orient="records").'
        message = "the file has a map for each column, and no object for each row"
        raise UnreadableError(Problem(message, name, suggestion=advice))
    if {"input", "case_id"} & set(map(str.lower, whole)) or not any(
        key in whole for key in LIST_KEYS
    ):
        return None
    lists, others, start = [], [], None
    # The members are read again, for the array's position and for a key that is given twice.
    while text[at] != "}":
        key, end = _SKIMMER.raw_decode(text, _skip_space(text, at + 1))
        begin = _skip_space(text, _skip_space(text, end) + 1)
        at = _skip_space(text, _SKIMMER.raw_decode(text, begin)[1])
        if key in LIST_KEYS and text[begin] == "[":
            lists.append(key)
            start = begin
        elif whole[key]:
            others.append(key)
    if lists:
        check_wrapper(name, lists, others, warnings)
    return start


def _is_by_row_number(value: object) -> bool:
    return isinstance(value, dict) and len(value) > 1 and all(map(str.isdigit, value))


def _not_json(error: json.JSONDecodeError, name: str) -> UnreadableError:
    message = f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
    advice = "Write one array of objects, with double quotes and no comment or trailing comma."
    return UnreadableError(Problem(message, name, error.lineno, None, advice))


def _items(text: str, start: int, name: str, settings: Settings) -> Iterator[tuple[int, str]]:
    """Yield each item's text with its line, or with its number if it has no line of its own."""
    at, is_whole_file = _skip_space(text, start + 1), start == _skip_space(text, 0)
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
        if is_whole_file and (at := _skip_space(text, at + 1)) < len(text):
            raise json.JSONDecodeError("There is more after the array", text, at)
    except json.JSONDecodeError as error:
        raise _not_json(error, name) from None
    except RecursionError:
        message, advice = explain_bad_row(jsontext.TooDeepError(settings.max_depth))
        raise UnreadableError(Problem(message, name, place, None, advice)) from None


FORMAT = DatasetFormat((".json",), read)
