"""A workbook's sheets as rows of text cells.

It uses openpyxl's readers of single parts. `load_workbook` would trust a sheet's stated dimensions,
skip a sheet whose part is missing, and read a formula that was never calculated as an empty cell.
"""

import re
import warnings
from collections.abc import Generator, Iterator
from typing import IO, Any
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile, ZipInfo

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.datetime import to_excel
from openpyxl.worksheet._reader import WorkSheetParser
from openpyxl.xml.constants import ARC_STYLE, SHARED_STRINGS, SHEET_MAIN_NS

from oloproof_runner.dataset.archives import member_chunks
from oloproof_runner.dataset.columns import ERROR_CELL
from oloproof_runner.dataset.format import BadValue
from oloproof_runner.dataset.xlsx.number_formats import shown

# The filled cells of a row, by column from 0.
Cells = dict[int, str]
_NS = f"{{{SHEET_MAIN_NS}}}"
_MAX_ROW, _MAX_COLUMN = 1_048_576, 16_384
_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f]|005[Ff])_")
# These follow the language of whichever computer opens the file.
_LOCAL_FORMATS = {14: "yyyy-mm-dd", 22: "yyyy-mm-dd hh:mm"}
# openpyxl's own codes for these two lack their separators.
_CORRECTED_FORMATS = {44: BUILTIN_FORMATS[43].replace("* ", '"$"* '), 47: "mm:ss.0"}
_NOT_CALCULATED = BadValue.of(
    "this cell's formula has no saved result",
    "Open the workbook in a spreadsheet, recalculate it and save it, or write the value.",
)
_UNKNOWN_FORMAT = BadValue.of(
    "this cell's number format is not supported", "Format it as General or as Text."
)


class Archive(ZipFile):
    def read(self, name: str | ZipInfo, pwd: bytes | None = None) -> bytes:
        return b"".join(member_chunks(self, self.getinfo(name) if isinstance(name, str) else name))


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text) if "_x" in text else text


class Workbook:
    """Anything here may raise any exception for a damaged file."""

    def __init__(self, file: IO[bytes], archive: Archive) -> None:
        self._archive = archive
        reader: Any = ExcelReader(file, read_only=True, keep_links=False)
        reader.archive.close()
        reader.archive = archive
        with warnings.catch_warnings(action="ignore"):
            reader.read_manifest()
            reader.read_workbook()
            found = list(reader.parser.find_sheets())
        self.sheets: dict[str, str] = {
            sheet.name: link.target for sheet, link in found if "chartsheet" not in link.Type
        }
        """Each sheet's part in the archive, by the sheet's name."""
        self._epoch = reader.wb.epoch
        # XlsxWriter, and so pandas, saves 0 for every formula, and asks for a recalculation.
        settings = archive.read(reader.parser.workbook_part_name)
        self._awaits_calculation = bool(re.search(rb'fullCalcOnLoad="(1|true)"', settings))
        strings = reader.package.find(SHARED_STRINGS)
        items = self._elements(strings.PartName[1:], "si") if strings else ()
        self._strings = [_text_of(item) for item in items]
        self._formats = self._number_formats()

    def _elements(self, part: str, tag: str) -> Iterator[ElementTree.Element]:
        with self._archive.open(part) as source:
            for _, element in ElementTree.iterparse(source):
                if element.tag == _NS + tag:
                    yield element
                    element.clear()

    def _number_formats(self) -> list[str | None]:
        """Return the number format of each cell style."""
        if ARC_STYLE not in self._archive.namelist():
            return []
        styles = ElementTree.fromstring(self._archive.read(ARC_STYLE))
        own = styles.iterfind(f"{_NS}numFmts/{_NS}numFmt")
        codes = BUILTIN_FORMATS | _CORRECTED_FORMATS | _LOCAL_FORMATS
        codes |= {int(one.attrib["numFmtId"]): one.attrib["formatCode"] for one in own}
        used = styles.iterfind(f"{_NS}cellXfs/{_NS}xf")
        return [codes.get(int(one.get("numFmtId", 0))) for one in used]

    def rows(self, sheet: str) -> Generator[tuple[int, Cells], None, None]:
        """Yield the number and the cells of each row that has any, hidden or not."""
        parser: Any = WorkSheetParser(None, self._strings, data_only=True)  # type: ignore[arg-type]
        number = 0
        for row in self._elements(self.sheets[sheet], "row"):
            number, parser.col_counter = int(row.get("r", number + 1)), 0
            cells = {}
            for element in row.iterfind(f"{_NS}c"):
                cell = parser.parse_cell(element)
                if number > _MAX_ROW or cell["column"] > _MAX_COLUMN:
                    raise ValueError("a cell is outside the largest sheet")
                if text := self._text(element, cell):
                    cells[cell["column"] - 1] = text
            if cells:
                yield number, cells

    def _text(self, element: ElementTree.Element, cell: dict[str, Any]) -> str:
        value, kind = cell["value"], element.get("t", "n")
        if element.find(f"{_NS}f") is not None:
            is_empty_text = kind == "str" and element.find(f"{_NS}v") is not None
            if (value is None and not is_empty_text) or (self._awaits_calculation and value == 0):
                return _NOT_CALCULATED
        if value is None:
            return ""
        if kind == "e":
            return ERROR_CELL
        if isinstance(value, str):
            return value if kind == "s" else _unescaped(value)
        if isinstance(value, bool):
            return str(value).upper()
        code = self._formats[int(cell["style_id"] or 0)] if self._formats else "General"
        number = to_excel(value, self._epoch) if kind == "d" else value  # type: ignore[no-untyped-call]
        text = None if code is None else shown(number, code, self._epoch)
        return _UNKNOWN_FORMAT if text is None else text

    def merged_ranges(self, sheet: str) -> list[Any]:
        """Return each range's first column, first row, last column and last row, from 1."""
        ranges = []

        def start(tag: str, attributes: dict[str, str]) -> None:
            if tag.endswith("mergeCell"):
                ranges.append(range_boundaries(attributes["ref"]))

        # They come after the rows, and building no elements makes this pass cheap.
        parser = expat.ParserCreate()
        parser.StartElementHandler = start
        with self._archive.open(self.sheets[sheet]) as source:
            parser.ParseFile(source)
        return ranges


def _text_of(item: Any) -> str:
    text: Any = Text.from_tree(item)
    return _unescaped(text.content)
