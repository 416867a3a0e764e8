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

_UNPACKED_BYTES = 200_000_000
# Chinese Excel's built-in formats, which a file names by number alone.
_BUILT_IN = dict.fromkeys([27, 36, 50, 52, 57], "yyyy年m月") | {
    30: "yyyy-mm-dd",
    31: "yyyy年m月d日",
}
_BUILT_IN |= dict.fromkeys([28, 29, 51, 53, 54, 58], "m月d日") | dict.fromkeys(
    [32, 33, 34, 35, 55, 56], "h:mm"
)


def sheets(url: str) -> Iterator[Iterator[Row]]:
    import openpyxl

    content = io.BytesIO(storage.read(url))
    try:
        if sum(part.file_size for part in zipfile.ZipFile(content).infolist()) > _UNPACKED_BYTES:
            raise UserError(
                f"{url} unpacks to more than {_UNPACKED_BYTES:,} bytes. Save it as CSV."
            )
        book, formulas = (openpyxl.load_workbook(content, data_only=v) for v in (True, False))
    except UserError:
        raise
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError, ValueError):
        raise UserError(f"{url} is no xlsx workbook, or is damaged. Save it anew.") from None

    def rows(sheet: Any) -> Iterator[Row]:
        # The stored cells, not the rectangle around them, which one stray cell makes vast.
        shown: dict[int, dict[int, str]] = {}
        for (row, column), cell in sheet._cells.items():
            unsaved = cell.value is None and cell.data_type == "n"
            if unsaved and formulas[sheet.title].cell(row, column).data_type == "f":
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
    """An answer typed as 15% is stored as 0.15, and would not be found in its passage."""
    from openpyxl.utils.datetime import from_excel

    value, form = cell.value, cell.number_format.partition(";")[0]
    if cell.data_type == "n" and cell.has_style and cell._style.numFmtId in _BUILT_IN:
        value, form = from_excel(value, epoch), _BUILT_IN[cell._style.numFmtId]
    if isinstance(value, datetime.time):
        return f"{value.hour}:{value:%M}" + f":{value:%S}" * bool(value.second)
    if isinstance(value, datetime.datetime):
        parts = {"年": value.year, "月": value.month, "日": value.day}
        chinese = "".join(f"{number}{unit}" for unit, number in parts.items() if unit in form)
        return chinese or value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    percent = "%" in form
    value *= 100 if percent else 1
    if (
        not (digits := re.search(r"(0+)(?:\.(0+))?", re.sub(r'\[.*?\]|".*?"', "", form)))
        or "E" in form
    ):
        return f"{value:.15g}"
    decimals, grouping = len(digits[2] or ""), "," * ("," in form)
    width = len(digits[1]) + decimals + bool(decimals)
    return f"{value:0{width}{grouping}.{decimals}f}" + "%" * percent
