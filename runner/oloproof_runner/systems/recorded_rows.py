"""Reads the rows of a file of recorded answers, under our column names or the file's own."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from oloproof_runner.artifacts.kinds import CLASS_OF, Artifacts, parse_artifact
from oloproof_runner.dataset.files import display_path
from oloproof_runner.dataset.format import Record
from oloproof_runner.dataset.records import (
    bad_value_in,
    column_value,
    has_column,
    has_text_cells,
    header_search,
    read_records,
)
from oloproof_runner.errors import ContractError, Problem
from oloproof_runner.guest.api import artifact_kind
from oloproof_runner.models import finish_reasons
from oloproof_runner.settings import Settings
from oloproof_runner.systems.recorded_options import RecordedColumns, RecordedFile
from oloproof_runner.systems.trec_run import is_trec_run, read_run
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import ABSENT
from oloproof_runner.values.equality import coerce_cells

_ROW_ADVICE = (
    'Write each row as {"case_id": ..., "input": ..., "output": ...}, or name the file\'s own '
    "columns: `recorded: {path: FILE, columns: {case_id: COLUMN, output: COLUMN}}`."
)
_ARTIFACTS_ADVICE = 'Write it like "artifacts": {"citations/v1": {"ids": ["faq-7"]}}.'
_MEASUREMENTS = ("latency_ms", "first_token_ms", "input_tokens", "output_tokens", "cost_usd")
_MAX_MEASUREMENT = 1e12
# Where logs also keep a part, if its column is not mapped.
_OTHER_NAMES = {
    "error": ("errors",),
    "input_tokens": ("usage.input_tokens", "usage.prompt_tokens"),
    "output_tokens": ("usage.output_tokens", "usage.completion_tokens"),
    "cost_usd": ("usage.cost_usd",),
}
# How a table spells that a value is absent, and that there was no error.
_NO_VALUE_CELLS = ("", "none", "null", "na", "n/a")
_NO_ERROR_CELLS = (*_NO_VALUE_CELLS, "0", "0.0", "false", "nan", "[]", "{}")


class RecordedAnswer(NamedTuple):
    """One row, in JSON values."""

    line: int
    case_id: str
    replicate: str | None
    parts: dict[str, Any]
    """`input`, `output` and `error`, each if the row has it. An error stands for the output."""
    artifacts: Artifacts
    measurements: dict[str, float]
    """By the field of an execution."""
    finish_reason: finish_reasons.FinishReason | None


class _RowError(Exception):
    """Its arguments are the column, the message and the advice."""


class RecordedRows:
    def __init__(self, path: Path, file: RecordedFile, settings: Settings) -> None:
        self._path, self._settings = path, settings
        columns, self._sheet = file.columns, file.sheet
        self.is_trec_run = columns is None and is_trec_run(path)
        self.text_cells = not self.is_trec_run and has_text_cells(path)
        self._is_mapped = columns is not None
        given, own = dict(columns or RecordedColumns()), dict(RecordedColumns())
        self._mapped = {key: name for key, name in given.items() if name not in (None, own[key])}
        # A column that is mapped to one part is not also read as the part whose name it has.
        self._names: dict[str, tuple[str, ...]] = {
            key: (name,) if key in self._mapped else (name, *_OTHER_NAMES.get(key, ()))
            for key, name in given.items()
            if key in self._mapped or name not in (None, *self._mapped.values())
        }

    def read(self, problems: list[Problem]) -> Iterator[RecordedAnswer]:
        name, is_empty = display_path(self._path), True
        unseen = {"output": "output", **self._mapped} if self._is_mapped else {}
        for record in self._records(problems):
            is_empty = False
            unseen = {k: column for k, column in unseen.items() if not self._has(record, column)}
            try:
                yield self._answer(record)
            except _RowError as error:
                column, message, advice = error.args
                problems.append(Problem(message, name, record.line, column, advice))
        if problems:
            return
        if is_empty:
            problems.append(Problem("has no rows", name, suggestion=_ROW_ADVICE))
            return
        # A log in which nothing went wrong may have no such key.
        for key in sorted(unseen.keys() - (() if self.text_cells else {"error"})):
            advice = f"Correct system.recorded.columns.{key}."
            problems.append(Problem(f"no row has {unseen[key]!r}", name, suggestion=advice))

    def _records(self, problems: list[Problem]) -> Iterator[Record]:
        if self.is_trec_run:
            return read_run(self._path, self._settings, problems)
        key_column = self._mapped.get("case_id", "case_id")
        search = replace(
            header_search([key_column], self._sheet), sheet_key="system.recorded.sheet"
        )
        return read_records(self._path, self._settings, problems, [], search)

    def _has(self, record: Record, column: str) -> bool:
        return has_column(record, column, text_cells=self.text_cells)

    def _value(self, record: Record, key: str) -> Any:
        """Return a part of the row, or ABSENT."""
        found: Any = ABSENT
        for name in self._names.get(key, ()):
            value = column_value(record, name, text_cells=self.text_cells)
            bad = bad_value_in(value) if record.has_bad_values else None
            if bad and not (key == "case_id" and bad.is_text):
                raise _RowError(name, bad.message, bad.advice)
            if value is not ABSENT and value is not None:
                return value
            found = value if found is ABSENT else found
        return found

    def _answer(self, record: Record) -> RecordedAnswer:
        case_id, given, output = (self._value(record, k) for k in ("case_id", "input", "output"))
        error = self._error(record)
        is_whole = not (self._is_mapped or self.is_trec_run)
        absent = {
            self._mapped.get("case_id", "case_id"): case_id is ABSENT,
            "input": is_whole and given is ABSENT,
            "output": is_whole and output is ABSENT and not (error or self._has(record, "output")),
        }
        if names := [name for name, is_absent in absent.items() if is_absent]:
            raise _RowError(None, f"the row has no {' or '.join(names)}", _ROW_ADVICE)
        if isinstance(case_id, bool) or not isinstance(case_id, str | int | float):
            advice = "Give the case's id in the dataset."
            raise _RowError(None, "case_id is not a string or a number", advice)
        # A table's ids are trimmed, as in a dataset.
        case_id = case_id.strip() if self.text_cells and isinstance(case_id, str) else str(case_id)
        parts = {} if given is ABSENT else {"input": given}
        # In our own rows, an output beside an error is an answer, and so is null.
        if error and (self._is_mapped or output in (ABSENT, None, "")):
            parts["error"] = jsontext.as_text(error)
        elif output is not ABSENT and not (self._is_mapped and output is None):
            parts["output"] = output
        replicate = self._value(record, "replicate")
        return RecordedAnswer(
            record.line,
            case_id,
            None if replicate in (ABSENT, None) else jsontext.as_text(replicate).strip(),
            parts,
            self._artifacts(record, case_id),
            {k: v for k in _MEASUREMENTS if (v := self._measurement(record, k)) is not None},
            # A logged row may have the provider's finish reason beside a plain-text output.
            finish_reasons.of_output([record.values], parts.get("output"), "text"),
        )

    def _error(self, record: Record) -> Any:
        error = self._value(record, "error")
        is_unset = self.text_cells and str(error).strip().lower() in _NO_ERROR_CELLS
        return None if error is ABSENT or is_unset else error

    def _measurement(self, record: Record, key: str) -> float | None:
        value, is_count = self._value(record, key), key.endswith("_tokens")
        if value is ABSENT or str(value).strip().lower() in _NO_VALUE_CELLS:
            return None
        number = coerce_cells(value, 0)
        is_in_range = type(number) in (int, float) and 0 <= number <= _MAX_MEASUREMENT
        if is_in_range and not (is_count and number % 1):
            return int(number) if is_count else float(number)
        message = f"is not a {'whole ' * is_count}number from 0 to {_MAX_MEASUREMENT:g}"
        advice = (
            "Write it with no unit or thousands separator, or leave it empty. If it means "
            f"something else, set system.recorded.columns.{key} to null."
        )
        raise _RowError(self._mapped.get(key, key), message, advice)

    def _artifacts(self, record: Record, case_id: str) -> Artifacts:
        given = self._value(record, "artifacts")
        try:
            if self.text_cells and isinstance(given, str):
                given = jsontext.parse(given, self._settings.max_depth)
        except ValueError:
            raise _RowError(None, "artifacts is not JSON", _ARTIFACTS_ADVICE) from None
        if given is ABSENT or not given:
            return {}
        if not isinstance(given, dict):
            raise _RowError(None, "artifacts is not a map", _ARTIFACTS_ADVICE)
        artifacts = {artifact_kind(kind): [data] for kind, data in given.items()}
        try:
            for kind in artifacts.keys() & CLASS_OF.keys():
                parse_artifact(CLASS_OF[kind], artifacts[kind][0], case_id)
        except ContractError as error:
            raise _RowError(None, error.problems[0].message, _ARTIFACTS_ADVICE) from None
        return artifacts
