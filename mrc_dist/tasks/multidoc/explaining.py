"""A question's documents as the report shows them: what was read, and what was left out."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mrc_dist.store.schemas import Mark, Shaded
from mrc_dist.tasks.explaining import inside, shades
from mrc_dist.tasks.multidoc.positions import (
    DOCUMENT,
    END,
    PARAGRAPH,
    START,
    TITLE,
    by_document,
    runs,
)
from mrc_dist.tasks.multidoc.schema import MultidocEval, MultidocPrediction, text_of
from mrc_dist.tasks.schema import Probabilities
from mrc_dist.text.cleaning import clean

_PAST_THE_CUT = 200  # characters of a paragraph that are shown after its last mark or word read


def passages(
    example: MultidocEval, probabilities: Probabilities, answer: MultidocPrediction
) -> list[Shaded]:
    """Each document that was read, and the paragraph with the reference if that was not read."""
    marks = _marks(example, answer)
    read = [
        (positions, inside(start, end))
        for positions, start, end in by_document(probabilities, "start", "end")
    ]
    peak = max((float(shares.max()) for _, shares in read), default=0.0)
    shown = [_document(example, marks, positions, shares, peak) for positions, shares in read]
    was_read = set(map(tuple, probabilities["positions"][:, [DOCUMENT, PARAGRAPH]].tolist()))
    for document, paragraph in marks.keys() - was_read:
        text = text_of(example, document, paragraph)
        title = f"document {document + 1}, paragraph {paragraph + 1}, which was left out"
        own: list[Mark] = [*marks[document, paragraph], (0, len(text), "left out")]
        shown.append({"title": title, "text": text, "shades": [], "marks": own})
    return shown


def _marks(example: MultidocEval, answer: MultidocPrediction) -> dict[tuple[int, int], list[Mark]]:
    """By document and paragraph."""
    marks: dict[tuple[int, int], list[Mark]] = {}
    for document, paragraph, start, end in example.get("nearest", []):
        marks.setdefault((document, paragraph), []).append((start, end, "reference"))
    for span in answer["spans"]:
        place = answer["document"] or 0, TITLE if span["paragraph"] is None else span["paragraph"]
        marks.setdefault(place, []).append((span["start"], span["end"], "answer"))
    return marks


def _document(
    example: MultidocEval,
    marks: dict[tuple[int, int], list[Mark]],
    positions: np.ndarray,
    shares: np.ndarray,
    peak: float,
) -> Shaded:
    """The paragraphs of which any word was read, one to a line."""
    document, offsets = int(positions[0, DOCUMENT]), positions[:, [START, END]]
    text, shifted = "", list[Mark]()
    for paragraph in np.unique(positions[:, PARAGRAPH]).tolist():
        rows = positions[:, PARAGRAPH] == paragraph
        own = marks.get((document, paragraph), [])
        last = max([int(offsets[rows].max()), *(end for _, end, _ in own)])
        whole = text_of(example, document, paragraph)
        part = whole[: last + _PAST_THE_CUT] + ("…" if last + _PAST_THE_CUT < len(whole) else "")
        for start, end, kind in [*own, *_unread(part, positions[rows])]:
            shifted.append((start + len(text), end + len(text), kind))
        offsets[rows] += len(text)
        text += part + "\n"
    return {
        "title": f"document {document + 1}",
        "text": text.removesuffix("\n"),
        "shades": shades(offsets, shares, peak),
        "marks": shifted,
    }


def _unread(text: str, positions: np.ndarray) -> Iterator[Mark]:
    """What lies around the runs that were read, unless it is only markup and spaces."""
    read = sorted((start, end) for _, _, start, end in runs(positions).tolist())
    for (_, start), (end, _) in pairwise([(0, 0), *read, (len(text), len(text))]):
        if clean(text[start:end]).text.strip():
            yield start, end, "cut"
