"""Finds the tables that have no rules, by the columns of their lines."""

from itertools import chain, zip_longest

from mrc_dist.documents.document import CELL
from mrc_dist.documents.pdf.lines import WRAPPED, PrintedLine
from mrc_dist.documents.tables import EMPTY, FIGURE, Cell, Row, begins_anew, is_number


def with_tables(lines: list[PrintedLine]) -> list[PrintedLine]:
    """Lines that stand in columns become a table, and a table runs on to the next page."""
    runs: list[list[PrintedLine]] = []
    for line, following in zip_longest(lines, lines[1:]):
        if runs and _belongs(runs[-1], line, following):
            runs[-1].append(line)
        else:
            runs.append([line])
    joined: list[PrintedLine] = []
    tabled = ([_in_columns(run)] if sum(map(_is_row, run)) > 1 else run for run in runs)
    for line in chain.from_iterable(tabled):
        if joined and joined[-1].table and line.table:
            above, (next_page, row) = [row for _, row in joined[-1].table], line.table[0]
            if next_page == joined[-1].table[-1][0] + 1 and len(above[-1]) == len(row):
                _carry_merged(above, [row for _, row in line.table])
                if not begins_anew(above, row):
                    line = joined[-1].holding([*joined.pop().table, *line.table])
        joined.append(line)
    return joined


def _carry_merged(above: list[Row], below: list[Row]) -> None:
    """A cell that is merged over the end of a page is empty on the next, below any header."""
    is_repeated = [cell.text for cell in below[0]] == [cell.text for cell in above[0]]
    if len(above) > 1 and len(below) > is_repeated:
        for before, last, cell in zip(above[-2], above[-1], below[is_repeated], strict=True):
            if before is last and not cell.text and cell is not EMPTY:
                cell.text = last.text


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
            is_bold = line.bold and not FIGURE.fullmatch(text)  # a total is no column's name
            row[at] = Cell(f"{row[at].text} {text}".lstrip(), is_bold)
            for covered, (start, to) in enumerate(columns):
                if left < (start + to) / 2 < right and 1 < len(line.cells) < len(columns):
                    row[covered] = row[at] if row[covered] is EMPTY else row[covered]
        if len(line.cells) == 1 and at and not is_number(text) and (above := rows[-1][at]).text:
            above.text += WRAPPED + text
            continue
        if rows and {*rows[-1][1:]} == {EMPTY} and line.text[0].islower() and row[0].text:
            row[0].text = rows.pop()[0].text + WRAPPED + row[0].text
        rows.append(row)
    return lines[0].holding([(lines[0].page, row) for row in rows])
