"""A document's text as passages, and where each stands: on which page, and under which titles."""

import re
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple, cast

from typing_extensions import TypedDict

from mrc_dist.documents.cutting import cut
from mrc_dist.documents.document import LONGEST_HEADING, Document, Heading, Label
from mrc_dist.documents.headings import headings_of
from mrc_dist.documents.wrapping import GONE

_FIRST_LINE = re.compile(rf"[\s{GONE}]*+([^\r\n]{{1,{LONGEST_HEADING}}}+)(?<![.。])[\r\n]")
_NO_WORD = re.compile(r"_|(?<!\d)(?!(?:19|20)\d\d(?!\d))\d+")  # a serial number, but not a year


class Place(TypedDict, total=False):
    page: int  # or slide
    sheet: str
    row: int
    heading: str  # the nearest above it


class Shown(TypedDict):
    """A passage as its user gets it."""

    file: str
    start: int
    end: int
    page: int | None
    sheet: str | None
    row: int | None
    heading: str | None
    headings: list[str]
    previous: int | None
    next: int | None
    text: str


class Passage(NamedTuple):
    file: str
    start: int  # in characters of the file as decoded, with its own line ends
    rejoined: str  # as wrapping.py gives it, and so as long as in the file, but for its labels
    score: float = 0.0  # BM25, for the question that found it; higher is better
    page: int | None = None  # or slide, on which it starts, from 1
    page_turns: Sequence[int] = ()  # where further pages begin within it, counted as `start` is
    headings: Sequence[str] = ()  # above it, from the highest down
    sheet: str | None = None
    row: int | None = None
    labels: Sequence[Sequence[int]] = ()  # each one's index in `rejoined`, length and origin
    previous: int | None = None  # the `start` of the passage before it in the file
    next: int | None = None
    entry: int = 0  # in the index; its copies have the same
    fused: float | None = (
        None  # its score by words and by meaning together, if an embedder searched
    )

    @property
    def text(self) -> str:
        """What is read."""
        return self.rejoined.replace(GONE, "")

    @property
    def titled(self) -> str:
        """What an embedder reads: the text, after the headings above it that it lacks."""
        text = self.text
        return "\n".join([*(heading for heading in self.headings if heading not in text), text])

    @property
    def heading(self) -> str | None:
        return self.headings[-1] if self.headings else None

    @property
    def end(self) -> int:
        return self.start + len(self.rejoined) - sum(length for _, length, _ in self.labels)

    def shown(self) -> Shown:
        return cast(Shown, {key: getattr(self, key) for key in Shown.__annotations__})

    def place(self, start: int) -> Place:
        """What is known of a place that `in_file` gave."""
        page = self.page and self.page + bisect_right(self.page_turns, start)
        known = {"page": page, "sheet": self.sheet, "row": self.row, "heading": self.heading}
        return cast(Place, {key: value for key, value in known.items() if value})

    def in_file(self, start: int, end: int) -> tuple[int, int]:
        """Where `text[start:end]` stands. A label counts only if there is nothing else."""
        places = [(True, n) for n in range(self.start, self.end)]
        for index, length, origin in self.labels:
            places[index:index] = [(False, n) for n in range(origin, origin + length)]
        read = [place for place, one in zip(places, self.rejoined, strict=True) if one != GONE]
        own = [n for is_own, n in read[start:end] if is_own] or [n for _, n in read[start:end]]
        return min(own), max(own) + 1


def page_word(url: str) -> str:
    return "slide" if url.lower().endswith(".pptx") else "page"


def placed_passages(url: str, document: Document) -> Iterator[tuple[Passage, str]]:
    """Each with what is above it: the file's name, its title, and the headings of its section."""
    text, pages, rows = document.text, document.pages, sorted(document.rows)
    first_line = found[1].replace(GONE, "") if (found := _FIRST_LINE.match(text)) else ""
    titles = [_NO_WORD.sub(" ", PurePath(url).stem), document.title[:LONGEST_HEADING], first_line]
    waiting, trail, previous = deque(headings_of(document)), list[Heading](), None
    cuts = cut(document._replace(headings=[*waiting]))
    for (start, end, labels), following in pairwise([*cuts, (-1, -1, [])]):
        while waiting and waiting[0].start < end:
            heading = waiting.popleft()
            trail = [*(higher for higher in trail if higher.level < heading.level), heading]
        page, headings = bisect_right(pages, start), [one.text for one in trail if one.text]
        sheet, row = document.rows[rows[bisect_right(rows, start) - 1]] if rows else (None, None)
        rejoined, placed = _labelled(text, start, end, labels)
        passage = Passage(
            url,
            start,
            rejoined,
            page=page or None,
            page_turns=[*pages[page : bisect_left(pages, end)]],
            headings=headings,
            sheet=sheet,
            row=row,
            labels=placed,
            previous=previous,
            next=following[0] if following[0] >= 0 else None,
        )
        yield passage, "; ".join([*titles, sheet or "", *headings])
        previous = start


def _labelled(text: str, start: int, end: int, labels: list[Label]) -> tuple[str, list[list[int]]]:
    rejoined, placed = "", []
    for place, label, origin in labels:
        rejoined += text[start:place]
        placed.append([len(rejoined), len(label), origin])
        rejoined, start = rejoined + label, place
    return rejoined + text[start:end], placed
