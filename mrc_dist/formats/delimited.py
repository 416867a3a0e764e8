"""CSV and TSV files as rows of cells. The content tells the separator and the quoting."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice, product

from mrc_dist.errors import BadRecord, UserError
from mrc_dist.formats.records import LONGEST_RECORD, CutOff, TableRow, lines

HEADER_WITHIN = 50  # rows
_LONGEST_HEADER = 100_000
_LONGEST_ROW = 2 * LONGEST_RECORD  # as written, with its quotes doubled
_MOST_CELLS = 20_000  # a spreadsheet has 16,384 columns
_ESCAPED_CELL = re.compile(r'(?:^|\t)"[^"]*+(?:""[^"]*+)++"(?=[\t\r\n]|$)')
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_RECORD))


def rows(url: str, encoding: str, is_header: Callable[[list[str]], bool]) -> Iterator[TableRow]:
    header, separator = _header(url, encoding, is_header)
    # Other separators always go with quoting. With tabs, sets such as WikiQA leave quotes as text.
    quote = '"' if separator != "\t" or _is_quoted(url, encoding, header) else None
    is_padded = header.partition(separator)[2].startswith(" ")  # as in "question, answer"
    try:
        for line, source, cells in _parse(url, encoding, separator, quote):
            if isinstance(cells, csv.Error):
                cause = f"a quote is left open, or stray ({cells})".replace("\t", "\\t")
                if "limit" in cause:
                    cause = f"a cell has more than {LONGEST_RECORD:,} characters"
                if len(source) > 1:  # it may have swallowed other rows, so it cannot be skipped
                    raise UserError(f"{url}, line {line}: {cause}.")
                yield f"line {line}", BadRecord(cause)
            elif is_padded:
                yield f"line {line}", cells
            else:
                yield f"line {line}", _with_spaces(cells, source, separator, quote)
    except CutOff as cut:
        yield cut.record.place, cut.record.body


def _header(url: str, encoding: str, is_header: Callable[[list[str]], bool]) -> tuple[str, str]:
    """Its line and its separator. One column is read as with tabs, so its text may hold commas."""
    top: list[str] = []
    try:
        for _, line in islice(lines(url, encoding), HEADER_WITHIN):
            top.append(line[:_LONGEST_HEADER])
    except CutOff:
        if not top:
            raise
    if not top:
        raise UserError(f"{url}, line 1: the file is empty.")
    for line, separator in product(top, ",\t;|"):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        if len(cells) > 1 and is_header(cells):
            return line, separator
    return top[0], "\t"


def _parse(
    url: str, encoding: str, separator: str, quote: str | None
) -> Iterator[tuple[int, list[str], list[str] | csv.Error]]:
    """For each row the number of its first line, its lines as written, and its cells."""
    start, size = 1, 0
    source: list[str] = []

    def text() -> Iterator[str]:
        nonlocal size
        for _, line in lines(url, encoding, blank=True):
            source.append(line)
            size += len(line)
            if size > _LONGEST_ROW:
                raise UserError(f"{url}, line {start}: a row of over {_LONGEST_ROW:,} characters.")
            yield line

    reader = csv.reader(
        text(), delimiter=separator, quotechar=quote, strict=True, skipinitialspace=True
    )
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            yield start, source, error
        else:
            if len(cells) > _MOST_CELLS:
                raise UserError(f"{url}, line {start}: a row of over {_MOST_CELLS:,} cells.")
            yield start, source, cells
        start, size, source = reader.line_num + 1, 0, []


def _with_spaces(
    cells: list[str], source: list[str], separator: str, quote: str | None
) -> list[str]:
    """Give cells back their leading spaces, unless such spaces stand before an opening quote."""
    if not any(line.startswith(" ") or f"{separator} " in line for line in source):
        return cells
    exact = next(csv.reader(source, delimiter=separator, quotechar=quote, strict=False), [])
    return exact if list(map(str.lstrip, exact)) == list(map(str.lstrip, cells)) else cells


def _is_quoted(url: str, encoding: str, header: str) -> bool:
    """Whether a file with tabs quotes its cells. The strongest evidence that it holds decides."""
    width = header.count("\t") + 1
    if width > 1 and header.startswith('"'):
        return True
    seen: Counter[str] = Counter()
    doubtful = ""
    with suppress(CutOff):
        for line, source, cells in _parse(url, encoding, "\t", '"'):
            text = "".join(source)
            if '"' not in text:
                continue
            if isinstance(cells, csv.Error):
                seen["stray"] += 1
                continue
            joining = [n for n, cell in enumerate(cells, 1) if re.search("[\t\r\n]", cell)]
            is_whole = len(cells) == width
            lines_are_whole = width > 1 and all(one.count("\t") + 1 == width for one in source)
            if joining and is_whole and not lines_are_whole:
                return True
            if _ESCAPED_CELL.search(text) or (joining and not lines_are_whole):
                seen["escaped"] += 1
            elif joining and is_whole:
                doubtful = doubtful or f"line {line}, column {joining[0]}"
            elif joining:
                seen["stray"] += 1
            else:  # a writer that quotes leaves no quote bare inside a cell
                seen["bare" if '"' in "".join(cells) else "wrapped"] += 1
    if seen["stray"] or seen["escaped"]:
        return seen["escaped"] >= seen["stray"]
    if seen["bare"] and seen["bare"] >= seen["wrapped"]:
        return False
    if doubtful:
        raise UserError(
            f"{url}, {doubtful}: this quote may open a cell of several lines, or be text, with "
            "each line a row. For one cell, put the header's names in quotes too. For text, put "
            'the cell in quotes and double its own: """like this".'
        )
    return True
