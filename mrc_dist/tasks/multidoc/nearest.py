"""Which of the spans that resemble a reference the report underlines."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from mrc_dist.tasks.explaining import MOST_REPEATS, is_near, relevance
from mrc_dist.tasks.multidoc.ceilings import Ceiling
from mrc_dist.tasks.multidoc.passages import Page, Passage
from mrc_dist.tasks.multidoc.positions import Spelled, runs
from mrc_dist.text.cleaning import clean_text

_NEARLY = 0.8  # of the best span's score; a span that was read is preferred if it has as much


class Place(NamedTuple):
    """In the order of preference."""

    is_selected: bool
    rouge_l: float
    relevance: int
    is_read: bool
    runs: list[list[int]]


def places(
    question: str,
    references: list[str],
    page: Page,
    passage: Passage,
    text: Spelled,
    best: Ceiling,
    is_read: bool,
) -> Iterator[Place]:
    """Wherever the passage holds the words of its best span, if they are near a reference."""
    if not best.rouge_l:
        return
    parts = runs(passage.positions[best.first : best.last + 1])
    words = " ".join(page.text(paragraph)[start:end] for _, paragraph, start, end in parts)
    if not is_near(clean_text(words) if page.segmenter.cleaning else words, references):
        return
    for first, last in islice(_repeats(text, text.between(best.first, best.last)), MOST_REPEATS):
        parts = runs(passage.positions[first : last + 1])
        _, paragraph, start, end = parts[0]
        around = relevance(question, page.text(paragraph), start, end, page.document.title)
        yield Place(page.document.is_selected, best.rouge_l, around, is_read, parts)


def _repeats(text: Spelled, sought: str) -> Iterator[tuple[int, int]]:
    """The first and last word of each span that is spelled so."""
    for match in re.finditer(f"(?={re.escape(sought)})", text.text):
        start, end = match.start(), match.start() + len(sought)
        first, stop = text.bounds.searchsorted([start + 1, end]).tolist()
        if text.bounds[first - 1] == start and text.bounds[stop] == end:
            yield first - 1, stop - 1


def nearest(found: list[Place]) -> list[list[int]]:
    """As `positions.runs`. Ties go to the earliest."""
    if not found:
        return []
    best = max(found, key=lambda place: place[:-1])
    as_good = (
        place
        for place in found
        if place.is_read
        and place.is_selected == best.is_selected
        and place.rouge_l >= _NEARLY * best.rouge_l
        and place.relevance >= best.relevance
    )
    return max(as_good, key=lambda place: place[:-1], default=best).runs
