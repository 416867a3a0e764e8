"""Reads Excel and CSV files. Each row is a passage, and knows its sheet and its number."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest

from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

from mrc_dist.documents.document import MOST_TEXT, Document, Piece, Unreadable, assembled
from mrc_dist.documents.office.package import require_package
from mrc_dist.documents.signs import lowered, raised
from mrc_dist.documents.tables import (
    EMPTY,
    Cell,
    Row,
    begins_anew,
    is_bold,
    is_bold_header,
    pieces_of_table,
)
from mrc_dist.documents.text import decoded
from mrc_dist.errors import UserError
from mrc_dist.formats import feedback
from mrc_dist.formats.workbooks import Sheet, filled_columns, visible_sheets


def read_workbook(content: bytes, codec: str) -> Document:
    require_package(content)
    try:
        sheets = visible_sheets("it", io.BytesIO(content), _as_shown)
        return assembled(piece for sheet in sheets for piece in _pieces(sheet.name, _rows(sheet)))
    except UserError as error:
        raise Unreadable(str(error).replace("it, sheet", "in sheet").rstrip(".")) from None


def _as_shown(rich: CellRichText) -> str:
    runs = [run if isinstance(run, TextBlock) else TextBlock(InlineFont(), run) for run in rich]
    runs, text = [run for run in runs if not run.font.strike], ""
    for run, following in zip_longest(runs, runs[1:]):
        mark = {"superscript": raised, "subscript": lowered}.get(run.font.vertAlign)
        text += mark(text, run.text, following.text if following else "") if mark else run.text
    return text


def read_delimited(content: bytes, codec: str) -> Document:
    text = decoded(content, codec)
    csv.field_size_limit(MOST_TEXT)

    def parsed(
        separator: str, quote: str | None = '"', strict: bool = False
    ) -> Iterator[list[str]]:
        file = io.StringIO(text, newline="")
        return csv.reader(
            file, delimiter=separator, quotechar=quote, strict=strict, skipinitialspace=True
        )

    def even_rows(separator: str) -> int:
        widths = Counter(len(row) for row in islice(parsed(separator), 200) if row[1:])
        return max(widths.values(), default=0)

    separator = max("\t;,|", key=even_rows)
    try:
        rows = list(parsed(separator, strict=True))
    except csv.Error:
        if separator != "\t":  # with tabs, quotes are often plain text
            raise Unreadable("a quote is left open, or stray") from None
        rows = list(parsed(separator, quote=None))
    if rows[:1] == [feedback.COLUMNS]:
        raise Unreadable("it holds feedback")
    return assembled(_pieces(None, {n: [*map(_cell, row)] for n, row in enumerate(rows, 1)}))


def _cell(text: str, bold: bool = False) -> Cell:
    return Cell(" ".join(words), bold) if (words := text.split()) else EMPTY


def _rows(sheet: Sheet) -> dict[int, Row]:
    grid = {
        n: {
            c: _cell(text, (n, c) in sheet.bold)
            for c, text in row.items()
            if (n, c) not in sheet.unseen
        }
        for n, row in sheet.cells.items()
    }
    columns = filled_columns(grid)
    for area in sheet.merged:
        cell = grid.get(area.min_row, {}).get(area.min_col, EMPTY)
        covered = [column for column in columns if area.min_col <= column <= area.max_col]
        for number in range(area.min_row, min(area.max_row, area.min_row + len(grid)) + 1):
            grid.get(number, {}).update(dict.fromkeys(covered, cell))
    return {n: [row.get(column, EMPTY) for column in columns] for n, row in sorted(grid.items())}


def _pieces(sheet: str | None, rows: dict[int, Row]) -> Iterator[Piece]:
    for numbers in _tables(rows):
        for n, piece in pieces_of_table([rows[number] for number in numbers], is_sheet=True):
            yield piece._replace(row=(sheet, numbers[n]))


def _tables(rows: dict[int, Row]) -> list[list[int]]:
    """The numbers of each table's rows. Empty rows may part two tables, or lie within one."""
    tables: list[list[int]] = [[]]
    wide, last = list[Row](), 0  # the table's rows of several cells, and the number of the last
    for number, row in rows.items():
        if len({cell for cell in row if cell.text}) > 1:
            is_new = wide and is_bold_header(row) and not is_bold(wide[-1])
            if is_new or (wide and number > last + 1 and begins_anew(wide, row)):
                titles = [one for one in tables[-1] if one > last]
                del tables[-1][len(tables[-1]) - len(titles) :]
                tables.append(titles)
                wide = []
            wide.append(row)
            last = number
        if any(cell.text for cell in row):
            tables[-1].append(number)
    return tables
