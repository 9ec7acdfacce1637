"""Turns a table into rows. Each heading is a dotted path, such as `input.question`."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from oloproof_runner.dataset.csv_reader import heading_key
from oloproof_runner.dataset.format import BadValue, DatasetRow, Table
from oloproof_runner.dataset.keys import ROW_KEYS, normalize_key, row_key
from oloproof_runner.errors import Problem, did_you_mean, misspelled
from oloproof_runner.settings import Settings

# The shape of a row, with the index of a column at each leaf.
Layout = dict[str, "Layout | int"]
_NESTING_KEYS = ("input", "expected", "metadata", "initial_state")
_MAX_NAMED = 5
_MAX_PATH_DEPTH = 100
_GAP = BadValue.of(
    "this cell is empty but a later item of the same list is not",
    "Fill a list's columns from the first one on.",
)
_CONFLICT = BadValue.of("another column sets the same field", "Remove or rename one of the two.")
ERROR_CELL = BadValue.of(
    "this cell contains a spreadsheet error value",
    "Fix its formula, or empty the cell. If the text is meant, use JSONL.",
)
_FORMATTED_NUMBER = re.compile(
    r"\s*[-+]?\d+(?:[.,' \u00a0\u202f]\d{3})*[,' \u00a0\u202f]\d+(?:\.\d+)?\s*"
)
# As Excel, Google Sheets and LibreOffice export them, in English and in other common languages.
_SPREADSHEET_ERROR = re.compile(
    r"\s*(?:Err:[57]\d\d|#(?:N/[ABD]|NV|Н/Д|GETTING_DATA"  # noqa: RUF001
    r"|¿?(?:NAME|NAAM|NOM|NOME|NOMBRE|ИМЯ)\?"
    r"|¡?(?:BLOCKED|BUSY|CALC|CONNECT|DIV/0|ERROR|FIELD|NULL|NUM|PYTHON|REF|SPILL|UNKNOWN|VALUE"
    r"|BEZUG|WERT|ZAHL|NOMBRE|VALEUR|NULO|VALOR|RIF|VALORE|VERW|WAARDE|ДЕЛ/0|ЗНАЧ|ССЫЛКА)!))\s*"
)


class _GapError(Exception):
    """An empty cell comes before a filled cell of the same list."""

    def __init__(self, column: int) -> None:
        self.column = column


def _root(heading: str) -> str:
    written = heading.partition(".")[0]
    return row_key(written) or heading_key(written)


def _add_column(
    layout: Layout, heading: str, column: int, max_depth: int
) -> tuple[str, str] | None:
    """Add a column to the layout, or return a message and a suggestion if it does not fit."""
    written, *fields = (part.strip() for part in heading.split("."))
    root = _root(heading)
    if written != written.lower() and any(field != field.lower() for field in fields):
        path = ".".join([root, *fields])
        return (
            "it is unclear whether the capitals belong to the field's name",
            f"Field names are case-sensitive: write {path.lower()}, or {path} to keep them.",
        )
    if not all(fields) or (fields and root not in _NESTING_KEYS):
        return "not a path into the row", "Write it like id, input.question or expected.answer."
    if root == "metadata" and not fields:
        return "metadata needs a column for each key", "Write it like metadata.lang."
    if len(fields) >= max_depth:
        return f"nested more than {max_depth} levels deep", "OLOPROOF_MAX_DEPTH raises the limit."
    return (
        None
        if _set_leaf(layout, [root, *fields], column)
        else (_CONFLICT.message, _CONFLICT.advice)
    )


def _set_leaf(layout: Layout, path: Sequence[str], column: int) -> bool:
    """Put a column at a path, and return whether the place was free."""
    *parents, leaf = path
    node: Layout | int = layout
    for part in parents:
        node = node.setdefault(part, {}) if isinstance(node, dict) else node
    if isinstance(node, int) or leaf in node:
        return False
    node[leaf] = column
    return True


def _is_list(layout: Layout) -> bool:
    return "0" in layout and all(str(index) in layout for index in range(len(layout)))


def _first_column(layout: Layout | int) -> int:
    return layout if isinstance(layout, int) else _first_column(next(iter(layout.values())))


def _fill(layout: Layout, cells: list[str]) -> Any:
    filled = {}
    for key, part in layout.items():
        if value := cells[part] if isinstance(part, int) else _fill(part, cells):
            filled[key] = value
    if not _is_list(layout):
        return filled
    try:
        return [filled[str(index)] for index in range(len(filled))]
    except KeyError as error:
        raise _GapError(_first_column(layout[error.args[0]])) from None


def cell_error(cell: str) -> BadValue | None:
    if isinstance(cell, BadValue):
        return cell
    return ERROR_CELL if _SPREADSHEET_ERROR.fullmatch(cell) else None


@lru_cache(maxsize=256)
def column_paths(headings: tuple[str, ...], name: str) -> list[tuple[int, list[str]]]:
    """Return the columns that a name stands for, each with its path below that name.

    That is the column with this heading, or else those such as `name.0` and `name.text`. Letter
    case and separators matter only if a heading has exactly this name.
    """
    if name in headings:
        return [(at, []) for at, heading in enumerate(headings) if heading == name]
    wanted = [normalize_key(part) for part in name.split(".")]
    found = []
    for at, heading in enumerate(headings):
        parts = [part.strip() for part in heading.split(".", _MAX_PATH_DEPTH)]
        start, rest = parts[: len(wanted)], parts[len(wanted) :]
        if list(map(normalize_key, start)) == wanted and all(rest):
            found.append((at, rest))
    return found


def nest_cells(paths: list[tuple[int, list[str]]], cells: list[str]) -> Any:
    """Return the value that the columns from `column_paths` make together, if any is filled."""
    layout: Layout = {}
    if not all(_set_leaf(layout, ["value", *path], column) for column, path in paths):
        return _CONFLICT
    try:
        return _fill(layout, cells).get("value")
    except _GapError:
        return _GAP


def _cell_warnings(heading: str) -> Iterator[tuple[Callable[[str], object], str, str]]:
    """Yield each test for a cell that may be misread, with its warning and its suggestion."""
    if not heading:
        yield str.strip, "has no heading, so its cells are ignored", "Name it, or remove it."
    if _root(heading) == "expected":
        yield (
            _FORMATTED_NUMBER.fullmatch,
            "a number with a comma or a space in it is a string, so it equals no numeric output",
            "If the system answers with numbers, write them like 1234.5.",
        )
    if heading_key(heading) == "input":
        yield (
            lambda cell: cell.startswith('{"'),
            "JSON in a cell reaches the system as text",
            "To send a map, use a column for each field, such as input.question.",
        )


def _ignored(headings: list[str], name: str, line: int) -> Problem:
    """Return one warning for all the ignored columns. It leads with one that may be misspelled."""
    first = next((one for one in headings if misspelled(_root(one), ROW_KEYS)), headings[0])
    others = [one for one in headings if one != first]
    message = "this column is ignored"
    if others:
        more = f" and {len(others) - _MAX_NAMED:,} more" if len(others) > _MAX_NAMED else ""
        message += f", as well as {', '.join(others[:_MAX_NAMED])}{more}"
    return Problem(message, name, line, first, did_you_mean(_root(first), ROW_KEYS))


def is_input_column(heading: str) -> bool:
    return _root(heading) == "input"


def rows_from_table(
    table: Table,
    name: str,
    settings: Settings,
    problems: list[Problem],
    warnings: list[Problem],
    labels: list[str] | None = None,
) -> Iterator[DatasetRow]:
    """Yield each row of the table, nested as in JSONL, with a string at every leaf.

    `labels` are the file's own headings, if `columns:` has replaced them.
    """
    known_problems = len(problems)
    header_line, headings = next(table, (0, list[str]()))
    shown = labels or [heading or f"column {at + 1}" for at, heading in enumerate(headings)]
    layout: Layout = {}
    for column, heading in enumerate(headings):
        is_read = _root(heading) in ROW_KEYS
        if is_read and (conflict := _add_column(layout, heading, column, settings.max_depth)):
            problems.append(Problem(conflict[0], name, header_line, shown[column], conflict[1]))
    unread = [
        at for at, heading in enumerate(headings) if heading and _root(heading) not in ROW_KEYS
    ]
    if unread and labels is None:
        warnings.append(_ignored([headings[at] for at in unread], name, header_line))
    if len(problems) > known_problems:
        return
    pending = [
        (at, *warning) for at, heading in enumerate(headings) for warning in _cell_warnings(heading)
    ]
    read = [at for at, heading in enumerate(headings) if _root(heading) in ROW_KEYS]
    for line, cells in table:
        # Few cells are worth the pattern.
        suspects = [
            at for at in read if type(one := cells[at]) is not str or "#" in one or "Err:" in one
        ]
        if suspects and (
            errors := [(at, bad) for at in suspects if (bad := cell_error(cells[at]))]
        ):
            problems += (Problem(e.message, name, line, shown[at], e.advice) for at, e in errors)
            continue
        for column, test, message, advice in [one for one in pending if one[1](cells[one[0]])]:
            pending.remove((column, test, message, advice))
            warnings.append(Problem(message, name, line, shown[column], advice))
        try:
            row = _fill(layout, cells)
        except _GapError as gap:
            problems.append(Problem(_GAP.message, name, line, shown[gap.column], _GAP.advice))
            continue
        for key in ("id", "group_id"):
            if key in row:
                row[key] = row[key].strip() or None
        yield DatasetRow(line, row, [headings[at] for at in unread if cells[at].strip()])
