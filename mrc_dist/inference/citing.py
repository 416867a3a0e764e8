"""Answers, with the places in the user's files that give them."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NotRequired

from mrc_dist.documents.passages import Passage, Place
from mrc_dist.formats.characters import folded_offsets, unfolded, whole_graphemes
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.tasks.answers import Located, merged

_CONTEXT = 80  # characters on each side of an answer
_MOST_SOURCES = 50


class Source(Place):
    file: str
    start: int
    end: int
    context: str


class Cited(Source):
    """Its own place is the first of its sources."""

    answer: str
    probability: float
    confidence: NotRequired[float]
    sources: list[Source]
    source_count: NotRequired[int]  # if there are more than are listed
    marked: NotRequired[tuple[str, str, str]]  # its passage: before the span, the span, and after


def cited(
    located: Iterable[Located],
    passages: list[Passage],
    corpus: Corpus,
    top: int | None = None,
    mark: bool = False,
) -> list[Cited]:
    """The best first. Answers that are the same to a person are one, with their summed share."""
    answers: list[Cited] = []
    for share, places in merged(located)[:top]:
        own = [passages[one.passage] for one in places]
        copies, counts = zip(*(corpus.view.copies(one, _MOST_SOURCES) for one in own), strict=True)
        sources = [*islice(chain(*map(_sources, places, own, copies)), _MOST_SOURCES)]
        answers.append(
            {"answer": places[0].answer, "probability": share, **sources[0], "sources": sources}
        )
        if sum(counts) > len(sources):
            answers[-1]["source_count"] = sum(counts)
        if mark:
            text, start, end = passages[places[0].passage].text, places[0].start, places[0].end
            answers[-1]["marked"] = text[:start], text[start:end], text[end:]
    return answers


def _sources(located: Located, passage: Passage, copies: list[Passage]) -> Iterator[Source]:
    offsets = folded_offsets(passage.text)
    first, stop = offsets[located.start], offsets[located.end]
    for copy in copies:
        text, span = copy.text, (located.start, located.end)
        if text != passage.text:
            span = whole_graphemes(text, *unfolded(text, first, stop))
        start, end = copy.in_file(*span)
        around = max(span[0] - _CONTEXT, 0), min(span[1] + _CONTEXT, len(text))
        context = text[slice(*whole_graphemes(text, *around))]
        yield {
            "file": copy.file,
            "start": start,
            "end": end,
            "context": context,
            **copy.place(start),
        }
