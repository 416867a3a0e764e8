"""Answers, with the places in the user's files that give them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NotRequired

from mrc_dist.documents.passages import Passage, Place
from mrc_dist.documents.sentences import evidence
from mrc_dist.formats.characters import folded_offsets, unfolded, whole_graphemes
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.tasks.answers import Located, merged

_CONTEXT = 80  # characters on each side of an answer
_MOST_SOURCES = 50

Marked = tuple[str, str, str]  # a text before an answer, the answer, and the text after it


class Source(Place):
    file: str
    start: int
    end: int
    context: str


class Evidence(Place):
    """The whole sentences, list or row that an answer stands in."""

    text: str
    start: int
    end: int
    marked: NotRequired[Marked]


class Cited(Source):
    """Its own place is the first of its sources."""

    answer: str
    evidence: Evidence
    probability: float
    confidence: NotRequired[float]
    sources: list[Source]
    source_count: NotRequired[int]  # if there are more than are listed
    marked: NotRequired[Marked]  # in its passage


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
        best, text = places[0], own[0].text
        first, stop = evidence(text, best.start, best.end, own[0].headings)
        start, end = own[0].in_file(first, stop)
        around: Evidence = {
            "text": text[first:stop],
            "start": start,
            "end": end,
            **own[0].place(start),
        }
        answers.append(
            {
                "answer": best.answer,
                "probability": share,
                **sources[0],
                "evidence": around,
                "sources": sources,
            }
        )
        if sum(counts) > len(sources):
            answers[-1]["source_count"] = sum(counts)
        if mark:
            span = text[best.start : best.end]
            answers[-1]["marked"] = text[: best.start], span, text[best.end :]
            around["marked"] = text[first : best.start], span, text[best.end : stop]
    return answers


def own_evidence(
    answer: str, located: Iterable[Located], passages: Sequence[str]
) -> Evidence | None:
    """In passages that came with the question. None if the answer is no one stretch of them."""
    places = (one for one in located if one.answer == answer)
    if not (best := max(places, key=lambda one: one.probability, default=None)):
        return None
    for text in (*passages[best.passage : best.passage + 1], *passages):
        if (at := best.start if text.startswith(answer, best.start) else text.find(answer)) >= 0:
            start, end = evidence(text, at, at + len(answer))
            return {
                "text": text[start:end],
                "start": best.start + start - at,
                "end": best.start + end - at,
            }
    return None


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
