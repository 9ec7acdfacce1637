"""Turns a dataset's rows into scenarios, checking each row and its conflicts with earlier ones."""

import unicodedata
from typing import Any

from oloproof_runner.dataset.keys import DEPENDENCE_KEYS, ROW_KEY_SET, closest_row_key, row_key
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import Problem
from oloproof_runner.values import jsontext

_MAX_WARNED_KEYS = 200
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


class RowParser:
    def __init__(
        self, name: str, problems: list[Problem], warnings: list[Problem], *, from_csv: bool
    ) -> None:
        self._name, self._problems, self._warnings = name, problems, warnings
        self._from_csv = from_csv
        self._lines: dict[str, int] = {}
        # The first line with a group_id (True) and the first without (False).
        self._first_grouped: dict[bool, int] = {}
        self._warned_keys: set[str] = set()
        self._refused_keys: set[str] = set()

    def parse(self, line: int, written: dict[str, Any], ignored_keys: list[str]) -> Scenario | None:
        try:
            row = _with_standard_keys(written)
            self._check_ignored_keys(line, row, ignored_keys)
            scenario = self._scenario(row, written)
            self._check_against_earlier(line, scenario, named=row.get("id") is not None)
        except _RowError as error:
            self._problems.append(Problem(error.message, self._name, line, error.key, error.advice))
            return None
        return scenario

    def _scenario(self, row: dict[str, Any], written: dict[str, Any]) -> Scenario:
        if "input" not in row:
            advice = 'Put what the system receives under "input".'
            if self._from_csv:
                advice = "Fill an input cell, or remove the row."
            raise _RowError("input", "the row has no input", advice)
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
            _assertions(row.get("assert")),
        )

    def _check_against_earlier(self, line: int, scenario: Scenario, *, named: bool) -> None:
        first = self._lines.setdefault(scenario.id, line)
        if first != line and named:
            message = f"{scenario.id!r} is the id of both line {first} and line {line}"
            raise _RowError("id", message, "Give each case an id of its own.")
        if first != line:
            message = f"line {line} repeats line {first}, and neither has an id"
            raise _RowError("id", message, "Remove one, or give each an id of its own.")
        grouped = scenario.group_id is not None
        if grouped not in self._first_grouped:
            lines = self._first_grouped
            lines[grouped] = line
            if len(lines) == 2:
                message = f"line {lines[True]} has a group_id but line {lines[False]} has none"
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
