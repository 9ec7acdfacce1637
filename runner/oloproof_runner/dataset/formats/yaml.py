"""YAML datasets: a list of maps, alone or under a key."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from oloproof_runner.dataset.archives import file_too_large
from oloproof_runner.dataset.files import display_path
from oloproof_runner.dataset.format import BadValue, DatasetFormat, Record
from oloproof_runner.dataset.keys import row_key
from oloproof_runner.dataset.problems import MAX_PROBLEMS, UnreadableError, stop_after_max_problems
from oloproof_runner.dataset.text_lines import row_too_large, whole_text
from oloproof_runner.dataset.wrappers import LIST_KEYS, check_wrapper
from oloproof_runner.dataset.yaml_builder import Where, YamlBuilder, line_of, parser_problem
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import Settings
from oloproof_runner.values import jsontext

_FAST_GROWTH = 10
_WORDS = {
    spelling: value
    for word, value in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,4299}")
_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)?\.[0-9]+|-?[1-9](\.[0-9]+)?[eE][-+][0-9]{1,3}")
# As a number, 3.10 would be another version. 0.50 and 19.90 are hardly ever one.
_VERSION = re.compile(r"[1-9][0-9]?\.[1-3]0")
# What some version of YAML reads as a boolean or a number, and a person may mean as text.
_AMBIGUOUS_WORDS = ("yes", "no", "on", "off")
_AMBIGUOUS_NUMBER = re.compile(
    r"[-+]?(([0-9][0-9_]*(\.[0-9_]*)?|\.[0-9][0-9_]*)([eE][-+]?[0-9]+)?|0[xob][0-9a-fA-F_]+"
    r"|\.(inf|Inf|INF|nan|NaN|NAN))"
)


class _Rows(YamlBuilder):
    def __init__(self, text: str, path: Path, settings: Settings, problems: list[Problem]) -> None:
        super().__init__(text, display_path(path), settings, problems)
        self._path = path
        self._row_line = self._size_before_row = self._reported = 0
        self._has_bad_values = False

    @property
    def size(self) -> int:
        """The bytes read so far, with each alias counted as its expansion."""
        return self._size

    def rows(self, warnings: list[Problem]) -> Iterator[tuple[int, Record]]:
        for first in self._roots():
            if isinstance(first, yaml.SequenceStartEvent):
                yield from self._items()
                continue
            lists, others = [], []
            while isinstance(first, yaml.MappingStartEvent) and isinstance(
                key := next(self._events), yaml.ScalarEvent
            ):
                event = next(self._events)
                if key.value in LIST_KEYS and isinstance(event, yaml.SequenceStartEvent):
                    lists.append(key.value)
                    yield from self._items()
                # Rows may refer to its anchors.
                elif self._row(event):
                    others.append(key.value)
            if lists and not isinstance(key, yaml.MappingEndEvent):
                self._stop(key, "a key must be a plain string", "Put it in quotes.")
            check_wrapper(self._name, lists, others, warnings)

    def _items(self) -> Iterator[tuple[int, Record]]:
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            line = line_of(event)
            yield line, Record(line, self._row(event), (), self._has_bad_values)

    def _row(self, event: Any) -> Any:
        self._row_line, self._size_before_row = line_of(event), self._size
        return self._value(event, ())

    def _check_size(self, event: Any) -> None:
        if self._size - self._size_before_row > self._settings.max_row_bytes:
            raise row_too_large(self._name, self._row_line, self._settings)
        if self._size > self._settings.max_file_bytes:
            raise file_too_large(self._path, self._settings, "expands, by its aliases, to")

    def _locate(self, where: Where, event: Any) -> None:
        """Messages place a row by its first line."""

    def _report(self, where: Where, event: Any, message: str, advice: str) -> None:
        self._reported += 1
        if self._reported <= MAX_PROBLEMS:
            key = str(where[-1]) if where and jsontext.is_field_name(str(where[-1])) else None
            message = message if key or not message.startswith("is ") else f"a key {message}"
            self._problems.append(Problem(message, self._name, line_of(event), key, advice))

    def _quoted(self, noun: str, text: str) -> str:
        return noun

    def _unquoted(self, event: Any, where: Where) -> Any:
        text: str = event.value
        if text in _WORDS:
            return _WORDS[text]
        if _INTEGER.fullmatch(text):
            return int(text)
        is_float = _FLOAT.fullmatch(text) and not _VERSION.fullmatch(text)
        if is_float and math.isfinite(number := float(text)):
            # The id 1.50 is not the id 1.5.
            is_name = len(where) == 1 and row_key(str(where[0])) in ("id", "group_id")
            return text if is_name else number
        if text.lower() in _AMBIGUOUS_WORDS:
            kind, plainly = "a boolean", "true or false"
        elif _AMBIGUOUS_NUMBER.fullmatch(text):
            kind, plainly = "a number", "a plain decimal, with no zero or sign to spare"
        else:
            return text
        self._has_bad_values = True
        message = f"the unquoted value on line {line_of(event)} can be {kind} or a string"
        return BadValue.of(message, f"Put it in quotes, or write {plainly}.", text)

    def _resolved(self, event: Any) -> Any:
        value = super()._resolved(event) if event.tag else event.value
        if isinstance(value, float) and not math.isfinite(value):
            self._stop(event, "this number is not finite", "Write null, or put it in quotes.")
        return value


def _rows(
    path: Path, settings: Settings, problems: list[Problem], warnings: list[Problem]
) -> Iterator[tuple[int, Record]]:
    text = whole_text(path, settings)
    try:
        reader = _Rows(text, path, settings, problems)
        for row in (rows := reader.rows(warnings)):
            yield row
            # Aliases cost little until rows are used, so the limit is checked before the rest are.
            if reader.size > _FAST_GROWTH * len(text):
                yield from list(rows)
    except ConfigError as error:
        raise UnreadableError(error.problems[0]) from None
    except yaml.YAMLError as error:
        raise UnreadableError(parser_problem(error, text, display_path(path), settings)) from None


def read(
    path: Path, settings: Settings, problems: list[Problem], warnings: list[Problem]
) -> Iterator[Record]:
    name = display_path(path)
    rows = _rows(path, settings, problems, warnings)
    for line, record in stop_after_max_problems(rows, name, problems):
        if isinstance(record.values, dict):
            yield record
        else:
            advice = "Write each row like `- input: ...`."
            problems.append(Problem("the row is not a map", name, line, suggestion=advice))


FORMAT = DatasetFormat((".yaml", ".yml"), read)
