"""Reads labels from a CSV or JSONL file. If any row is invalid, none is imported."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from oloproof.labels.csv_export import COLUMNS, Row, cell, is_cut
from oloproof.labels.label_store import LabelStore
from oloproof.labels.new_labels import NewLabel
from oloproof.labels.output_finder import Match, OutputFinder, output_digests, possible_values
from oloproof.labels.records import Purpose
from oloproof.labels.view import Output, evaluator_of, views_of
from oloproof_runner.dataset.csv_reader import csv_rows, heading_key
from oloproof_runner.dataset.files import display_path
from oloproof_runner.dataset.jsonl_reader import json_lines
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import Settings
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.values import jsontext

# A data frame turns a column of ones and zeros into 1.0 and 0.0 if a cell is blank.
_VERDICTS = {
    **dict.fromkeys(("pass", "yes", "true", "1", "1.0"), True),
    **dict.fromkeys(("fail", "no", "false", "0", "0.0"), False),
}
_PURPOSES: dict[str, Purpose] = {"measurement": "measurement", "review": "review"}
_EXPORT_AGAIN = "Keep each row as `labels export` wrote it, and sort whole rows only."


@dataclass(frozen=True)
class LabelFile:
    labels: list[NewLabel]
    n_blank: int
    n_unmatched: int
    """How many labels are on outputs that no recent run gave."""


def is_jsonl(path: Path) -> bool:
    return path.suffix.lower() in (".jsonl", ".ndjson")


def read_labels(
    path: Path, store: Store, settings: Settings, by: str | None, criterion: str | None = None
) -> LabelFile:
    """Read a file's labels, or raise ConfigError. `by` and `criterion` fill empty cells."""
    problems: list[Problem] = []
    rows, n_blank = list(_rows(path, settings, problems)), 0
    ids_without_run = {_case_id(row) for _, row in rows if not _text(row, "run_id")}
    parser = _RowParser(store, by, criterion, ids_without_run, is_csv=not is_jsonl(path))
    labels: list[NewLabel] = []
    seen: dict[tuple[str, ...], tuple[int, bool]] = {}
    for line, row in rows:
        if not _text(row, "passed"):
            n_blank += 1
            continue
        try:
            one = parser.label(row)
        except ConfigError as error:
            problems += (
                Problem(p.message, display_path(path), line, p.key, p.suggestion)
                for p in error.problems
            )
            continue
        key = one.evaluator.criterion, one.output.digest, one.labelled_by
        first, passed = seen.setdefault(key, (line, one.passed))
        if passed != one.passed:
            message = f"contradicts line {first}, by the same labeller on the same output"
            problems.append(
                Problem(message, display_path(path), line, "passed", "Keep one of the two.")
            )
        labels.append(one)
    if not problems and not labels:
        advice = "Write pass or fail under `passed`, and save the file."
        problems.append(Problem("no row has a label", display_path(path), suggestion=advice))
    if problems:
        raise ConfigError(*problems)
    return LabelFile(labels, n_blank, parser.n_unmatched)


def can_overwrite(path: Path, store: Store, settings: Settings) -> bool:
    """Whether a file is empty, or is an export whose labels and notes are all in the store."""
    if not path.is_file() or not path.stat().st_size:
        return path.is_file()
    problems: list[Problem] = []
    parser = _RowParser(store, "anyone", None, set(), is_csv=not is_jsonl(path))
    label_store = LabelStore(store)

    @cache
    def stored(version: str) -> set[tuple[str, bool, str | None]]:
        return {(label.output, label.passed, label.note) for label in label_store.labels(version)}

    def is_kept(row: Row) -> bool:
        if not _text(row, "execution_id") or not {*COLUMNS, "context", "rubric"}.issuperset(row):
            return False
        if not _text(row, "passed"):
            return not _text(row, "note")
        one = parser.label(row)
        return (one.output.digest, one.passed, one.note) in stored(one.evaluator.version)

    with suppress(ConfigError):
        return all(is_kept(row) for _, row in _rows(path, settings, problems)) and not problems
    return False


def _rows(path: Path, settings: Settings, problems: list[Problem]) -> Iterator[tuple[int, Row]]:
    if not is_jsonl(path):
        yield from csv_rows(path, settings, problems, "passed")
        return
    for line, row in json_lines(path, settings, problems):
        plain = {heading_key(key): value for key, value in row.items()}
        if len(plain) == len(row):
            yield line, plain
        else:
            message = "two keys differ only in capitals or spaces"
            problems.append(
                Problem(message, display_path(path), line, suggestion="Keep one of the two.")
            )


def _text(row: Row, key: str) -> str:
    return "" if row.get(key) is None else jsontext.as_text(row[key]).strip()


def _case_id(row: Row) -> str:
    return _text(row, "scenario_id") or _text(row, "id")


def _row_error(key: str, message: str, advice: str = _EXPORT_AGAIN) -> ConfigError:
    return ConfigError(Problem(message, key=key, suggestion=advice))


def _cell_forms(text: str) -> set[str]:
    """Return the forms of an exported cell: a spreadsheet may drop its leading apostrophe."""
    return {text.strip(), cell(text).strip(), cell(text).removeprefix("'").strip()}


