"""CSV, TSV and xlsx files as records: one for each row under the header."""

import csv
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from mrc_dist import storage
from mrc_dist.errors import BadRecord, UserError
from mrc_dist.formats import workbooks
from mrc_dist.formats.records import LONGEST_RECORD, Record, field_name, json_records, lines
from mrc_dist.formats.workbooks import Row

_HEADER_WITHIN = 50
_QUESTION = {"question", "query"}
_REPEATABLE = {"answer", "answers", "documents", "options"}
_EITHER = {"answer": "answers", "answers": "answer", "context": "documents", "documents": "context"}
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_RECORD))


def suffix(url: str) -> str:
    return storage.name(url).lower().removesuffix(".gz").rpartition(".")[2]


def is_table(url: str) -> bool:
    return suffix(url) in ("csv", "tsv", "xlsx", "xls")


def records(url: str, encoding: str, columns: Mapping[str, str]) -> Iterator[Record]:
    """A table by its file's name, or else JSON. `columns` gives the user's name for our fields."""
    renames = {field_name(theirs): field_name(ours) for ours, theirs in columns.items()}
    if not is_table(url):
        yield from (record._replace(renames=renames) for record in json_records(url, encoding))
        return

    def names(cells: list[str]) -> list[str]:
        """A column of our name stands back only if the one to be renamed is there."""
        given = [field_name(cell) for cell in cells]
        taken = {renames[name] for name in given if name in renames}
        return [renames.get(name, "" if name in taken else name) for name in given]

    sheets = workbooks.sheets(url) if "xls" in suffix(url) else [_delimited(url, encoding, names)]
    headed = found = False
    for rows in sheets:
        header = next((r for _, r in islice(rows, _HEADER_WITHIN) if _is_header(names(r))), None)
        headed |= header is not None
        for place, cells in rows if header else ():
            if any(map(str.strip, cells)) and names(cells) != names(header or []):
                found = True
                yield Record(url, place, _fields(names(header or []), cells))
    if not headed:
        raise UserError(
            f"{url}, line 1: no header row has a column `question`. Add one, or name your columns "
            'as in data.columns=\'{"question": "问题", "answer": "答案"}\' (or --columns).'
        )
    if not found:
        raise UserError(f"{url}: there is no row under the header.")


def _is_header(names: list[str]) -> bool:
    return bool(_QUESTION.intersection(names))


def _fields(names: list[str], cells: list[str]) -> dict[str, Any] | BadRecord:
    if any(map(str.strip, cells[len(names) :])):
        return BadRecord("the row has more cells than the header; quote text that holds separators")
    if len(cells) == 1 < len(names):
        return BadRecord("the row has only one cell")
    fields: dict[str, Any] = {}
    for name, cell in zip(names, chain(cells, [""] * len(names)), strict=False):
        cell = cell.replace("\r\n", "\n").strip()
        if name in _REPEATABLE and names.count(name) > 1:
            fields.setdefault(name, []).extend([cell] if cell else [])
        elif name and fields.setdefault(name, cell) != cell:
            return BadRecord(f"two columns are called {name}")
    # An empty cell is empty text, unless that makes no sense or another column stands in for it.
    absent = _QUESTION | {name for name, other in _EITHER.items() if fields.get(other)}
    return {k: v for k, v in fields.items() if v or not (k in absent or k.endswith("id"))}


def _delimited(url: str, encoding: str, names: Callable[[list[str]], list[str]]) -> Iterator[Row]:
    """The separator is the one that sets the header's `question` apart."""
    top = [line for _, line in islice(lines(url, encoding), _HEADER_WITHIN)]
    if not top:
        raise UserError(f"{url}, line 1: the file is empty.")
    splits = ((next(csv.reader([line[:10_000]], delimiter=s)), s) for line in top for s in ",\t;|")
    fitting = [(len(cells) > 1, s) for cells, s in splits if _is_header(names(cells))]
    separator = max(fitting, key=lambda pair: pair[0], default=(False, ","))[1]
    quoted = separator != "\t" or _quotes_pair_up(url, encoding)
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    text = (line for _, line in lines(url, encoding, blank=True))
    reader = csv.reader(
        text, delimiter=separator, quoting=quoting, strict=True, skipinitialspace=True
    )
    start = 1
    try:
        for cells in reader:
            yield f"line {start}", cells
            start = reader.line_num + 1
    except csv.Error as error:
        cause = f"a cell has more than {LONGEST_RECORD:,} characters"
        cause = cause if "limit" in str(error) else f"a quote is left open, or stray ({error})"
        raise UserError(f"{url}, line {start}: {cause}.") from None


def _quotes_pair_up(url: str, encoding: str) -> bool:
    """Spreadsheets quote cells in TSV files. Data sets, such as WikiQA, leave quotes as text."""
    rows = csv.reader((line for _, line in lines(url, encoding)), delimiter="\t", strict=True)
    try:
        return not any("\t" in cell and "\n" in cell for cells in rows for cell in cells)
    except csv.Error:
        return False
