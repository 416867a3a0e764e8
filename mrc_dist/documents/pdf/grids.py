"""Finds a PDF's tables: by their rules, or else by the columns of their lines."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any

from mrc_dist.documents.document import CELL
from mrc_dist.documents.pdf.drawings import Box, Rule
from mrc_dist.documents.pdf.glyphs import Glyph
from mrc_dist.documents.pdf.lines import PrintedLine, lines_of
from mrc_dist.documents.tables import EMPTY, Cell, Row, begins_anew, is_number
from mrc_dist.documents.wrapping import between

_AMOUNT = re.compile(r"[-(]?\d{1,3}(?:,\d{3})+(?:\.\d\d?)?\)?")
_MOST_RULES = 4000  # more are a chart

Edge = dict[str, Any]  # as pdfplumber has it


def ruled_lines(
    glyphs: list[Glyph], rules: list[Rule], page: int, bounds: Box
) -> Iterator[PrintedLine]:
    """The page's lines, with one in the place of each ruled table, and none that is struck out."""
    turn = glyphs[len(glyphs) // 2].style.turn if glyphs else 1
    edges = [_edge(a * turn, b * turn) for a, b in rules] if len(rules) < _MOST_RULES else []
    middles = [(glyph.middle * turn).conjugate() for glyph in glyphs] if edges else []
    places: list[PrintedLine | None] = [None] * len(glyphs)  # the table of each
    for cells in _cells(edges):
        xs, ys = (sorted({cell[n] for cell in cells for n in ends}) for ends in ((0, 2), (1, 3)))
        grid = [[(x, y, right, bottom) for x, right in pairwise(xs)] for y, bottom in pairwise(ys)]
        for cell in cells:
            for row in grid[ys.index(cell[1]) : ys.index(cell[3])]:
                row[xs.index(cell[0]) : xs.index(cell[2])] = [cell] * (
                    xs.index(cell[2]) - xs.index(cell[0])
                )
        inside = [
            n
            for n, at in enumerate(middles)
            if xs[0] <= at.real < xs[-1] and ys[0] <= at.imag < ys[-1] and not places[n]
        ]
        held = {cell: list[Glyph]() for row in grid for cell in row}
        for n in inside:
            held[
                grid[bisect_right(ys, middles[n].imag) - 1][bisect_right(xs, middles[n].real) - 1]
            ].append(glyphs[n])
        lines = {cell: [*lines_of(own, page, bounds)] for cell, own in held.items()}
        if _is_table([[lines[cell] for cell in dict.fromkeys(row)] for row in grid]):
            filled = {cell: _cell(own, cell[2] - cell[0]) for cell, own in lines.items()}
            first = next(own[0] for own in lines.values() if own)
            table = _standing_for(first, [(page, [filled[cell] for cell in row]) for row in grid])
            for n in inside:
                places[n] = table
    struck, given = _struck(glyphs, middles, edges), list[PrintedLine]()
    for place, numbers in groupby(range(len(glyphs)), places.__getitem__):
        if not place:
            yield from lines_of((glyphs[n] for n in numbers if n not in struck), page, bounds)
        elif place not in given:
            given.append(place)
            yield place


def _edge(a: complex, b: complex) -> Edge:
    (left, right), (top, bottom) = sorted([a.real, b.real]), sorted([-a.imag, -b.imag])
    is_level = right - left > bottom - top
    right, bottom = (right, top) if is_level else (left, bottom)
    sides = {"x0": left, "x1": right, "top": top, "doctop": top, "bottom": bottom}
    return sides | {"width": right - left, "height": bottom - top, "object_type": "line"}


def _cells(edges: list[Edge]) -> list[list[Box]]:
    """Of each table. One that is open at its sides is closed where its rules end."""
    if not 2 <= sum(bool(edge["height"]) for edge in edges) <= len(edges) - 2:
        return []
    from pdfplumber.table import TableFinder

    def finder(lines: list[Edge]) -> TableFinder:
        settings: dict[str, Any] = {
            "vertical_strategy": "explicit",
            "horizontal_strategy": "explicit",
        }
        settings |= {"explicit_vertical_lines": lines, "explicit_horizontal_lines": lines}
        return TableFinder(None, settings)  # type: ignore[arg-type]

    found = finder(edges)
    sides = [
        _edge(complex(x, -top), complex(x, -bottom))
        for left, top, right, bottom in (table.bbox for table in found.tables)
        for edge in found.edges
        if edge["top"] == edge["bottom"] == top and edge["x0"] < right and edge["x1"] > left
        for x in (edge["x0"], edge["x1"])
        if not left - 9 < x < right + 9
    ]
    return [table.cells for table in (finder(edges + sides) if sides else found).tables]


def _is_table(rows: list[list[list[PrintedLine]]]) -> bool:
    """Not a frame or a chart, nor a table whose rows have no rules between them."""
    filled = [[cell for cell in row if cell] for row in rows]
    is_dense = 4 * sum(map(len, filled)) > sum(map(len, rows))

    def holds_rows(row: list[list[PrintedLine]]) -> bool:
        are_numbers = any(
            len(cell) > 1 and all(is_number(one.text) and len(one.text) < 20 for one in cell)
            for cell in row[1:]
        )
        return len(row) > 1 and len(row[0]) > 1 and (are_numbers or len(row[0]) == len(row[1]) > 2)

    is_lumped = len(rows) <= 3 and any(map(holds_rows, filled))
    return is_dense and sum(len(row) > 1 for row in filled) > 0 and not is_lumped


def _cell(lines: Sequence[PrintedLine], width: float) -> Cell:
    text = lines[0].text if lines else ""
    for line, following in pairwise(lines):
        is_wrapped = line.right - line.left + following.first_word > width - 1.5 * line.size
        text = _continued(text, following.text, is_wrapped)
    return Cell(text.replace(CELL, " "), all(line.bold for line in lines))


def _continued(text: str, following: str, is_wrapped: bool) -> str:
    """A narrow column may break an amount, which then shows by its commas."""
    if is_wrapped and "," in text[1:] and _AMOUNT.fullmatch(text + following):
        return text + following
    return text + (between(text, following, " ", is_full=False) if is_wrapped else " ") + following


def _struck(glyphs: list[Glyph], middles: list[complex], edges: list[Edge]) -> set[int]:
    """The numbers of the glyphs that a rule runs through, if it is no longer than they are."""
    struck, by_height = set[int](), dict[int, list[int]]()
    for n, middle in enumerate(middles):
        by_height.setdefault(round(middle.imag), []).append(n)
    for edge in (edge for edge in edges if edge["width"]):
        near = (n for up in (-1, 0, 1) for n in by_height.get(round(edge["top"]) + up, ()))
        through = [n for n in near if edge["x0"] < middles[n].real < edge["x1"]]
        if 0.7 < sum(glyphs[n].right - glyphs[n].left for n in through) / edge["width"] < 1.2:
            struck.update(through)
    return struck


def _standing_for(line: PrintedLine, table: Sequence[tuple[int, Row]]) -> PrintedLine:
    return line._replace(text=CELL, table=table)


def with_tables(lines: list[PrintedLine]) -> list[PrintedLine]:
    """Lines that stand in columns become a table, and a table runs on to the next page."""
    runs: list[list[PrintedLine]] = []
    for line, following in zip(lines, [*lines[1:], None], strict=True):
        if runs and _belongs(runs[-1], line, following):
            runs[-1].append(line)
        else:
            runs.append([line])
    joined: list[PrintedLine] = []
    for line in (_in_columns(run) if run[1:] else run[0] for run in runs):
        if joined and joined[-1].table and line.table:
            (page, last), (next_page, row) = joined[-1].table[-1], line.table[0]
            if next_page == page + 1 and len(last) == len(row) and not begins_anew(last, row):
                line = _standing_for(joined[-1], [*joined.pop().table, *line.table])
        joined.append(line)
    return joined


def _is_row(line: PrintedLine | None) -> bool:
    return bool(line and not line.table and 1 < len(line.cells) == line.text.count(CELL) + 1)


def _belongs(run: list[PrintedLine], line: PrintedLine, following: PrintedLine | None) -> bool:
    """A line of one cell does if it leaves the first column, or keeps to it between two rows."""
    last = next((one for one in reversed(run) if _is_row(one)), None)
    if (
        not last
        or line.table
        or line.page != last.page
        or not 0 < line.base - run[-1].base < 3 * line.size
    ):
        return False
    if _is_row(line):
        return True
    second = max(run[:50], key=lambda one: len(one.cells)).cells[1][0]
    is_beside = line.left > second - line.size and line.base - run[-1].base < 1.5 * line.size
    return CELL not in line.text and (is_beside or (line.right < second and _is_row(following)))


def _in_columns(lines: list[PrintedLine]) -> PrintedLine:
    """The columns are those of the fullest line. A cell goes where it overlaps most, or nearest."""
    columns, rows = max((line.cells for line in lines), key=len), list[list[Cell]]()
    for line in lines:
        row = [EMPTY] * len(columns)
        for n, (text, (left, right)) in enumerate(
            zip(line.text.split(CELL), line.cells, strict=True)
        ):
            overlaps = [min(right, to) - max(left, start) for start, to in columns]
            at = n if len(line.cells) == len(columns) else overlaps.index(max(overlaps))
            row[at] = Cell(f"{row[at].text} {text}".lstrip(), line.bold)
        if len(line.cells) == 1 and at and not is_number(text) and (above := rows[-1][at]).text:
            above.text = _continued(above.text, text, is_wrapped=True)
        else:
            rows.append(row)
    return _standing_for(lines[0], [(lines[0].page, row) for row in rows])