class _Outputs:
    """The outputs of one run under one criterion, indexed by digest and by case id."""

    def __init__(self, stored: StoredRun, criterion: str) -> None:
        names = (one.criterion for one in stored.run.evaluators)
        criterion = next((name for name in names if criterion in _cell_forms(name)), criterion)
        self.run, self.evaluator = stored.run, evaluator_of(stored.run, criterion)
        self.by_digest: dict[str, Output] = {}
        self.by_name: dict[str, list[Output]] = defaultdict(list)
        self.answers: dict[str, set[str]] = {}
        for one in views_of(stored, self.evaluator):
            self.by_digest[one.output.digest] = one.output
            self.answers[one.output.digest] = output_digests(one)
            for name in _cell_forms(one.output.scenario_id):
                self.by_name[name].append(one.output)

    def find(self, name: str, digest: str) -> Output:
        named = self.by_name.get(name, [])
        if digest:
            found = self.by_digest.get(digest.lower())
            if found is None:
                raise _row_error("execution_id", f"names no output of {self.run.id}")
            # A name that matches no case is an id that a spreadsheet turned into a number or date.
            if named and found not in named and not _same_number(name, found.scenario_id):
                raise _row_error("execution_id", f"is not that of the case {name!r}")
            return found
        named = [one for one in named if one.scenario_id == name] or named
        if not named:
            raise _row_error("scenario_id", f"{self.run.id} has no output for the case {name!r}")
        if len({one.digest for one in named}) > 1:
            raise _row_error(
                "execution_id", f"is needed, since the case {name!r} has several outputs"
            )
        return named[0]


def _same_number(one: str, other: str) -> bool:
    with suppress(ValueError):
        return float(one) == float(other)
    return False


class _RowParser:
    """Turns the rows of a label file into labels on stored outputs."""

    def __init__(
        self, store: Store, by: str | None, criterion: str | None, ids: set[str], *, is_csv: bool
    ) -> None:
        """`ids` are the cases of the rows that name no run."""
        self._store, self._by, self._criterion, self._is_csv = store, by, criterion, is_csv
        self._outputs: dict[tuple[str, str], _Outputs] = {}
        self._finder = cache(partial(OutputFinder, store, ids))
        self.n_unmatched = 0

    def label(self, row: Row) -> NewLabel:
        verdict, run_id = _text(row, "passed"), _text(row, "run_id")
        if verdict.lower() not in _VERDICTS:
            advice = "Write pass or fail (or yes, no, true, false, 1, 0), or leave it empty."
            raise _row_error("passed", f"{verdict[:40]!r} is not a verdict", advice)
        if not _case_id(row):
            raise _row_error("scenario_id", "is empty or absent", "Give the case's id.")
        if not (criterion := _text(row, "criterion") or self._criterion):
            raise _row_error(
                "criterion", "is empty or absent", "Fill it in, or give --criterion NAME."
            )
        # An export always states its purpose, and labels from elsewhere count as blind.
        purpose = _text(row, "purpose") or ("" if run_id else "measurement")
        if purpose.lower() not in _PURPOSES:
            raise _row_error("purpose", f"{purpose[:40]!r} is neither measurement nor review")
        if not (by := _text(row, "labelled_by") or self._by):
            raise _row_error("labelled_by", "is empty", "Fill it in, or give --by NAME.")
        found = self._in_run(row, run_id, criterion) if run_id else self._by_output(row, criterion)
        self.n_unmatched += not found.was_given
        return NewLabel(
            found.run,
            found.evaluator,
            found.output,
            _VERDICTS[verdict.lower()],
            by,
            _PURPOSES[purpose.lower()],
            _text(row, "note") or None,
        )

    def _in_run(self, row: Row, run_id: str, criterion: str) -> Match:
        outputs = self._outputs_of(run_id, criterion)
        output = outputs.find(_case_id(row), _text(row, "execution_id"))
        seen = [jsontext.digest(answer) for answer in self._answers(row)]
        if seen and outputs.answers[output.digest].isdisjoint(seen):
            raise _row_error("output", f"is not what the case {output.scenario_id!r} answered")
        return Match(outputs.run, outputs.evaluator, output)

    def _by_output(self, row: Row, criterion: str) -> Match:
        given = row.get("output")
        if given is None or (isinstance(given, str) and is_cut(given)):
            advice = "Give the whole output that was labelled, or the `run_id` that gave it."
            raise _row_error("output", "is empty, absent or cut", advice)
        inputs = possible_values(row["input"]) if "input" in row else []
        return self._finder(criterion).find(_case_id(row), possible_values(given), inputs)

    def _outputs_of(self, run_id: str, criterion: str) -> _Outputs:
        if run_id.startswith("latest"):
            raise _row_error("run_id", "must be a run id, since `latest` changes with every run")
        if (run_id, criterion) not in self._outputs:
            self._outputs[run_id, criterion] = _Outputs(self._store.run(run_id), criterion)
        return self._outputs[run_id, criterion]

    def _answers(self, row: Row) -> list[Any]:
        """Return the values that the row's `output` may stand for, or none if that is unknown.

        A JSONL row may hold the output itself, or the cell of the CSV that it was made from.
        """
        given = row.get("output")
        if not isinstance(given, str):
            return [] if given is None else [given]
        if not given or is_cut(given):
            return []
        values: list[Any] = [] if self._is_csv else [given]
        with suppress(ValueError, RecursionError):
            answer = jsontext.loads(given.strip().removeprefix("'"))
            if not self._is_csv or isinstance(answer, dict | list | str):
                values.append(answer)
        return values
