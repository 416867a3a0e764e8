"""A document's text as passages, and where each stands: on which page, and under which titles."""

import re
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import PurePath
from typing import NamedTuple

from mrc_dist.documents.document import LONGEST_HEADING, Document, Heading
from mrc_dist.documents.wrapping import GONE, LINE_END
from mrc_dist.formats.characters import whole_graphemes

CJK = "\u2e80"  # its scripts start there
PASSAGE_CHARACTERS = 1000  # a Chinese one counts for two
_SHORT = 60  # a paragraph shorter than this, such as a title, joins the next
_PARAGRAPH_BREAK = re.compile(rf"(?:{LINE_END}[^\S\r\n\x85\u2028]*{LINE_END}|\u2029)\s*")
_SPACE = re.compile(r"\s*")
_SENTENCE_BREAK = re.compile(rf"[。！？!?]|\.\s|{LINE_END}")
_WORD_BREAK = re.compile(r"[，,；;\s]")
_STRIPPED = re.compile(rf"[^\s{GONE}](?:.*[^\s{GONE}])?", re.DOTALL)
_FIRST_LINE = re.compile(rf"\s*+([^\r\n]{{1,{LONGEST_HEADING}}}+)(?<![.。])[\r\n]")
_NO_WORD = re.compile(r"_|(?<!\d)(?!(?:19|20)\d\d(?!\d))\d+")  # a serial number, but not a year


class Passage(NamedTuple):
    file: str
    start: int  # in characters of the file as decoded, with its own line ends
    rejoined: str  # as wrapping.py gives it, and so as long as in the file
    score: float = 0.0  # BM25, for the question that found it; higher is better
    page: int | None = None  # on which it starts, from 1
    heading: str | None = None  # the nearest above it
    page_turns: tuple[int, ...] = ()  # where further pages begin within it, counted as `start` is

    @property
    def text(self) -> str:
        """What is read."""
        return self.rejoined.replace(GONE, "")

    def in_file(self, start: int, end: int) -> tuple[int, int]:
        """Where `text[start:end]` stands."""
        places = [n for n, character in enumerate(self.rejoined, self.start) if character != GONE]
        return places[start], places[end - 1] + 1

    def page_at(self, place: int) -> int | None:
        """The page of a place that `in_file` gave."""
        return self.page and self.page + bisect_right(self.page_turns, place)


def placed_passages(url: str, document: Document) -> Iterator[tuple[Passage, str]]:
    """Each with what is above it: the file's name, its title, and the headings of its section."""
    text, pages = document.text, document.pages
    first_line = found[1] if (found := _FIRST_LINE.match(text)) else ""
    titles = [_NO_WORD.sub(" ", PurePath(url).stem), document.title[:LONGEST_HEADING], first_line]
    waiting, trail = deque(document.headings), list[Heading]()
    for start, end in passages_of(text, document.headings):
        while waiting and waiting[0].start < end:
            heading = waiting.popleft()
            trail = [*(higher for higher in trail if higher.level < heading.level), heading]
        page = bisect_right(pages, start)
        passage = Passage(
            url,
            start,
            text[start:end],
            page=page or None,
            heading=trail[-1].text if trail else None,
            page_turns=tuple(pages[page : bisect_left(pages, end)]),
        )
        yield passage, "; ".join(titles + [heading.text for heading in trail])


def passages_of(text: str, headings: Sequence[Heading] = ()) -> Iterator[tuple[int, int]]:
    """Start and exclusive end of each paragraph, with long ones split. Only whitespace is lost.

    A heading begins a passage, and stays with what follows it.
    """
    headed = {space.end() for heading in headings if (space := _SPACE.match(text, heading.end))}
    sections = {heading.start for heading in headings} - headed | {len(text)}
    paragraphs = {gap.end() for gap in _PARAGRAPH_BREAK.finditer(text)} - headed
    start = 0
    for stop in sorted(paragraphs | sections):
        while start < stop and (stop - start >= _SHORT or stop in sections):
            end = start + _fitting(text[start : min(stop, start + PASSAGE_CHARACTERS)])
            if end < stop:  # split after the last sentence that fits, or else the last word
                breaks = list(_SENTENCE_BREAK.finditer(text, start + _SHORT, end))
                breaks = breaks or list(_WORD_BREAK.finditer(text, start + _SHORT, end))
                end = breaks[-1].end() if breaks else whole_graphemes(text, end, end + 1)[0]
            if stripped := _STRIPPED.search(text, start, end):
                yield stripped.span()
            start = end


def _fitting(text: str) -> int:
    """How many of these characters a passage can hold."""
    lengths = accumulate(1 if character < CJK else 2 for character in text)
    return bisect_right(list(lengths), PASSAGE_CHARACTERS)
