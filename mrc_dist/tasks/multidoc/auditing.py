"""What a labelled question allows at best, and where the points go that an answer loses."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from mrc_dist.formats.locating import MOST_ANSWERS
from mrc_dist.tasks import explaining
from mrc_dist.tasks.interface import RIGHT
from mrc_dist.tasks.multidoc import yesno
from mrc_dist.tasks.multidoc.ceilings import Ceiling, ceilings
from mrc_dist.tasks.multidoc.formats import Marked
from mrc_dist.tasks.multidoc.passages import Excerpt, Page, joined
from mrc_dist.tasks.multidoc.positions import Spelled, runs
from mrc_dist.tasks.multidoc.schema import MultidocEval, MultidocReference
from mrc_dist.text.cleaning import clean_text

_NEARLY = 0.8  # of the best span's score; a span that was read is preferred if it has as much


class _Place(NamedTuple):
    """A span that resembles a reference. Its fields are in the order of preference."""

    is_selected: bool
    rouge_l: float
    relevance: int
    is_read: bool
    runs: list[list[int]]


def add_ceilings(
    example: MultidocEval,
    reference: MultidocReference,
    pages: list[Page],
    read: list[Excerpt],
    marked: Marked | None,
) -> None:
    """`pages` are all the question's documents, and `read` has a passage of each that is read."""
    passages = list(zip(pages, read, strict=False))
    for page in pages:
        whole = joined(list(page.paragraphs()))
        if page.number >= len(read) or whole.words != read[page.number].words:
            passages.append((page, whole))
    texts = [page.spelled(passage) for page, passage in passages]
    answers = list(filter(str.strip, reference["answers"]))[:MOST_ANSWERS]
    found = ceilings(texts, answers)
    scores = [one.rouge_l for one in found]
    example["ceilings"], example["ceiling"] = scores[: len(read)], max(scores, default=0.0)
    example["oracle"] = {"id": example["id"], "answer": ""}
    if not found:
        return
    best = scores.index(max(example["ceilings"]))
    example["oracle"]["answer"] = texts[best].between(found[best].first, found[best].last)
    if yesno.is_bare(reference):  # a yes or a no quotes nothing
        return
    question = example["question_text"]
    near = [
        place
        for n, (page, passage) in enumerate(passages)
        for place in _places(question, answers, page, passage, texts[n], found[n], n < len(read))
    ]
    example["read_right"] = any(one.is_read and 100 * one.rouge_l >= RIGHT for one in near)
    stated = [[0, 0, marked.start, marked.end]] if marked and marked.is_stated else []
    example["nearest"] = stated or _nearest(near)
    for document, paragraph, _, _ in example["nearest"]:
        example["texts"][f"{document} {paragraph}"] = pages[document].text(paragraph)


def _places(
    question: str,
    references: list[str],
    page: Page,
    passage: Excerpt,
    text: Spelled,
    best: Ceiling,
    is_read: bool,
) -> Iterator[_Place]:
    """Wherever the passage holds the words of its best span, if they are near a reference."""
    if not best.rouge_l:
        return
    parts = runs(passage.positions[best.first : best.last + 1]).tolist()
    words = " ".join(page.text(paragraph)[start:end] for _, paragraph, start, end in parts)
    if not explaining.is_near(clean_text(words) if page.segmenter.cleaning else words, references):
        return
    repeats = _repeats(text, text.between(best.first, best.last))
    for first, last in islice(repeats, explaining.MOST_REPEATS):
        parts = runs(passage.positions[first : last + 1]).tolist()
        _, paragraph, start, end = parts[0]
        around = explaining.relevance(
            question, page.text(paragraph), start, end, page.document.title
        )
        yield _Place(page.document.is_selected, best.rouge_l, around, is_read, parts)


def _repeats(text: Spelled, sought: str) -> Iterator[tuple[int, int]]:
    """The first and last word of each span that is spelled so."""
    for match in re.finditer(f"(?={re.escape(sought)})", text.text):
        start, end = match.start(), match.start() + len(sought)
        first, stop = text.bounds.searchsorted([start + 1, end]).tolist()
        if text.bounds[first - 1] == start and text.bounds[stop] == end:
            yield first - 1, stop - 1


def _nearest(found: list[_Place]) -> list[list[int]]:
    """The one that the report underlines, as `positions.runs`. Ties go to the earliest."""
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


def points_lost(example: MultidocEval, document: int | None, rouge_l: float) -> dict[str, float]:
    """The steps from 100 down to an answer in that document. Its `rouge_l` is from 0 to 1."""
    in_document = 0.0 if document is None else example["ceilings"][document]
    # A span may beat its ceiling by the accent that decoding keeps with its letter.
    own, read, anywhere = (
        100 * max(rouge_l, one)
        for one in (in_document, max(example["ceilings"], default=0.0), example["ceiling"])
    )
    return {
        explaining.NOT_READ: anywhere - read,
        explaining.WRONG_DOCUMENT: read - own,
        explaining.WRONG_SPAN: own - 100 * rouge_l,
        explaining.NO_MATCH: 100 - anywhere,
    }
