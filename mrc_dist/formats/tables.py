"""The rows under a table's header, as records."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice, repeat

from mrc_dist.errors import BadRecord, UserError
from mrc_dist.formats import delimited
from mrc_dist.formats.records import (
    LONGEST_RECORD,
    MOST_EMPTY_LINES,
    CellText,
    Fields,
    Record,
    TableRow,
    field_name,
)

_LONGEST_NAME = 1000
_MOST_NAMES = 2000
QUESTION_FIELDS = {"question", "query"}  # the header is the first row with one of these columns
_REPEATABLE = {"answer", "answers", "documents", "options"}
_OTHER = {"answer": "answers", "answers": "answer", "context": "documents", "documents": "context"}


def records(
    url: str, sheets: Iterable[Iterator[TableRow]], renames: Mapping[str, str]
) -> Iterator[Record]:
    has_header = has_rows = False
    for rows in sheets:
        top = (header_names(cells, renames) for _, cells in islice(rows, delimited.HEADER_WITHIN))
        if not (header := next(filter(None, top), None)):
            continue
        has_header, empty = True, 0
        counts = Counter(filter(None, header))
        if counts.total() > _MOST_NAMES:
            raise UserError(f"{url}: the header names more than {_MOST_NAMES:,} columns.")
        for place, cells in rows:  # skip empty rows, and repeats of the header
            empty = 0 if isinstance(cells, BadRecord) or any(map(str.strip, cells)) else empty + 1
            if empty > MOST_EMPTY_LINES:
                raise UserError(f"{url}, {place}: over {MOST_EMPTY_LINES:,} empty rows.")
            if not empty and header_names(cells, renames) != header:
                has_rows = True
                yield Record(url, place, _fields(header, counts, cells))
    if not has_header:
        raise UserError(
            f"{url}, line 1: no header row has a column `question`. Add one, or name your columns "
            'as in data.columns=\'{"question": "问题", "answer": "答案"}\' (or --columns).'
        )
    if not has_rows:
        raise UserError(f"{url}: there is no row under the header.")


def header_names(cells: list[str] | BadRecord, renames: Mapping[str, str]) -> list[str] | None:
    """A row's names, if it is a header. A column loses its name if another is renamed to it."""
    if isinstance(cells, BadRecord):
        return None
    names = [field_name(cell[:_LONGEST_NAME]) for cell in cells]
    taken = {renames[name] for name in names if name in renames}
    names = [renames.get(name, "" if name in taken else name) for name in names]
    return names if QUESTION_FIELDS.intersection(names) else None


def _fields(
    names: list[str], counts: Counter[str], cells: list[str] | BadRecord
) -> Fields | BadRecord:
    if isinstance(cells, BadRecord):
        return cells
    if any(map(str.strip, cells[len(names) :])):
        return BadRecord("the row has more cells than the header; quote text that holds separators")
    if len(cells) == 1 and len(names) > 1:
        return BadRecord("the row has only one cell")
    if sum(map(len, cells)) > LONGEST_RECORD:
        return BadRecord(f"the record has more than {LONGEST_RECORD:,} characters")
    fields: Fields = {}
    for name, text in zip(names, chain(cells, repeat("")), strict=False):
        cell = _cell(name, text, has_offsets="answer_start" in counts or "start" in counts)
        if name in _REPEATABLE and counts[name] > 1:
            fields.setdefault(name, []).extend([cell] if cell else [])
        elif name and fields.setdefault(name, cell) != cell:
            return BadRecord(f"two columns are called {name}")
    # An empty cell is empty text. But an empty id or question counts as missing, and so does an
    # empty cell whose other form is filled in, such as `answer` beside `answers`.
    optional = QUESTION_FIELDS | {name for name, other in _OTHER.items() if fields.get(other)}
    return {k: v for k, v in fields.items() if v or not (k in optional or k.endswith("id"))}


def _cell(name: str, text: str, has_offsets: bool) -> CellText:
    """Text in which offsets count is kept as it is. Other cells lose the spaces around them."""
    bare = text.strip()
    may_be_list = name == "documents" or (has_offsets and name == "answer")
    if bare and (name == "context" or (may_be_list and not bare.startswith(("[", "{")))):
        return CellText(text)
    if name in ("answer", "answers"):  # it is looked for in the context
        return CellText(bare)
    return CellText(bare.replace("\r\n", "\n").replace("\r", "\n"))
