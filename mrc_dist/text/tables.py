"""CSV, TSV and xlsx files as records: one for each row under the header."""

import csv
import datetime
import io
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from mrc_dist import storage
from mrc_dist.errors import BadRecord, UserError
from mrc_dist.text.files import LONGEST_RECORD, Record, field_name, json_records, lines

Row = tuple[str, list[str]]  # its place, and its cells

_HEADER_WITHIN = 50
_QUESTION = {"question", "query"}
_REPEATABLE = {"answer", "answers", "documents", "options"}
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

    sheets = _sheets(url) if "xls" in suffix(url) else [_delimited(url, encoding, names)]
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
    # An empty question or id is a missing one. Any other empty cell is empty text.
    return {k: v for k, v in fields.items() if v or not (k in _QUESTION or k.endswith("id"))}


def _delimited(url: str, encoding: str, names: Callable[[list[str]], list[str]]) -> Iterator[Row]:
    """The separator is the one that sets the header's `question` apart."""
    top = [line for _, line in islice(lines(url, encoding), _HEADER_WITHIN)]
    if not top:
        raise UserError(f"{url}, line 1: the file is empty.")
    splits = ((next(csv.reader([line], delimiter=s)), s) for line in top for s in ",\t;|")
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
        raise UserError(f"{url}, line {start}: a quote is left open, or stray ({error}).") from None


def _quotes_pair_up(url: str, encoding: str) -> bool:
    """Spreadsheets quote cells in TSV files. Data sets, such as WikiQA, leave quotes as text."""
    rows = csv.reader((line for _, line in lines(url, encoding)), delimiter="\t", strict=True)
    try:
        return not any("\t" in cell and "\n" in cell for cells in rows for cell in cells)
    except csv.Error:
        return False


def _sheets(url: str) -> Iterable[Iterator[Row]]:
    import openpyxl

    content = io.BytesIO(storage.read(url))
    try:
        if sum(member.file_size for member in zipfile.ZipFile(content).infolist()) > 2**31:
            raise UserError(f"{url} unpacks to more than 2 GB. Save it as CSV.")
        book = openpyxl.load_workbook(content, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError):
        raise UserError(f"{url} is no xlsx workbook. Save it as .xlsx or .csv.") from None

    def rows(sheet: Any) -> Iterator[Row]:
        sheet.reset_dimensions()  # some programs state them wrongly, and rows would be lost
        for number, cells in enumerate(sheet.iter_rows(), 1):
            yield f"sheet {sheet.title}, row {number}", [*map(_shown, cells), ""]

    return (rows(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible")


def _shown(cell: Any) -> str:
    """Much as the spreadsheet shows it: an answer typed as 15% is stored as 0.15."""
    value, form = cell.value, cell.number_format or ""
    if isinstance(value, datetime.datetime):
        if "年" in form:
            return f"{value.year}年{value.month}月" + f"{value.day}日" * ("日" in form)
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{100 * value:.15g}%" if "%" in form else f"{value:.15g}"
    return "" if value is None else str(value)
