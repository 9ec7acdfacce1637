"""Workbooks, which give the cases of the CSV file that their sheet saves."""

import io
import zipfile

import openpyxl
import pytest
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from oloproof_runner.dataset.xlsx.cell_text import cell_text
from oloproof_runner.settings import Settings
from oloproof_runner.systems.recorded_options import RecordedFile
from oloproof_runner.systems.recorded_rows import RecordedRows

HEADER = ["id", "input", "expected.answer"]
SHEET = "xl/worksheets/sheet1.xml"


def workbook(*rows, edit=lambda sheet: None, **others):
    book = openpyxl.Workbook()
    for sheet, its_rows in [
        (book.active, rows),
        *((book.create_sheet(n), others[n]) for n in others),
    ]:
        for row in its_rows:
            sheet.append(row)
    edit(book.active)
    book.save(file := io.BytesIO())
    return file.getvalue()


def replaced(data, old, new, part=SHEET):
    with (
        zipfile.ZipFile(io.BytesIO(data)) as source,
        zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as copy,
    ):
        assert old.encode() in source.read(part)
        for name in source.namelist():
            content = source.read(name)
            copy.writestr(
                name, content.replace(old.encode(), new.encode()) if name == part else content
            )
    return file.getvalue()


def test_a_sheet_gives_the_cases_of_its_csv(files):
    def edit(sheet):
        sheet.merge_cells("A1:C1")
        sheet["C5"].number_format = "0%"
        sheet.row_dimensions[5].hidden = True
        sheet["XFD1048576"].number_format = "0"

    rows = [[1, "a_x000D_\nb", 0.1 + 0.2], [2.0, " c", 0.5], [], ["d", 7, True], ["e", "f"]]
    data = workbook(["Refund cases"], [], HEADER, *rows, edit=edit)
    text = 'id,input,expected.answer\n1,"a\r\nb",0.3\n2, c,50%\nd,7,TRUE\ne,f,\n'
    loaded = files.load(dataset="cases.xlsx", rows=data)
    assert loaded.cases == files.load(dataset="cases.csv", rows=text).cases
    assert not loaded.warnings


def test_stated_dimensions_hide_no_row(files):
    data = replaced(workbook(HEADER, ["a", "b"], ["c", "d"]), 'ref="A1:C3"', 'ref="A1:A1"')
    assert len(files.load(dataset="cases.xlsx", rows=data).cases) == 2


@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (1234567.891, "General", "1234567.891"),
        (0.00001, "General", "0.00001"),
        (-3, "@", "-3"),
        (3.14159, "0.00", "3.14159"),
        (0.5, "#,##0.000;[Red]-#,##0.000", "0.5"),
        (1000, "#,##0;[Red]-#,##0", "1000"),
        (-1234.5, "#,##0.00_);(#,##0.00)", "-1234.5"),
        (99960, "0.00E+00", "99960"),
        (0.5, "# ?/?", "0.5"),
        (1500, '0.0,"K"', "1500"),
        (0.1234, "0%", "12.34%"),
        (1, "0.0%", "100.0%"),
        (123, "00000", "00123"),
        (1.5, "00000", "1.5"),
        (551234, "000\\-0000", "055-1234"),
        (-1234.5, '"$"#,##0.00', "-$1,234.50"),
        (1234.5, '"$"#,##0_);[Red]\\("$"#,##0\\)', "$1,234.5"),
        (12, "0.00\\ [$€-407]", "12.00 €"),
        (3, '0 "days"', "3 days"),
        (46085, "dd/mm/yy;@", "2026-03-04"),
        (46085, "[$-407]dddd, mmm d, yyyy", "2026-03-04"),
        (46085.5625, "yyyy-mm-dd", "2026-03-04 13:30:00"),
        (46085, "YYYY-MM-DD HH:MM:SS", "2026-03-04 00:00:00"),
        (0.5625, "h:mm AM/PM", "13:30"),
        (1.5, "[h]:mm", "36:00"),
        (61.5 / 86400, "mm:ss.0", "0:01:01.5"),
    ],
)
def test_a_format_keeps_its_unit_and_rounds_nothing(value, code, text):
    assert cell_text(value, code, WINDOWS_EPOCH) == text


def test_the_short_date_of_any_locale_and_epoch_is_iso(files):
    def edit(sheet):
        sheet.parent.epoch = MAC_EPOCH
        sheet["B2"].number_format = "mm-dd-yy"

    data = workbook(HEADER, ["a", 44623], edit=edit)
    assert files.load(dataset="cases.xlsx", rows=data).cases[0].input == "2026-03-04"


def as_day_and_month(sheet):
    sheet["C2"].number_format = "d-mmm"


