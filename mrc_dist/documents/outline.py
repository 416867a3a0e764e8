"""Where each passage of a document stands: on which page, and under which titles."""

import re
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator
from pathlib import PurePath

from mrc_dist.documents.document import LONGEST_HEADING, Document, Heading
from mrc_dist.documents.passages import Passage, passages_of

_FIRST_LINE = re.compile(rf"\s*+([^\r\n]{{1,{LONGEST_HEADING}}}+)(?<![.。])[\r\n]")
_NO_WORD = re.compile(r"_|(?<!\d)(?!(?:19|20)\d\d(?!\d))\d+")  # a serial number, but not a year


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
