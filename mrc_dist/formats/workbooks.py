"""An xlsx file's visible sheets, as rows of the text that a spreadsheet shows.

`openpyxl.load_workbook` would make an object for each cell of a merged range, and its read-only
mode hides merged ranges. So this calls the parsers that it is made of.
"""

import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, NamedTuple
from xml.parsers import expat

from openpyxl.cell.rich_text import CellRichText
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.xml.constants import SHEET_MAIN_NS

from mrc_dist.errors import UserError
from mrc_dist.formats.cell_formats import number_formats, shown
from mrc_dist.formats.records import TableRow, opened

_MOST_BYTES = 200_000_000  # unpacked
_MOST_CHARACTERS = 60_000_000
_MOST_NODES = 8_000_000  # XML elements and attributes: a cell has about five
_MOST_HELD = 600_000  # those that are not dropped row by row, such as styles and merged ranges
_MOST_ROWS = 1_048_576  # as in Excel
_LONGEST_TAG = 2_000_000  # bytes
_MOST_CELLS = 20_000_000  # of a sheet: its filled rows times its filled columns

Plain = Callable[[CellRichText], str]
Cells = dict[int, dict[int, str]]  # by row and column


class Sheet(NamedTuple):
    name: str
    cells: Cells
    merged: list[Any]
    unseen: set[tuple[int, int]]  # the cells that are struck out, or in a hidden row or column
    bold: set[tuple[int, int]]


def sheets(url: str) -> Iterator[Iterator[TableRow]]:
    with opened(url) as file:
        yield from map(_rows, visible_sheets(url, file))


def visible_sheets(url: str, file: IO[bytes], plain: Plain | None = None) -> Iterator[Sheet]:
    """`plain` gives the text of a cell whose parts have different fonts."""
    with _damage_named(url):
        book = ExcelReader(
            file, read_only=True, data_only=True, keep_links=False, rich_text=bool(plain)
        )
        book.archive = _Archive(url, file)
        book.read_manifest()
        book.read_strings()
        book.read_workbook()
        apply_stylesheet(book.archive, book.wb)
        parts = [
            (sheet.name, part.target)
            for sheet, part in book.parser.find_sheets()
            if sheet.state == "visible" and "chartsheet" not in part.Type
        ]
    for name, part in parts:
        with _damage_named(url), book.archive.measured(part, streamed="row") as source:
            parser = _Parser(source, book.shared_strings, data_only=True, rich_text=bool(plain))
            sheet = _sheet(name, where := f"{url}, sheet {name}", parser, book.wb, plain or str)
        if len(sheet.cells) * len(filled_columns(sheet.cells)) > _MOST_CELLS:
            raise UserError(f"{where}: over {_MOST_CELLS:,} cells. Save it as CSV.")
        yield sheet


def filled_columns(cells: Mapping[int, Mapping[int, object]]) -> list[int]:
    return sorted({column for row in cells.values() for column in row})


