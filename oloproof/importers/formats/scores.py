"""A plain file of scores, as CSV or JSONL: a row for each criterion, or a column for each."""

import math
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from oloproof.importers.format import ResultFormat
from oloproof.importers.results import Results, Sample, Score, Scorer
from oloproof.importers.source_file import SourceFile
from oloproof_runner.dataset.csv_reader import csv_table, heading_key
from oloproof_runner.dataset.keys import normalize_key
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.values import jsontext

# The headings that are no score, by role.
_ROLES = {
    "case_id": "case_id id case task_id task sample_id test_id question_id instance_id example_id",
    "replicate": "replicate trial epoch repeat",
    "system": "system model",
    "group_id": "group_id group cluster cluster_id",
    "error": "error",
    "criterion": "criterion metric",
    **{name: name for name in ("score_min", "score_max", "judge", "judge_version")},
    **{name: name for name in ("latency_ms", "input_tokens", "output_tokens", "cost_usd")},
}
_NAMES = {normalize_key(name): role for role, names in _ROLES.items() for name in names.split()}
_DATASET_NAME = re.compile(r"(input|expected|metadata)(\..*)?|question|prompt|answer|label|target")
_SCORE_NAME = re.compile(r"score|reward|pass|correct|success|accuracy|resolved|rating")
# To pass over such a column of text could turn an error into a failure.
_STATUS_NAME = re.compile(r"status|state|outcome|result|err|exception|fail|skip")
_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average", "avg", "overall")
_VERDICTS = {
    **dict.fromkeys(("pass", "passed", "yes", "true"), True),
    **dict.fromkeys(("fail", "failed", "no", "false"), False),
}
_BLANKS = ("", "nan", "na", "n/a", "#n/a", "null", "none")
# A comma before exactly three digits may separate thousands.
_DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,}))")


@dataclass(slots=True)
class _Row:
    file: SourceFile
    place: str
    known: dict[str, Any]
    """The cells that have a role, by role."""
    others: dict[str, Any]
    metadata: dict[str, Any]

    def error(self, column: str, message: str, advice: str | None = None) -> ConfigError:
        named = jsontext.is_field_name(heading_key(column))
        return self.file.error(message, f"{self.place}, {column}" if named else self.place, advice)

    def text(self, role: str) -> str:
        cell = self.known.get(role)
        return "" if cell is None else jsontext.as_text(cell).strip()

    def value(self, column: str, cell: Any) -> bool | float | None:
        text = str(cell).strip().lower()
        if text in _BLANKS or text in _VERDICTS:
            return _VERDICTS.get(text)
        with suppress(ValueError):
            number = float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
            if math.isfinite(number):
                return number
        advice = (
            "Write a number such as 0.75, or pass or fail, or leave it blank for a missing case. "
            "Remove a column that holds no scores."
        )
        raise self.error(column, "this is not a score", advice)

    def amount(self, role: str) -> float | None:
        value = self.value(role, self.known.get(role))
        if isinstance(value, bool) or (value and value < 0 and not role.startswith("score_")):
            raise self.error(role, "this must be a number, and a count or a cost is at least 0")
        return value

    def count(self, role: str) -> int | None:
        value = self.amount(role)
        if value is not None and not value.is_integer():
            raise self.error(role, "this must be a whole number")
        return None if value is None else int(value)


def _csv_objects(file: SourceFile) -> Iterator[tuple[str, dict[str, Any]]]:
    def is_id(heading: str) -> bool:
        return _NAMES.get(normalize_key(heading)) == "case_id"

    problems: list[Problem] = []
    with ExitStack() as stack:
        path = file.path
        if not path.is_file():
            # The reader opens a path, and a pipe has been read already.
            path = Path(stack.enter_context(NamedTemporaryFile()).name)
            path.write_bytes(file.data)
        table = csv_table(path, file.settings, problems, is_id, "case_id")
        line, headings = next(table, (0, list[str]()))
        keys = [normalize_key(heading) for heading in headings if heading]
        if len(set(keys)) < len(keys):
            raise file.error("two columns have the same name", f"line {line}", "Remove one.")
        for line, cells in table:
            yield f"line {line}", {h: cell for h, cell in zip(headings, cells, strict=True) if h}
    if problems:
        raise ConfigError(*(replace(problem, file=file.name) for problem in problems))


def _rows(file: SourceFile) -> Iterator[_Row]:
    is_json = file.text.lstrip()[:1] == "{"
    for place, cells in file.rows() if is_json else _csv_objects(file):
        row = _Row(file, place, {}, {}, {})
        for heading, cell in cells.items():
            role = _NAMES.get(normalize_key(heading))
            if role in row.known:
                raise row.error(heading, f"two columns give the {role}", "Remove one.")
            (row.known if role else row.others)[role or heading] = cell
        yield row


def _recognises(file: SourceFile) -> bool:
    with suppress(ConfigError):
        if file.is_archive or not (rows := list(islice(_rows(file), 20))):
            return False
        first, names = rows[0], [heading_key(name) for name in rows[0].others]
        is_flat = not any(isinstance(cell, dict | list) for cell in first.others.values())
        if "case_id" not in first.known or not is_flat or any(map(_DATASET_NAME.fullmatch, names)):
            return False
        if "criterion" in first.known or any(map(_SCORE_NAME.search, names)):
            return True
        values = [row.value(*cell) for row in rows for cell in row.others.items()]
        return any(value is not None and 0 <= value <= 1 for value in values)
    return False


