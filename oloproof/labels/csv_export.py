"""Formats cases for labelling, as JSONL or as a CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

from oloproof.labels.selection import LabelSelection, OutputSelector
from oloproof.labels.view import Output
from oloproof_runner.values import jsontext

COLUMNS = (
    "scenario_id",
    "input",
    "expected",
    "output",
    "passed",
    "labelled_by",
    "note",
    "run_id",
    "criterion",
    "purpose",
    "sample_seed",
    "sample_requested_size",
    "sample_index",
    "execution_id",
    "judge_passed",
)
_CONTENT = ("input", "expected", "output", "context")
_FORMULA = "=+@\\-\uff1d\uff0b\uff0d\uff20"
_STARTS_A_FORMULA = re.compile(f"[\\s\"]*[{_FORMULA}]|[\\s']")
# A spreadsheet that splits on semicolons would start a new cell there.
_SPLITS_BEFORE_A_FORMULA = re.compile(f';(?=[\\s"]*[{_FORMULA}])|[\x00-\x1f\ud800-\udfff]')
# Spreadsheets spill a cell of more than 32,767 UTF-16 units into the next rows.
_MAX_CELL_LENGTH = 32_000
_CUT = " [cut here: `oloproof inspect RUN --case ID` shows the rest]"

Row = dict[str, Any]


def rows_for(
    selector: OutputSelector, selection: LabelSelection, outputs: list[Output]
) -> Iterator[Row]:
    blind = selection.purpose == "measurement"
    for index, view in enumerate(selector.show(outputs)):
        row: Row = dict.fromkeys(COLUMNS) | view.content
        row |= {
            "scenario_id": view.output.scenario_id,
            "run_id": selector.stored.run.id,
            "criterion": selector.evaluator.criterion,
            "purpose": selection.purpose,
            "execution_id": view.output.digest,
        }
        if blind:
            seed = selector.seed if selection.seed is None else selection.seed
            row |= {
                "sample_seed": seed,
                "sample_requested_size": selection.sample,
                "sample_index": index,
            }
        elif view.output.verdict or view.output.failed:
            row["judge_passed"] = "pass" if view.output.verdict else "fail"
        yield row


def as_jsonl(rows: list[Row]) -> bytes:
    return "".join(f"{jsontext.dumps(row)}\n" for row in rows).encode()


def as_csv(rows: list[Row]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    # Only the rows with artifacts have a `context`.
    columns = list(max(rows, key=len, default=COLUMNS))
    writer.writerow(columns)
    writer.writerows([_cell_of(name, row.get(name)) for name in columns] for row in rows)
    # Without a byte order mark, Excel reads UTF-8 as the local code page.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def _cell_of(column: str, value: Any) -> str:
    if column in _CONTENT:
        return cell(jsontext.readable(value))
    return "" if value is None else cell(str(value))


def is_cut(text: str) -> bool:
    return text.endswith(_CUT)


def cell(text: str) -> str:
    """Escape and truncate a text so that no spreadsheet reads any of it as a formula."""
    text = _SPLITS_BEFORE_A_FORMULA.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    units = text.encode("utf-16-le")
    if len(units) > 2 * _MAX_CELL_LENGTH:
        text = units[: 2 * _MAX_CELL_LENGTH].decode("utf-16-le", errors="ignore") + _CUT
    return f"'{text}" if _STARTS_A_FORMULA.match(text) else text
