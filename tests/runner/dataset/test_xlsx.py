"""Workbooks, which give the cases of the CSV file that their sheet saves."""

import io
import zipfile

import openpyxl
import pytest
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from oloproof_runner.dataset.xlsx.number_formats import shown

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


# Each text is what LibreOffice writes for the cell in a CSV file.
SHOWN = [
    (1234567.891, "General", "1234567.891"),
    (0.00001, "General", "0.00001"),
    (-3, "@", "-3"),
    (2.675, "0.00", "2.68"),
    (-0.001, "0.00", "0.00"),
    (0.5, "#.##", ".5"),
    (0.1234, "0.0%", "12.3%"),
    (123, "00000", "00123"),
    (5551234, "000\\-0000", "555-1234"),
    (-1234.5, '"$"#,##0.00', "-$1,234.50"),
    (-1234.5, "#,##0.00;[Red](#,##0.00)", "(1,234.50)"),
    (12, "0.00\\ [$€-407]", "12.00 €"),
    (99960, "0.00E+00", "1.00E+05"),
    (46085, "yyyy\\-mm\\-dd", "2026-03-04"),
    (46085, "dd/mm/yy;@", "04/03/26"),
    (46085, "[$-409]dddd, mmm d, yyyy", "Wednesday, Mar 4, 2026"),
    (46085.5625, "yyyy-mm-dd h:mm:ss", "2026-03-04 13:30:00"),
    (0.5625, "h:mm AM/PM", "1:30 PM"),
    (1.5, "[h]:mm", "36:00"),
    (61.5 / 86400, "mm:ss.0", "01:01.5"),
]


@pytest.mark.parametrize(("value", "code", "text"), SHOWN)
def test_a_number_is_read_as_it_is_shown(value, code, text):
    assert shown(value, code, WINDOWS_EPOCH) == text


def test_the_short_date_of_any_locale_and_epoch_is_iso(files):
    def edit(sheet):
        sheet.parent.epoch = MAC_EPOCH
        sheet["B2"].number_format = "mm-dd-yy"

    data = workbook(HEADER, ["a", 44623], edit=edit)
    assert files.load(dataset="cases.xlsx", rows=data).cases[0].input == "2026-03-04"


def as_fraction(sheet):
    sheet["C2"].number_format = "# ?/?"


@pytest.mark.parametrize(
    ("cell", "edit", "told"),
    [
        ("=1+1", lambda sheet: None, "row 2: expected.answer: this cell's formula has no saved"),
        ("#N/A", lambda sheet: None, "row 2: expected.answer: this cell contains a spreadsheet"),
        (0.5, as_fraction, "row 2: expected.answer: this cell's number format"),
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
    for data in (b"id,input\n", sound[:-30], replaced(sound, "</sheetData>", ""), lost_sheet):
        assert "not an xlsx workbook" in files.problem(dataset="cases.xlsx", rows=data).message
