"""Reads Excel and CSV files. Each row is a passage, and knows its sheet and its number."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise

from mrc_dist.documents.document import MOST_TEXT, Document, Piece, Unreadable, assembled
from mrc_dist.documents.ooxml import require_package
from mrc_dist.documents.tables import EMPTY, Cell, Row, begins_anew, pieces_of_table
from mrc_dist.documents.text import decoded
from mrc_dist.errors import UserError
from mrc_dist.formats.workbooks import Sheet, visible_sheets


def read_workbook(content: bytes, codec: str) -> Document:
    require_package(content)
    try:
        sheets = visible_sheets("it", io.BytesIO(content))
        return assembled(piece for sheet in sheets for piece in _pieces(sheet.name, _rows(sheet)))
    except UserError as error:
        raise Unreadable(str(error).replace("it, sheet", "in sheet").rstrip(".")) from None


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
    return assembled(_pieces(None, {n: [*map(_cell, row)] for n, row in enumerate(rows, 1)}))


def _cell(text: str) -> Cell:
    return Cell(" ".join(words)) if (words := text.split()) else EMPTY


def _rows(sheet: Sheet) -> dict[int, Row]:
    grid = {n: {c: _cell(text) for c, text in row.items()} for n, row in sheet.seen_cells()}
    columns = sorted({column for row in grid.values() for column in row})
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


def _tables(rows: dict[int, Row]) -> Iterable[list[int]]:
    """The numbers of each table's rows. Empty rows may part two tables, or lie within one."""
    filled = [number for number, row in rows.items() if any(cell.text for cell in row)]
    wide = [number for number in filled if len({one for one in rows[number] if one.text}) > 1]
    is_filled = set(filled).__contains__
    ends = {
        last
        for last, number in pairwise(wide)
        if not all(map(is_filled, range(last, number))) and begins_anew(rows[last], rows[number])
    }
    tables: list[list[int]] = [[]]
    for number in filled:
        tables[-1].append(number)
        tables += [[]] * (number in ends)
    return tables