def _cells(row: _Row) -> dict[str, bool | float | None]:
    """Return the row's results by criterion."""
    if "criterion" not in row.known:
        return {name: row.value(name, cell) for name, cell in row.others.items()}
    cells = {normalize_key(name): cell for name, cell in row.others.items()}
    for name in row.others:
        if normalize_key(name) not in ("score", "passed"):
            advice = "Remove it. Beside `criterion`, the result is under `score` or `passed`."
            raise row.error(name, "a scores file has no such column", advice)
    if not row.text("criterion"):
        raise row.error("criterion", "this is blank")
    score, passed = (row.value(name, cells.get(name)) for name in ("score", "passed"))
    if passed is None:
        return {row.text("criterion"): score}
    if score is not None:
        raise row.error("passed", "a row has `score` or `passed`, not both", "Use two criteria.")
    if passed not in (0, 1):
        raise row.error("passed", "this is neither true nor false")
    return {row.text("criterion"): bool(passed)}


def _declare(scorer: Scorer, row: _Row) -> None:
    """Add the row's judge and range to its criterion, whose other rows may leave them blank."""
    different = "an earlier row gives this criterion another value", "Use a criterion for each."
    for role in ("judge", "judge_version"):
        if (text := row.text(role)) and scorer.definition.setdefault(role, text) != text:
            raise row.error(role, *different)
    low, high = row.amount("score_min"), row.amount("score_max")
    if low is None and high is None:
        return
    if low is None or high is None or low >= high:
        raise row.error("score_min", "give both score_min and score_max, the lower one first")
    if scorer.range not in (None, (low, high)):
        raise row.error("score_min", *different)
    scorer.range = low, high


def _sample(row: _Row, samples: dict[tuple[str, int], Sample]) -> Sample:
    """Return the sample that the row belongs to, with what the row says of the call."""
    if not (case_id := row.text("case_id")):
        raise row.error("case_id", "the row has no id", "Give each row its case's id.")
    replicate = row.count("replicate") if "replicate" in row.known else 0
    if replicate is None:
        raise row.error("replicate", "this is blank", "Number the trials of each case.")
    sample = samples.setdefault(
        (case_id, replicate), Sample(id=case_id, replicate=replicate, place=row.place)
    )
    sample.metadata |= row.metadata
    if group := row.text("group_id"):
        if sample.group_id not in (None, group):
            raise row.error("group_id", "an earlier row gives this case another group")
        sample.group_id = group
    for role in ("latency_ms", "cost_usd", "input_tokens", "output_tokens"):
        if row.text(role):
            setattr(sample, role, row.count(role) if "tokens" in role else row.amount(role))
    return sample


def _results(name: str, rows: list[_Row]) -> Results:
    scorers: dict[str, Scorer] = {}
    samples: dict[tuple[str, int], Sample] = {}
    for row in rows:
        sample, error = _sample(row, samples), row.text("error")
        has_error = error.lower() not in (*_BLANKS, "0", "false", "no")
        if has_error and "criterion" not in row.known:
            sample.error = error
        for criterion, value in _cells(row).items():
            if criterion in sample.scores:
                advice = "Number the repeats in a `trial` column, or name systems in `system`."
                message = f"this case already has a result for the criterion, from {sample.place}"
                raise row.error("case_id", message, advice)
            _declare(scorers.setdefault(criterion, Scorer(name=criterion)), row)
            sample.scores[criterion] = Score(error=error) if has_error else Score(value=value)
    numbers = {number: at for at, number in enumerate(sorted({key[1] for key in samples}))}
    for sample in samples.values():
        sample.replicate = numbers[sample.replicate]
        for criterion, score in sample.scores.items():
            low, high = scorers[criterion].range or (-math.inf, math.inf)
            if isinstance(score.value, float) and not low <= score.value <= high:
                message = f"a score of this case is outside its range, {low:g} to {high:g}"
                raise rows[0].file.error(message, sample.place)
    return Results(name=name, scorers=list(scorers.values()), samples=list(samples.values()))


def _set_text_aside(rows: list[_Row]) -> None:
    """Make metadata of each column that has text and no score, such as a note."""
    texts, scores = set(), set()
    for row in rows:
        for name, cell in row.others.items():
            try:
                if row.value(name, cell) is not None:
                    scores.add(name)
            except ConfigError:
                texts.add(name)
    for pattern in (_SCORE_NAME, _STATUS_NAME):
        scores |= {name for name in texts if pattern.search(name.lower())}
    texts -= scores
    for row in rows:
        if "criterion" not in row.known:
            row.metadata = {
                name: row.others.pop(name) for name in list(row.others) if name in texts
            }


def _read(file: SourceFile) -> list[Results]:
    rows = list(_rows(file))
    if rows and rows[-1].text("case_id").lower().rstrip(":") in _TOTALS:
        advice = "Remove the row, or give the case another id."
        raise rows[-1].error("case_id", "this looks like a row of totals", advice)
    _set_text_aside(rows)
    # A data frame may write whole numbers as 1.0, and those ids must pair with 1.
    if all(re.fullmatch(r"\d+(\.0+)?", row.text("case_id")) for row in rows):
        for row in rows:
            row.known["case_id"] = row.text("case_id").partition(".")[0]
    systems: dict[str, list[_Row]] = {}
    for row in rows:
        systems.setdefault(row.text("system"), []).append(row)
    if "" in systems and len(systems) > 1:
        raise systems[""][0].error("system", "this is blank, and other rows name a system")
    results = [_results(name or "scores", own) for name, own in systems.items()]
    if not any(one.scorers for one in results):
        raise file.error("the file has no scores", advice="Give each case an id and a score.")
    return results


FORMAT = ResultFormat("scores", "a table of scores", _recognises, _read)
