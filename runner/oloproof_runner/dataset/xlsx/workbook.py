"""A workbook's sheets as rows of text cells.

openpyxl finds the parts, and the cells are streamed from them here. Its `load_workbook` would skip
a sheet whose part is missing, read a formula that was never calculated as an empty cell, and pad
each row out to its last column. In streaming mode it also has no merged cells.
"""

import re
import warnings
from collections.abc import Generator, Iterator
from itertools import islice
from typing import IO, Any
from xml.etree.ElementTree import Element, iterparse
from xml.parsers import expat
from zipfile import ZipFile, ZipInfo

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.cell import column_index_from_string, range_boundaries
from openpyxl.utils.datetime import from_ISO8601, to_excel
from openpyxl.xml.constants import ARC_STYLE, SHARED_STRINGS, SHEET_MAIN_NS

from oloproof_runner.dataset.archives import member_chunks
from oloproof_runner.dataset.columns import ERROR_CELL
from oloproof_runner.dataset.format import BadValue
from oloproof_runner.dataset.xlsx.cell_text import cell_text
from oloproof_runner.settings import MIB

# The filled cells of a row, by column from 0.
Cells = dict[int, str]
_NS = f"{{{SHEET_MAIN_NS}}}"
_MAX_ROW, _MAX_COLUMN = 1_048_576, 16_384
# These bound what is held as a tree, which takes many times the bytes of its XML.
_MAX_INDEX_BYTES, _MAX_HELD_ELEMENTS = 8 * MIB, 500_000
_MAX_PROLOG_CHUNKS = 16
_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f]|005[Ff])_")
# Ids that openpyxl lacks are dates and times in East Asian and Thai editions of Excel.
_FORMATS = (
    dict.fromkeys([*range(27, 37), *range(50, 59), *range(71, 82)], "yyyy-mm-dd")
    | dict.fromkeys([32, 33, 75, 76], "h:mm")
    | BUILTIN_FORMATS
    | {44: '"$"#,##0.00'}
)
_NOT_CALCULATED = BadValue.of(
    "this cell's formula has no saved result",
    "Open the workbook in a spreadsheet, recalculate it and save it, or write the value.",
)


class Archive(ZipFile):
    def read(self, name: str | ZipInfo, pwd: bytes | None = None) -> bytes:
        """Return one of the small parts that list the others, which openpyxl parses whole."""
        member = self.getinfo(name) if isinstance(name, str) else name
        if member.file_size > _MAX_INDEX_BYTES:
            raise ValueError("a list of parts is larger than a spreadsheet writes")
        self.refuse_entities(member)
        return b"".join(member_chunks(self, member))

    def refuse_entities(self, member: ZipInfo) -> None:
        """No spreadsheet declares any, and they would expand past the part's size."""
        parser, seen = expat.ParserCreate(), []
        parser.StartDoctypeDeclHandler = lambda *_: seen.append("doctype")
        parser.StartElementHandler = lambda *_: seen.append("root")
        for chunk in islice(member_chunks(self, member), _MAX_PROLOG_CHUNKS):
            parser.Parse(chunk)
            if seen:
                break
        if seen[:1] != ["root"]:
            raise ValueError("a part does not start with its root element")


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text) if "_x" in text else text


def _string(item: Element) -> str:
    """Return a string's text, be it in runs of several fonts, without its phonetic guide."""
    runs = (item, *item.findall(f"{_NS}r"))
    return _unescaped("".join(run.findtext(f"{_NS}t", "") for run in runs))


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
        self._strings = [
            *map(_string, self._elements(strings.PartName[1:], "si") if strings else ())
        ]
        self._formats = self._number_formats() if ARC_STYLE in archive.namelist() else []

    def _elements(self, part: str, *names: str) -> Iterator[Element]:
        """Yield each element with one of the names, and keep none of the part in memory."""
        tags, parents, held, inside = {_NS + name for name in names}, [Element("")], 0, 0
        self._archive.refuse_entities(self._archive.getinfo(part))
        with self._archive.open(part) as source:
            for event, element in iterparse(source, ("start", "end")):
                if event == "start":
                    parents.append(element)
                    inside += element.tag in tags
                    held += 1
                    if held > _MAX_HELD_ELEMENTS:
                        raise ValueError("an element is larger than a spreadsheet writes")
                    continue
                parents.pop()
                if element.tag in tags:
                    inside -= 1
                    yield element
                if not inside:
                    del parents[-1][:]
                    held = len(parents)

    def _number_formats(self) -> list[str]:
        """Return the number format of each cell style."""
        codes, used = dict(_FORMATS), []
        for group in self._elements(ARC_STYLE, "numFmts", "cellXfs"):
            if group.tag.endswith("cellXfs"):
                used = [int(one.get("numFmtId", 0)) for one in group]
            else:
                codes |= {int(one.attrib["numFmtId"]): one.attrib["formatCode"] for one in group}
        return [codes.get(one, "General") for one in used]

    def rows(self, sheet: str) -> Generator[tuple[int, Cells], None, None]:
        """Yield the number and the cells of each row that has any, hidden or not."""
        number = 0
        for row in self._elements(self.sheets[sheet], "row"):
            number, column, cells = int(row.get("r", number + 1)), 0, {}
            for cell in row.findall(f"{_NS}c"):
                letters = cell.get("r", "").rstrip("0123456789")
                column = column_index_from_string(letters) if letters else column + 1
                if number > _MAX_ROW or column > _MAX_COLUMN:
                    raise ValueError("a cell is outside the largest sheet")
                if text := self._text(cell):
                    cells[column - 1] = text
            if cells:
                yield number, cells

    def _text(self, cell: Element) -> str:
        kind, value = cell.get("t", "n"), cell.findtext(f"{_NS}v")
        if kind == "inlineStr" and (inline := cell.find(f"{_NS}is")) is not None:
            return _string(inline)
        if cell.find(f"{_NS}f") is not None:
            is_saved = value or (kind == "str" and value is not None)
            if not is_saved or (self._awaits_calculation and (kind, value) == ("n", "0")):
                return _NOT_CALCULATED
        if not value:
            return ""
        match kind:
            case "s":
                return self._strings[int(value)]
            case "e":
                return ERROR_CELL
            case "b":
                return "TRUE" if value in ("1", "true") else "FALSE"
            case "d":
                number = to_excel(from_ISO8601(value), self._epoch)  # type: ignore[no-untyped-call]
            case "n":
                number = int(value) if value.lstrip("-").isdigit() else float(value)
            case _:
                return _unescaped(value)
        code = self._formats[int(cell.get("s") or 0)] if self._formats else "General"
        return cell_text(number, code, self._epoch)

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
