"""Turns a dataset's rows into scenarios, checking each row and its conflicts with earlier ones."""

import unicodedata
from typing import Any

from oloproof_runner.dataset import suite
from oloproof_runner.dataset.format import DatasetRow
from oloproof_runner.dataset.keys import DEPENDENCE_KEYS, ROW_KEY_SET, closest_row_key, row_key
from oloproof_runner.dataset.source import ColumnMap
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import Problem, place_name
from oloproof_runner.values import jsontext

_MAX_WARNED_KEYS = 200
# A file's name, and a line in it.
_Place = tuple[str, int]
_MAX_CELL_DEPTH = 32


class _RowError(Exception):
    def __init__(self, key: str, message: str, advice: str) -> None:
        self.key, self.message, self.advice = key, message, advice


def _name(row: dict[str, Any], key: str) -> str | None:
    value = row.get(key)
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise _RowError(key, "must be a string or a number", f'Write it like "{key}": "a1".')
    text = str(value)
    if not text.strip():
        raise _RowError(key, "is empty", "Give it a value, or leave the key out.")
    if not text.isprintable() and any(c < " " or "\ud800" <= c <= "\udfff" for c in text):
        raise _RowError(key, "contains a control character or an unpaired surrogate", "Remove it.")
    return text


def _assertions(written: Any) -> list[dict[str, Any]]:
    """Return a row's `assert`, which a table holds as JSON text. Its evaluator checks each item."""
    advice = 'Write it like [{"type": "contains", "value": "refund"}].'
    if isinstance(written, str):
        try:
            written = jsontext.parse(
                written.strip() or "[]", _MAX_CELL_DEPTH, jsontext.loads_unique
            )
        except jsontext.RepeatedKeyError as error:
            raise _RowError("assert", str(error), "Keep one of the two.") from None
        except ValueError:
            message = f"is text, but not JSON of at most {_MAX_CELL_DEPTH} levels"
            raise _RowError("assert", message, f"{advice} Use straight double quotes.") from None
    if written is None:
        return []
    if not (isinstance(written, list) and all(isinstance(item, dict) for item in written)):
        raise _RowError("assert", "must be a list of maps", advice)
    return written


def _with_standard_keys(row: dict[str, Any]) -> dict[str, Any]:
    """Return the row with `groupId` read as `group_id`, and so on, unless it has the exact key."""
    if ROW_KEY_SET.issuperset(row):
        return row
    found: dict[str, str] = {}
    for written, value in row.items():
        key = row_key(written)
        if key is None or value is None or row.get(key) is not None:
            continue
        if found.setdefault(key, written) != written:
            raise _RowError(written, f"{found[key]} is also read as {key}", "Keep one of the two.")
    return row | {key: row[written] for key, written in found.items()}


def no_input(name: str, line: int, columns: ColumnMap | None, *, from_csv: bool) -> Problem:
    advice = 'Put what the system receives under "input".'
    if from_csv:
        advice = "Fill an input cell, or remove the row."
    if mapped := (columns or {}).get("input"):
        names = " or ".join(mapped.values()) if isinstance(mapped, dict) else mapped
        advice = f"Give it a value for {names}, or remove the row."
    return Problem("the row has no input", name, line, "input", advice)


