"""What is read from a file of any kind."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

LONGEST_HEADING = 200
PARAGRAPH, CELL = "\n\n", " | "  # what stands between two of them


class Unreadable(Exception):
    """Its message is the cause. Files are counted by it, so it holds nothing of the file's own."""


class Heading(NamedTuple):
    start: int
    end: int
    level: int  # 1 is the highest
    text: str


class Document(NamedTuple):
    text: str  # with its wrapped lines rejoined
    headings: Sequence[Heading] = ()
    title: str = ""  # if the file states one apart from its text
    pages: Sequence[int] = ()  # where each begins in the text
    scanned: Sequence[int] = ()  # the pages that are pictures, from 1


class Piece(NamedTuple):
    gap: str  # between it and the piece before
    text: str
    level: int = 0  # of the heading that it is part of
    page: int = 0  # from 1


def assembled(pieces: Iterable[Piece], title: str) -> Document:
    """The text of a file that is not plain text."""
    parts, pages, length = list[str](), list[int](), 0
    spans: list[list[int]] = []  # of headings: start, end and level
    for gap, words, level, page in pieces:
        gap = gap if parts else ""
        start = length + len(gap)
        pages += [start] * (page - len(pages))
        if level and spans and spans[-1][1:] == [length, level] and gap != PARAGRAPH:
            spans[-1][1] = start + len(words)
        elif level:
            spans.append([start, start + len(words), level])
        parts += gap, words
        length = start + len(words)
    text = "".join(parts)
    headings = [
        Heading(start, end, level, " ".join(text[start:end].split()))
        for start, end, level in spans
        if end - start <= LONGEST_HEADING
    ]
    return Document(text, headings, title, pages)