@contextmanager
def _damage_named(url: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about what saving the file would lose
            yield
    except UserError:
        raise
    except Exception as error:  # openpyxl raises whatever a malformed part leads it to
        raise UserError(f"{url} is no xlsx workbook, or is damaged. Save it anew.") from error


class _Archive(zipfile.ZipFile):
    """Measures each part before openpyxl parses it, since a few bytes can unpack to gigabytes."""

    def __init__(self, url: str, file: IO[bytes]) -> None:
        super().__init__(file)
        self._url = url
        self._bytes = self._characters = self._nodes = self._held = 0

    def read(self, name: Any, pwd: bytes | None = None) -> bytes:
        with self.measured(name, streamed="") as part:
            return part.read()

    def open(self, name: Any, *_: Any, **__: Any) -> IO[bytes]:
        return self.measured(name, streamed="si")  # openpyxl streams the shared strings alone

    def measured(self, name: str, streamed: str) -> IO[bytes]:
        """`streamed` names the elements that the part's parser drops one by one."""
        self._bytes += self.getinfo(name).file_size
        self._check(self._bytes, _MOST_BYTES, "bytes")
        with super().open(name) as part:
            self._measure(part, f"{SHEET_MAIN_NS} {streamed}")
        return super().open(name)

    def _measure(self, part: IO[bytes], streamed: str) -> None:
        held_outside, rows = self._held, 0

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal held_outside, rows
            if tag == streamed:
                held_outside, rows = self._held, rows + 1
            self._nodes += 1 + len(attributes)
            self._held += 1 + len(attributes)

        def end(tag: str) -> None:
            if tag == streamed:
                self._held = held_outside

        def text(characters: str) -> None:
            self._characters += len(characters)

        def entity(*_: object) -> None:
            raise ValueError("a workbook declares no entities")

        parser = expat.ParserCreate(namespace_separator=" ")
        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler, parser.EntityDeclHandler = text, entity
        parser.buffer_text = True
        while block := part.read(1 << 18):
            parser.Parse(block)
            self._check(part.tell() - parser.CurrentByteIndex, _LONGEST_TAG, "bytes in one tag")
            self._check(rows, _MOST_ROWS, "rows in a sheet, or different texts")
            self._check(self._characters, _MOST_CHARACTERS, "characters")
            self._check(self._nodes, _MOST_NODES, "XML elements and attributes")
            self._check(self._held, _MOST_HELD, "XML elements and attributes besides its rows")

    def _check(self, count: int, limit: int, things: str) -> None:
        if count > limit:
            raise UserError(f"{self._url} unpacks to more than {limit:,} {things}. Save it as CSV.")


class _Parser(WorkSheetParser):
    def parse_cell(self, element: Any) -> dict[str, Any]:
        return super().parse_cell(element) | {"formula": element.find(FORMULA_TAG) is not None}


def _sheet(name: str, where: str, parser: _Parser, book: Any, plain: Plain) -> Sheet:
    """Rows that a filter hides are only out of view for the moment, and so not unseen."""
    formats, from_1904 = number_formats(book), book.epoch.year == 1904
    fonts = {n: book._fonts[style.fontId] for n, style in enumerate(book._cell_styles)}
    cells: Cells = {}
    unseen, bold, hidden_rows = set[tuple[int, int]](), set[tuple[int, int]](), list[int]()
    for number, row in parser.parse():
        if _is_hidden(parser.row_dimensions.pop(str(number), {})):
            hidden_rows.append(number)
        for cell in row:
            if (value := cell["value"]) is not None:
                value = plain(value) if isinstance(value, CellRichText) else value
                text = shown(value, formats.get(cell["style_id"], "General"), from_1904)
                cells.setdefault(cell["row"], {})[cell["column"]] = text
                if (font := fonts.get(cell["style_id"])) and (font.strike or font.b):
                    (unseen if font.strike else bold).add((cell["row"], cell["column"]))
            elif cell["formula"] and cell["data_type"] == "n":
                raise UserError(
                    f"{where}, cell {get_column_letter(cell['column'])}{cell['row']}: the formula "
                    "has no stored value. Open the file in a spreadsheet and save it."
                )
    if not getattr(parser, "auto_filter", None):
        unseen |= {(number, column) for number in hidden_rows for column in cells.get(number, ())}
    spans = (one for one in parser.column_dimensions.values() if _is_hidden(one))
    hidden = {n for one in spans for n in range(int(one["min"]), min(int(one["max"]), 16_384) + 1)}
    unseen |= {(n, column) for n, row in cells.items() for column in hidden & row.keys()}
    merged = parser.merged_cells.mergeCell if parser.merged_cells else []
    return Sheet(name, cells, merged, unseen, bold)


def _is_hidden(attributes: dict[str, str]) -> bool:
    return attributes.get("hidden") in ("1", "true")


def _rows(sheet: Sheet) -> Iterator[TableRow]:
    """Only filled rows and columns: one stray cell can make the rectangle around them huge.

    A range merged down several rows serves each, as one passage beside several questions.
    """
    name, cells, columns = sheet.name, sheet.cells, filled_columns(sheet.cells)
    ahead = sorted(sheet.merged, key=lambda area: area.min_row, reverse=True)
    covers = [(0, 0, "")] * len(columns)  # the rows that each column is merged over, and its text
    for number, row in sorted(cells.items()):
        while ahead and ahead[-1].min_row <= number:
            area = ahead.pop()
            first, end = bisect_left(columns, area.min_col), bisect_right(columns, area.max_col)
            covers[first:end] = [(area.min_row, area.max_row, "")] * (end - first)
            if text := cells.get(area.min_row, {}).get(area.min_col):
                covers[first] = (area.min_row, area.max_row, text)
        texts, has_own = [], False  # LibreOffice keeps the cells that a range hides
        for column, (top, bottom, text) in zip(columns, covers, strict=True):
            texts.append(text if number <= bottom else row.get(column, ""))
            has_own = has_own or (column in row and not top < number <= bottom)
        if has_own:
            yield f"sheet {name}, row {number}", texts
