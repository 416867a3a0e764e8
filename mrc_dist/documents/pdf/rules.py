"""What a page's rules mean: the cells of a table, or that text is struck out."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, pairwise
from typing import Any

from mrc_dist.documents.document import CELL
from mrc_dist.documents.pdf.drawings import Box, Rule
from mrc_dist.documents.pdf.glyphs import Glyph
from mrc_dist.documents.pdf.lines import WRAPPED, PrintedLine, lines_of
from mrc_dist.documents.tables import FIGURE, Cell

_AMOUNT = re.compile(r"[-(]?\d{1,3}(?:,\d{3})+(?:\.\d\d?)?\)?")
_SUM = re.compile(r"-?\d{7,}\.\d\d")
_MOST_RULES = 4000  # more are a chart

Edge = dict[str, Any]  # as pdfplumber has it


def ruled_lines(
    glyphs: list[Glyph], rules: list[Rule], page: int, bounds: Box
) -> Iterator[PrintedLine]:
    """The page's lines, with one in the place of each ruled table, and none that is struck out."""
    turn = glyphs[len(glyphs) // 2].style.turn if glyphs else 1
    edges = [_edge(a * turn, b * turn) for a, b in rules] if len(rules) < _MOST_RULES else []
    middles = [(glyph.middle * turn).conjugate() for glyph in glyphs] if edges else []
    struck = _struck(glyphs, middles, edges)
    free = {n: glyph for n, glyph in enumerate(glyphs) if n not in struck}
    tables: dict[int, PrintedLine] = {}  # by the number of its first glyph
    for grid in (grid for grid in map(_Grid, _cells(edges)) if not grid.is_diagram):
        held = grid.held(free, middles)
        lines = {
            cell: [*lines_of(map(free.__getitem__, own), page, bounds)]
            for cell, own in held.items()
        }
        if _is_table([[lines[cell] for cell in dict.fromkeys(row)] for row in grid.rows]):
            cells = {cell: _cell(own, cell[2] - cell[0]) for cell, own in lines.items()}
            rows = [(page, [cells[cell] for cell in row]) for row in grid.rows]
            tables[min(chain(*held.values()))] = next(chain(*lines.values())).holding(rows)
            for n in chain(*held.values()):
                del free[n]
    for is_table, run in groupby(sorted([*free, *tables]), tables.__contains__):
        if is_table:
            yield from (tables[n] for n in run)
        else:
            yield from lines_of((free[n] for n in run), page, bounds)


class _Grid:
    def __init__(self, cells: list[Box]) -> None:
        self._xs = xs = sorted({x for cell in cells for x in cell[::2]})
        self._ys = ys = sorted({y for cell in cells for y in cell[1::2]})
        self.rows = [[(x, y, to, down) for x, to in pairwise(xs)] for y, down in pairwise(ys)]
        for cell in cells:
            left, right = xs.index(cell[0]), xs.index(cell[2])
            for row in self.rows[ys.index(cell[1]) : ys.index(cell[3])]:
                row[left:right] = [cell] * (right - left)
        closed = set(cells)
        gaps = sum(cell not in closed for row in self.rows for cell in row)
        self.is_diagram = gaps > max(0.2 * len(xs) * len(ys), len(xs), len(ys))

    def held(self, glyphs: dict[int, Glyph], middles: list[complex]) -> dict[Box, list[int]]:
        """The numbers of each cell's glyphs. A word that runs over its border stays whole."""
        held, cell = {cell: list[int]() for row in self.rows for cell in row}, None
        for n, glyph in glyphs.items():
            last = glyphs.get(n - 1)
            is_next = last and abs(glyph.left - last.right) < 0.5
            if not (last and is_next and (last.style is glyph.style or glyph.text.islower())):
                x, y = (
                    bisect_right(self._xs, middles[n].real),
                    bisect_right(self._ys, middles[n].imag),
                )
                is_inside = 0 < x < len(self._xs) and 0 < y < len(self._ys)
                cell = self.rows[y - 1][x - 1] if is_inside else None
            if cell:
                held[cell].append(n)
        return held


def _edge(a: complex, b: complex) -> Edge:
    (left, right), (top, bottom) = sorted([a.real, b.real]), sorted([-a.imag, -b.imag])
    is_level = right - left > bottom - top
    right, bottom = (right, top) if is_level else (left, bottom)
    sides = {"x0": left, "x1": right, "top": top, "doctop": top, "bottom": bottom}
    return sides | {"width": right - left, "height": bottom - top, "object_type": "line"}


def _cells(edges: list[Edge]) -> list[list[Box]]:
    """Of each table. One that is open at its sides is closed where its rules end."""
    if not 1 <= sum(bool(edge["height"]) for edge in edges) <= len(edges) - 3:
        return []
    from pdfplumber.table import TableFinder

    def finder(lines: list[Edge]) -> TableFinder:
        settings = dict[str, Any](vertical_strategy="explicit", explicit_vertical_lines=lines)
        settings |= {"horizontal_strategy": "explicit", "explicit_horizontal_lines": lines}
        return TableFinder(None, settings)  # type: ignore[arg-type]

    found = finder(edges)
    boxes = [table.bbox for table in found.tables]
    sides = [
        _edge(complex(x, -upright["top"]), complex(x, -upright["bottom"]))
        for upright in found.edges
        if upright["height"]
        for level in found.edges
        if abs(level["top"] - upright["top"]) < 3 and level["x0"] < upright["x0"] < level["x1"]
        for x in (level["x0"], level["x1"])
        if not any(a - 9 < x < c + 9 and b - 3 < level["top"] < d for a, b, c, d in boxes)
    ]
    return [table.cells for table in (finder(edges + sides) if sides else found).tables]


def _is_table(rows: list[list[list[PrintedLine]]]) -> bool:
    """Not a frame or a chart, nor a table whose rows have no rules between them."""
    filled = [[cell for cell in row if cell] for row in rows]
    is_dense = 4 * sum(map(len, filled)) > sum(map(len, rows))

    def holds_rows(row: list[list[PrintedLine]]) -> bool:
        numbers = [
            sum(bool(FIGURE.fullmatch(one.text)) for one in cell)
            for cell in row[1:]
            if not _AMOUNT.fullmatch("".join(one.text for one in cell))
        ]
        least = 4 if len(rows) > 3 else 2 if len(rows) < 3 else 3
        are_even = len({*map(len, row)}) == 1 and len(row[0]) > least
        return are_even or min(len(row[0]), max(numbers, default=0)) >= least

    wide = [row for row in filled if len(row) > 1]
    return is_dense and bool(wide) and not any(map(holds_rows, wide))


def _cell(lines: Sequence[PrintedLine], width: float) -> Cell:
    """A narrow column may break an amount, which then shows by its commas or its cents."""
    text = lines[0].text if lines else ""
    whole = "".join(line.text for line in lines)
    for line, following in pairwise(lines):
        is_cut = line.right - line.left > width - 2 * line.size and _SUM.fullmatch(whole)
        if not (is_cut or (_AMOUNT.fullmatch(whole) and ("," in text or text == "-"))):
            has_room = line.right - line.left + following.first_word < width - 1.5 * line.size
            text += " " if has_room else WRAPPED
        text += following.text
    return Cell(text.replace(CELL, " "), all(line.bold for line in lines))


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