class RowParser:
    """Parses the rows of all a dataset's files, one file after another."""

    def __init__(
        self, problems: list[Problem], warnings: list[Problem], columns: ColumnMap | None
    ) -> None:
        self._problems, self._warnings = problems, warnings
        self._columns, self._has_columns = columns, columns is not None
        self._name, self._from_csv = "", False
        self._places: dict[str, _Place] = {}
        # The digest of each id's row, kept only under `columns:`, where a row may be repeated.
        self._digests: dict[str, str] = {}
        # The first row with a group_id (True) and the first without (False).
        self._first_grouped: dict[bool, _Place] = {}
        self._warned_keys: set[str] = set()
        self._refused_keys: set[str] = set()

    def parse(self, name: str, given: DatasetRow, *, from_csv: bool) -> Scenario | None:
        """Return the row's scenario, or None if the row is refused or repeats a case."""
        self._name, self._from_csv = name, from_csv
        line, written, ignored_keys = given
        try:
            row = _with_standard_keys(written)
            self._check_ignored_keys(line, row, ignored_keys)
            if "input" not in row:
                self._problems.append(no_input(name, line, self._columns, from_csv=from_csv))
                return None
            scenario, named = self._scenario(row, written), row.get("id") is not None
            if named and self._has_columns and self._is_repeat(scenario):
                return None
            self._check_against_earlier(line, scenario, named=named)
        except _RowError as error:
            self._problems.append(Problem(error.message, self._name, line, error.key, error.advice))
            return None
        return scenario

    def _scenario(self, row: dict[str, Any], written: dict[str, Any]) -> Scenario:
        if row.get("initial_state") is not None:
            raise _RowError("initial_state", "is not supported", "Move it into the input.")
        metadata = row.get("metadata")
        if metadata is not None and not isinstance(metadata, dict):
            raise _RowError("metadata", "must be a map", 'Write it like {"lang": "en"}.')
        group = _name(row, "group_id")
        return Scenario(
            _name(row, "id") or jsontext.short_key(jsontext.canonical(written))[:16],
            row["input"],
            row.get("expected"),
            metadata or {},
            group and unicodedata.normalize("NFC", group.strip()),
            row.get("time_order"),
            self._from_csv,
            _assertions(row["assert"]) if "assert" in row else [],
        )

    def _is_repeat(self, scenario: Scenario) -> bool:
        is_known, digest = scenario.id in self._digests, suite.row_key(scenario)
        return self._digests.setdefault(scenario.id, digest) == digest and is_known

    def _in_words(self, place: _Place) -> str:
        name, line = place
        return place_name(line) if name == self._name else f"{place_name(line)} of {name}"

    def _check_against_earlier(self, line: int, scenario: Scenario, *, named: bool) -> None:
        place = self._name, line
        first = self._places.setdefault(scenario.id, place)
        if first is not place and named:
            both = f"both {self._in_words(first)} and {place_name(line)}"
            message = f"{scenario.id!r} is the id of {both}{', which differ' * self._has_columns}"
            raise _RowError("id", message, "Give each case an id of its own.")
        if first is not place:
            message = f"{place_name(line)} repeats {self._in_words(first)}, and neither has an id"
            raise _RowError("id", message, "Remove one, or give each an id of its own.")
        grouped = scenario.group_id is not None
        if grouped not in self._first_grouped:
            self._first_grouped[grouped] = place
            if len(self._first_grouped) == 2:
                has, lacks = (self._in_words(self._first_grouped[one]) for one in (True, False))
                message = f"{has} has a group_id but {lacks} has none"
                raise _RowError("group_id", message, "Give it on every row or on none.")

    def _check_ignored_keys(self, line: int, row: dict[str, Any], keys: list[str]) -> None:
        """Unknown keys are allowed, but a misspelt `group_id` would overstate the evidence."""
        for key in keys:
            meant = closest_row_key(key, 0.82)
            if meant in DEPENDENCE_KEYS and row.get(meant) is None:
                if key not in self._refused_keys:
                    self._refused_keys.add(key)
                    message = f"this key is ignored, and the row has no {meant}"
                    advice = f"Rename it to {meant}, or move it under metadata."
                    if self._has_columns:
                        advice = f"Name it under `columns:`, as {meant} or as metadata."
                    self._problems.append(Problem(message, self._name, line, key, advice))
            elif not self._from_csv:  # a CSV file's header has its own warning
                self._warn_once(line, row, key)

    def _warn_once(self, line: int, row: dict[str, Any], key: str) -> None:
        if key in self._warned_keys or len(self._warned_keys) >= _MAX_WARNED_KEYS:
            return
        self._warned_keys.add(key)
        if (meant := closest_row_key(key, 0.68)) and meant not in row:
            advice = f"Did you mean {meant!r}?"
            self._warnings.append(Problem("this key is ignored", self._name, line, key, advice))
