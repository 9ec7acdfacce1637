"""Finds the sheet and the header of a workbook's table, and yields its rows."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from oloproof_runner.dataset.archives import check_archive, file_too_large
from oloproof_runner.dataset.column_hints import missing_header
from oloproof_runner.dataset.csv_reader import MAX_HEADER_LINE, checked_table, refuse_rows_above
from oloproof_runner.dataset.files import display_path, unreadable
from oloproof_runner.dataset.format import BadValue, HeaderSearch, Table
from oloproof_runner.dataset.keys import normalize_key, row_key
from oloproof_runner.dataset.problems import UnreadableError
from oloproof_runner.dataset.text_lines import row_too_large, utf8_size
from oloproof_runner.dataset.xlsx.workbook import Archive, Cells, Workbook
from oloproof_runner.errors import Problem, RowNumber
from oloproof_runner.settings import Settings

_MERGED = BadValue.of(
    "this cell is merged with another, so it is unclear whether it has that cell's value",
    "Unmerge the cells, and give each its own value.",
)


@dataclass(frozen=True, slots=True)
class _Sheet:
    name: str
    top: list[tuple[int, Cells]]
    """Its first rows that are not empty."""
    header: int | None
    """The index of the header in `top`."""

    def names(self, rows: slice) -> set[str]:
        return {normalize_key(cell) for _, cells in self.top[rows] for cell in cells.values()}


def read_workbook(
    path: Path,
    settings: Settings,
    problems: list[Problem],
    warnings: list[Problem],
    search: HeaderSearch,
) -> Table:
    return checked_table(_records(path, settings, warnings, search), display_path(path), problems)


def _records(
    path: Path, settings: Settings, warnings: list[Problem], search: HeaderSearch
) -> Generator[tuple[int, list[str]], None, None]:
    try:
        file = path.open("rb")
    except (OSError, ValueError) as error:
        raise UnreadableError(unreadable(path, error)) from None
    try:
        with file, Archive(file) as archive:
            check_archive(archive, path, settings)
            workbook = Workbook(file, archive)
            if sheet := _choose_sheet(workbook, display_path(path), search, warnings):
                yield from _sheet_rows(workbook, sheet, path, settings)
    except UnreadableError:
        raise
    # openpyxl raises whatever a malformed part happens to cause.
    except Exception as error:
        message = "this is not an xlsx workbook, or it is damaged or has a password"
        advice = 'Save it as "Excel Workbook (.xlsx)" with no password, or as CSV in UTF-8.'
        raise UnreadableError(Problem(message, display_path(path), suggestion=advice)) from error


def _top_of(workbook: Workbook, name: str, search: HeaderSearch) -> _Sheet:
    with closing(workbook.rows(name)) as rows:
        top = list(islice(rows, MAX_HEADER_LINE))
    has_key = (any(search.is_key(one.strip()) for one in cells.values()) for _, cells in top)
    return _Sheet(name, top, next((at for at, found in enumerate(has_key) if found), None))


def _choose_sheet(
    workbook: Workbook, file: str, search: HeaderSearch, warnings: list[Problem]
) -> _Sheet | None:
    """Return the sheet with the table, or None if all are empty. No sheet of cases is skipped."""
    names = list(workbook.sheets)
    if not names:
        raise ValueError("there is no sheet, or the file is Strict Open XML")
    if search.sheet is not None:
        if search.sheet not in names:
            advice = f"Choose from: {', '.join(map(repr, names))}."
            message = f"no sheet is named {search.sheet!r}"
            raise UnreadableError(Problem(message, file, None, search.sheet_key, advice))
        names = [search.sheet]
    sheets = [sheet for name in names if (sheet := _top_of(workbook, name, search)).top]
    chosen = next((sheet for sheet in sheets if sheet.header is not None), None)
    if chosen is None or chosen.header is None:
        if not sheets:
            return None
        top = [list(cells.values()) for sheet in sheets for _, cells in sheet.top]
        raise UnreadableError(missing_header(file, RowNumber(1), search, top))
    headings = chosen.names(slice(chosen.header, chosen.header + 1))
    others = [sheet for sheet in sheets if sheet is not chosen]
    if tables := [sheet for sheet in others if _may_hold_cases(sheet, headings)]:
        listed = ", ".join(repr(sheet.name) for sheet in (chosen, *tables))
        advice = (
            f"Name one in the config: set {search.sheet_key} to {chosen.name!r}, for example. "
            "To read them all, save each as a file of its own."
        )
        message = f"several sheets may hold the rows: {listed}"
        raise UnreadableError(Problem(message, file, suggestion=advice))
    if others:
        listed = ", ".join(repr(sheet.name) for sheet in others)
        message = f"only the sheet {chosen.name!r} is read, and not {listed}"
        advice = f"To confirm it, set {search.sheet_key} to {chosen.name!r} in the config."
        warnings.append(Problem(message, file, suggestion=advice))
    return chosen


def _may_hold_cases(sheet: _Sheet, headings: set[str]) -> bool:
    """Whether it is more than notes: it has a familiar heading, or rows of several cells."""
    is_familiar = any(name in headings or row_key(name) for name in sheet.names(slice(1)))
    is_table = sum(len(cells) > 1 for _, cells in sheet.top) > 1
    return sheet.header is not None or is_familiar or is_table


def _padded(cells: Cells, width: int) -> list[str]:
    return [cells.get(column, "") for column in range(width)]


def _sheet_rows(
    workbook: Workbook, sheet: _Sheet, path: Path, settings: Settings
) -> Iterator[tuple[int, list[str]]]:
    name, at = display_path(path), sheet.header or 0
    header_row, header = sheet.top[at]
    # One more column, with no heading, stands for all those to the right of the header.
    width = max(header) + 1
    above = ((RowNumber(row), _padded(cells, width)) for row, cells in sheet.top[:at])
    refuse_rows_above(RowNumber(header_row), width, above, name)
    yield RowNumber(header_row), [*_padded(header, width), ""]
    ranges = [one for one in workbook.merged_ranges(sheet.name) if one[3] > header_row]
    waiting, active, total = sorted(ranges, key=lambda one: -one[1]), [], 0
    for row, cells in islice(workbook.rows(sheet.name), at + 1, None):
        # A shared string is stored once, however many cells have it.
        size = sum(map(utf8_size, cells.values())) + width
        total += size
        if size > settings.max_row_bytes:
            raise row_too_large(name, RowNumber(row), settings)
        if total > settings.max_file_bytes:
            raise file_too_large(path, settings, "unpacks to")
        while waiting and waiting[-1][1] <= row:
            active.append(waiting.pop())
        # Sound ranges do not overlap, so there is at most one for each column.
        active = [one for one in active if one[3] >= row and one[0] <= width][:width]
        for left, top, right, _ in active:
            covered = range(left if row == top else left - 1, min(right, width))
            cells.update(dict.fromkeys(covered, _MERGED))
        beyond = "".join(text for column, text in cells.items() if column >= width)
        yield RowNumber(row), [*_padded(cells, width), beyond]
