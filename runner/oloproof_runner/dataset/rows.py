"""Turns a dataset's rows into cases, and finds what is wrong with each and between them."""

from difflib import get_close_matches
from typing import Any

from oloproof_runner import jsontext
from oloproof_runner.errors import Problem
from oloproof_runner.suite import Scenario

ROW_KEYS = ("id", "input", "expected", "metadata", "group_id", "time_order", "initial_state")
_MAX_NOTED_KEYS = 200


class _RowError(Exception):
    def __init__(self, key: str, message: str, advice: str) -> None:
        self.key, self.message, self.advice = key, message, advice


def _name(row: dict[str, Any], key: str) -> str | None:
    value = row.get(key)
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise _RowError(key, "must be a text or a number", f'Write it like "{key}": "a1".')
    text = str(value)
    if not text.strip():
        raise _RowError(key, "is empty", "Give it a value, or leave the key out.")
    if not text.isprintable() and any(c < " " or "\ud800" <= c <= "\udfff" for c in text):
        raise _RowError(key, "holds a control character or half a surrogate pair", "Remove it.")
    return text


class CaseReader:
    def __init__(
        self, name: str, problems: list[Problem], warnings: list[Problem], *, from_csv: bool
    ) -> None:
        self._name, self._problems, self._warnings = name, problems, warnings
        self._from_csv = from_csv
        self._lines: dict[str, int] = {}
        # The first line with a group_id (True) and the first without (False).
        self._first_grouped: dict[bool, int] = {}
        self._noted_keys = set(ROW_KEYS)

    def read(self, line: int, row: dict[str, Any]) -> Scenario | None:
        if not self._noted_keys.issuperset(row):
            self._note_misspelt_keys(line, row)
        try:
            scenario = self._scenario(row)
            self._check_against_earlier(line, scenario, named=row.get("id") is not None)
        except _RowError as error:
            self._problems.append(Problem(error.message, self._name, line, error.key, error.advice))
            return None
        return scenario

    def _scenario(self, row: dict[str, Any]) -> Scenario:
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
        return Scenario(
            _name(row, "id") or jsontext.short_key(jsontext.canonical(row))[:16],
            row["input"],
            row.get("expected"),
            metadata or {},
            _name(row, "group_id"),
            row.get("time_order"),
            self._from_csv,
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

    def _note_misspelt_keys(self, line: int, row: dict[str, Any]) -> None:
        """Unknown keys are allowed, but a misspelt `group_id` would overstate the evidence."""
        for key in sorted(row.keys() - self._noted_keys):
            if len(self._noted_keys) >= _MAX_NOTED_KEYS:
                return
            self._noted_keys.add(key)
            absent = [known for known in ROW_KEYS if known not in row]
            if close := get_close_matches(key.strip().lower(), absent, n=1, cutoff=0.68):
                advice = f"Did you mean {close[0]!r}?"
                self._warnings.append(Problem("this key is ignored", self._name, line, key, advice))
