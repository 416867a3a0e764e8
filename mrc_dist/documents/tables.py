"""Finds a table's header, and gives each cell the name of its column."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from mrc_dist.documents.document import CELL, PARAGRAPH, Kind, Piece

_NUMBER = re.compile(r"[-−+(（~<>≈$€£¥￥ ]{0,3}\d")
FIGURE = re.compile(r"(?!(?:19|20)\d\d$)(?=\W*\d)[\d\W]+")  # a number without a unit, but no year
_PERIOD = re.compile(r"(?:19|20)\d\d(?![\d.,/-])|\d\d? ?(?:月|季度)$")
_LONGEST_NAME = 100
_FIELD = re.compile(  # the commonest names of columns, and of the fields of a form
    r"(?:\w+ )?(?:name|address|phone|e-?mail|date|department|item|term|question|answer|meaning"
    r"|description|value|definition|price|cost|fee|amount|model)s?(?: \(.*\))?|\w{0,3}(?:姓名|名称"
    r"|性别|电话|地址|住址|日期|部门|邮箱|项目|问题|答案|内容|说明|价格|金额|费用|标准|型号)(?:（.*）)?",
    re.IGNORECASE,
)


@dataclass(eq=False, slots=True)
class Cell:
    """A merged cell is one object, at each of its places."""

    text: str
    bold: bool = False  # or otherwise marked as a heading
    start: int = 0  # in a text file


Row = Sequence[Cell]
EMPTY = Cell("")


def gridded(rows: Sequence[Iterable[tuple[Cell, int, int]]]) -> list[Row]:
    """From cells with the numbers of rows and columns that they span."""
    grid: list[dict[int, Cell]] = [{} for _ in rows]
    for top, row in enumerate(rows):
        left = 0
        for cell, height, width in row:
            while left in grid[top]:
                left += 1
            for covered in grid[top : top + height]:
                covered |= dict.fromkeys(range(left, left + width), cell)
    return [[row.get(n, EMPTY) for n in range(max(row, default=-1) + 1)] for row in grid]


def is_number(text: str) -> bool:
    return bool(_NUMBER.match(text))


def _filled(row: Row) -> list[Cell]:
    return [cell for cell in dict.fromkeys(row) if cell.text]


def is_bold(row: Row) -> bool:
    return all(cell.bold for cell in _filled(row))


def _has_data(row: Row) -> bool:
    """Years and months may name columns, unless one is the only value."""
    numbers = [cell.text for cell in _filled(row) if is_number(cell.text)]
    are_names = (len(row) > 2 or len(numbers) > 1) and all(map(_PERIOD.match, numbers))
    return bool(numbers) and not are_names


def is_bold_header(row: Row) -> bool:
    cells = _filled(row)
    return len(cells) > 1 and is_bold(row) and not any(FIGURE.fullmatch(one.text) for one in cells)


def begins_anew(above: Sequence[Row], row: Row) -> bool:
    """Whether a row after a gap, or on the next page, belongs to another table than those above."""
    if not is_bold(above[-1]) and any(map(is_bold_header, [*above[:9], row])):
        return is_bold_header(row)
    numbers = max(sum(is_number(cell.text) for cell in _filled(one)) for one in above[-3:])
    is_like = [bool(cell.text) for cell in row] == [bool(cell.text) for cell in above[-1]]
    is_first = [cell.text for cell in row] == [cell.text for cell in above[0]]
    are_names = is_first or any(map(_is_field, row)) or (numbers + (not is_like) > 1)
    return are_names and not _has_data(row)


def header_of(grid: Sequence[Row], is_sheet: bool = False) -> range:
    """The rows that name the columns, below any titles. None, if that is in doubt."""
    counts = [sum(bool(cell.text) for cell in row[1:]) * (len(set(row)) > 1) for row in grid[:50]]
    top = next((n for n, count in enumerate(counts[:-1]) if count > max(counts) / 2), None)
    if top is None:
        return range(0)
    first, body = _filled(grid[top]), grid[top + 1 : 50]
    if any(cell.bold for cell in first) and not all(map(is_bold, body)):
        is_header = is_bold(first[1:])
    else:
        are_names = all(
            len(one.text) < _LONGEST_NAME and one.text[-1] not in ":：。" for one in first
        )
        # Values without their unit need a name. "Landlord, Acme" above "Rent, 90 euros" is none.
        values = [cell.text for row in body for cell in _filled(row)[1:]]
        needs_name = all(map(FIGURE.fullmatch, values)) or _is_field(first[-1])
        is_likely = (is_sheet and first[0].text[-1] not in "?？") or len(first) > 2 or needs_name
        is_header = are_names and is_likely and not (_has_data(first) or _is_form(first, body))
    stop = top + 1
    while stop < min(top + 4, len(grid) - 1) and _names_further(grid[stop - 1], grid[stop]):
        stop += 1
    return range(top, stop) if is_header else range(0)


def _is_field(cell: Cell) -> bool:
    return bool(_FIELD.fullmatch(cell.text[:_LONGEST_NAME]))


def _is_form(first: Row, body: Sequence[Row]) -> bool:
    """Its names stand beside their values: name, Ada, date, 1 May."""
    if len(first) % 2 or any(map(_is_field, first[1::2])):
        return False
    labels = [_filled(row)[:-1:2] for row in body]
    if any(is_number(cell.text) for row in labels for cell in row):
        return False
    are_alike = all(len(row) == 2 and row[0].text == row[1].text for row in labels)
    fields = sum(map(_is_field, [*first, *(cell for row in labels for cell in row)]))
    return are_alike or fields > 1


def _names_further(above: Row, row: Row) -> bool:
    """As "Q1" and "Q2" do below "Sales"."""
    is_split = len(set(_filled(above)) - set(row)) < len(set(_filled(row)) - set(above))
    is_split |= not _has_data(row) and any(
        b.text and not a.text for a, b in zip(above[1:], row[1:], strict=False)
    )
    return is_split and (is_bold(row) or (row[0] in above or not row[0].text))


def named(grid: Sequence[Row], header: range) -> Iterator[list[tuple[Cell, Cell]]]:
    """Each row's cells, and before each its name, which is empty in a header or a title."""
    columns = range(max((len(grid[n]) for n in header), default=0))
    above = [_filled([grid[n][c] for n in header if c < len(grid[n])]) for c in columns]
    for c in columns[1:]:  # in a CSV file, a name above two columns stands only over the first
        if len(above[c - 1]) == len(above[c]) + 1 > 1 and not _filled(
            grid[header.start][c : c + 1]
        ):
            above[c].insert(0, above[c - 1][0])
    names = [_joined(cells, " ") for cells in above]
    repeated = [[cell.text for cell in grid[n]] for n in header]
    for number, row in enumerate(grid):
        is_title = len(set(row)) == 1 or [cell.text for cell in row] in repeated
        known = names if header and number >= header.stop and not is_title else []
        places = groupby(range(len(row)), key=row.__getitem__)
        spans = ((cell, [*numbers]) for cell, numbers in places)
        yield [(_joined(known[at[0] : at[-1] + 1], " / "), cell) for cell, at in spans]


def _joined(cells: Sequence[Cell], gap: str) -> Cell:
    text = gap.join(dict.fromkeys(cell.text for cell in cells if cell.text))
    return Cell(text[:_LONGEST_NAME].rstrip(":： "), start=cells[0].start) if text else EMPTY


def pieces_of_table(grid: Sequence[Row], is_sheet: bool = False) -> Iterator[tuple[int, Piece]]:
    """Each row that holds anything, after its number. Without names, a dash keeps a column."""
    header, gap = header_of(grid, is_sheet), PARAGRAPH
    kind: Kind = "table" if header else "rows"
    for number, row in enumerate(named(grid, header)):
        while row and not row[-1][1].text:
            row.pop()
        is_named = any(name.text for name, _ in row)
        cells = (
            f"{name.text}: {cell.text}" if name.text else cell.text or "-"
            for name, cell in row
            if cell.text or not is_named
        )
        if row:
            yield number, Piece(gap, CELL.join(cells), kind=kind)
            gap = "\n"
