"""What is read from a file of any kind."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

LONGEST_HEADING = 200
MOST_TEXT = 20_000_000  # a text file's bytes, and the characters that any file may give
PARAGRAPH, CELL = "\n\n", " | "  # what stands between two of them
GUESSED = 10_000  # the level of a heading that is only bold: below all others
PICTURES = "large pictures were not read (the rest was)"

# Of a table, "rows" do not carry their column names, since it is not known to have any.
Kind = Literal["prose", "list", "code", "table", "rows"]
SheetRow = tuple[str | None, int]  # a CSV file's sheet has no name
Missed = Mapping[str, Sequence[int]]  # by cause, the pages that were not wholly read, if it has any


class Unreadable(Exception):
    """Its message is the cause. Files are counted by it, so it holds nothing of the file's own."""


class Heading(NamedTuple):
    start: int
    end: int
    level: int  # 1 is the highest
    text: str  # empty for the start of a slide, which only ends the headings before it


class Block(NamedTuple):
    """A list, a command or a table."""

    start: int
    end: int
    kind: Kind


class Label(NamedTuple):
    """Text that is read again at another place, such as a column's name before a cell."""

    place: int
    text: str
    origin: int


class Document(NamedTuple):
    text: str  # with its wrapped lines rejoined
    headings: Sequence[Heading] = ()
    title: str = ""  # if the file states one apart from its text
    blocks: Sequence[Block] = ()
    labels: Sequence[Label] = ()  # only a text file needs them, to keep its own offsets
    pages: Sequence[int] = ()  # where each page or slide begins in the text
    rows: Mapping[int, SheetRow] = {}  # by where each begins
    missed: Missed = {}


class Piece(NamedTuple):
    gap: str  # between it and the piece before
    text: str
    level: int = 0  # of the heading that it is part of
    page: int = 0  # from 1
    kind: Kind = "prose"
    row: SheetRow | None = None


def assembled(pieces: Iterable[Piece], title: str = "") -> Document:
    """The text of a file that is not plain text."""
    parts, pages, length = list[str](), list[int](), 0
    spans: list[list[int]] = []  # of headings: start, end and level
    blocks, rows = list[Block](), dict[int, SheetRow]()
    for gap, words, level, page, kind, row in pieces:
        gap = gap if length else ""
        start = length + len(gap)
        if (end := start + len(words)) > MOST_TEXT:
            raise Unreadable(f"it has more than {MOST_TEXT:,} characters")
        pages += [start] * (page - len(pages))
        if level and spans and spans[-1][1:] == [length, level] and gap != PARAGRAPH:
            spans[-1][1] = end
        elif level:
            spans.append([start, end, level])
        if blocks and blocks[-1][1:] == (length, kind) and gap != PARAGRAPH:
            blocks[-1] = blocks[-1]._replace(end=end)
        elif kind != "prose":
            blocks.append(Block(start, end, kind))
        if row:
            rows[start] = row
        parts += gap, words
        length = end
    text = "".join(parts)
    headings = [
        Heading(start, end, level, " ".join(text[start:end].split()))
        for start, end, level in spans
        if end - start <= LONGEST_HEADING
    ]
    return Document(text, headings, title, blocks, pages=pages, rows=rows)