@pytest.mark.parametrize(
    ("cell", "edit", "told"),
    [
        ("=1+1", lambda sheet: None, "row 2: expected.answer: this cell's formula has no saved"),
        ("#N/A", lambda sheet: None, "row 2: expected.answer: this cell contains a spreadsheet"),
        (46024, as_day_and_month, "row 2: expected.answer: this cell is a date that shows no"),
        (
            1,
            lambda sheet: sheet.merge_cells("C2:C3"),
            "row 3: expected.answer: this cell is merged",
        ),
    ],
)
def test_an_unclear_cell_is_refused_if_its_column_is_read(files, cell, edit, told):
    rows = ["a", "b", cell], ["c", "d"]
    problem = files.problem(dataset="cases.xlsx", rows=workbook(HEADER, *rows, edit=edit))
    assert f"cases.xlsx, {told}" in str(problem)
    unread = workbook(["id", "input", "notes"], *rows, edit=edit)
    assert len(files.load(dataset="cases.xlsx", rows=unread).cases) == 2


def test_a_formula_gives_its_saved_result_but_not_a_placeholder(files):
    data = workbook(HEADER, ["a", "b", "=1-1"])
    empty = "<v />" if b"<v />" in zipfile.ZipFile(io.BytesIO(data)).read(SHEET) else "<v></v>"
    placeholder = replaced(data, empty, "<v>0</v>")
    assert "no saved result" in files.problem(dataset="cases.xlsx", rows=placeholder).message
    saved = replaced(placeholder, ' fullCalcOnLoad="1"', "", "xl/workbook.xml")
    assert files.load(dataset="cases.xlsx", rows=saved).cases[0].expected == {"answer": "0"}


@pytest.mark.parametrize("other", [[["input"], ["c"]], [["id"]], [["q", "a"], ["c", "d"]]])
def test_a_second_sheet_that_may_hold_cases_is_never_skipped(files, other):
    data = workbook(HEADER, ["a", "b"], More=other)
    problem = files.problem(dataset="cases.xlsx", rows=data)
    assert problem.message == "several sheets may hold the rows: 'Sheet', 'More'"


def test_a_sheet_can_be_named(files):
    data = workbook(HEADER, ["a", "b"], More=[HEADER, ["c", "d"]])
    assert [case.id for case in files.load(dataset="c.xlsx", rows=data, sheet="More").cases] == [
        "c"
    ]
    problem = files.problem(dataset="c.xlsx", rows=data, sheet="Less")
    assert problem.suggestion == "Choose from: 'Sheet', 'More'."


def test_recorded_answers_have_a_sheet_of_their_own(files):
    header = ["case_id", "input", "output"]
    files.write("a.xlsx", workbook(header, ["a", "b", "old"], New=[header, ["a", "b", "new"]]))

    def read(problems, **options):
        file = RecordedFile(path="a.xlsx", **options)
        return list(RecordedRows(files.root / file.path, file, Settings()).read(problems))

    assert [row.parts["output"] for row in read([], sheet="New")] == ["new"]
    assert not read(problems := [])
    assert "set system.recorded.sheet to" in problems[0].suggestion


def test_a_sheet_of_notes_is_skipped_with_a_warning(files):
    data = workbook(["How to add a case"], Cases=[HEADER, ["a", "b", "c"]], Empty=[])
    [warning] = files.load(dataset="cases.xlsx", rows=data).warnings
    assert warning.message == "only the sheet 'Cases' is read, and not 'Sheet'"


def test_a_workbook_that_unpacks_past_the_limit_is_refused(files):
    padded = replaced(workbook(HEADER), "<sheetData>", "<sheetData>" + " " * 200_000)
    problem = files.problem(dataset="cases.xlsx", rows=padded, limits={"max_file_bytes": 100_000})
    assert "unpacks to more than the limit" in problem.message
    long = workbook(HEADER, ["a", "b" * 200])
    problem = files.problem(dataset="cases.xlsx", rows=long, limits={"max_row_bytes": 100})
    assert "row 2: the row is larger than the limit" in str(problem)


def test_a_damaged_workbook_is_refused(files):
    sound = workbook(HEADER, ["a", "b"])
    lost_sheet = replaced(sound, "sheet1.xml", "sheet9.xml", "xl/_rels/workbook.xml.rels")
    entities = replaced(sound, "<worksheet", "<!DOCTYPE a [<!ENTITY b 'c'>]><worksheet")
    unclosed = replaced(sound, "</sheetData>", "")
    for data in (b"id,input\n", sound[:-30], unclosed, lost_sheet, entities):
        assert "not an xlsx workbook" in files.problem(dataset="cases.xlsx", rows=data).message
