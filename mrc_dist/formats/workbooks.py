"""An xlsx file's visible sheets, as rows of the text that a spreadsheet shows."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

from mrc_dist import storage
from mrc_dist.errors import UserError

Row = tuple[str, list[str]]  # its place, and its cells

_MAX_BYTES = 200_000_000  # unpacked
# Chinese Excel's built-in formats, which a file names by number alone.
_BUILT_IN = {30: "yyyy-mm-dd", 31: "yyyy年m月d日"}
_BUILT_IN |= dict.fromkeys([27, 36, 50, 52, 57], "yyyy年m月")
_BUILT_IN |= dict.fromkeys([28, 29, 51, 53, 54, 58], "m月d日")
_BUILT_IN |= dict.fromkeys([32, 33, 34, 35, 55, 56], "h:mm")


def sheets(url: str) -> Iterator[Iterator[Row]]:
    import openpyxl

    content = io.BytesIO(storage.read(url))
    try:
        if sum(part.file_size for part in zipfile.ZipFile(content).infolist()) > _MAX_BYTES:
            raise UserError(f"{url} unpacks to more than {_MAX_BYTES:,} bytes. Save it as CSV.")
        book = openpyxl.load_workbook(content, data_only=True)
        formulas = openpyxl.load_workbook(content, data_only=False)
    except UserError:
        raise
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError, ValueError):
        raise UserError(f"{url} is no xlsx workbook, or is damaged. Save it anew.") from None

    def rows(sheet: Any) -> Iterator[Row]:
        # Visit only the stored cells: one stray cell can make the rectangle around them huge.
        shown: dict[int, dict[int, str]] = {}  # by row and column
        for (row, column), cell in sheet._cells.items():
            is_empty = cell.value is None and cell.data_type == "n"
            if is_empty and formulas[sheet.title].cell(row, column).data_type == "f":
                raise UserError(
                    f"{url}, sheet {sheet.title}, cell {cell.coordinate}: the formula has no "
                    "stored value. Open the file in a spreadsheet and save it."
                )
            if cell.value is not None:
                shown.setdefault(row, {})[column] = _shown(cell, book.epoch)
        for merged in sheet.merged_cells.ranges:  # one passage beside several questions
            text = shown.get(merged.min_row, {}).get(merged.min_col, "")
            for row in shown.keys() & range(merged.min_row, merged.max_row + 1):
                shown[row][merged.min_col] = text
        for row, cells in sorted(shown.items()):
            texts = [cells.get(column, "") for column in range(1, max(cells) + 2)]
            yield f"sheet {sheet.title}, row {row}", texts

    return (rows(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible")


def _shown(cell: Any, epoch: datetime.datetime) -> str:
    """A cell as displayed. An answer typed as 15% is stored as 0.15, which its passage lacks."""
    from openpyxl.utils.datetime import from_excel

    value, form = cell.value, cell.number_format.partition(";")[0]
    if cell.data_type == "n" and cell.has_style and cell._style.numFmtId in _BUILT_IN:
        value, form = from_excel(value, epoch), _BUILT_IN[cell._style.numFmtId]
    if isinstance(value, datetime.time):
        return f"{value.hour}:{value:%M:%S}" if value.second else f"{value.hour}:{value:%M}"
    if isinstance(value, datetime.datetime):
        parts = {"年": value.year, "月": value.month, "日": value.day}
        chinese = "".join(f"{number}{unit}" for unit, number in parts.items() if unit in form)
        return chinese or value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    percent = "%" if "%" in form else ""
    if percent:
        value *= 100
    # The format's zeros, such as 0.00, outside its colours and quoted text.
    zeros = re.search(r"0+(?:\.(0+))?", re.sub(r'\[.*?\]|".*?"', "", form))
    if not zeros or "E" in form:
        return f"{value:.15g}"
    width, decimals = len(zeros[0]), len(zeros[1] or "")
    grouping = "," if "," in form else ""
    return f"{value:0{width}{grouping}.{decimals}f}{percent}"
