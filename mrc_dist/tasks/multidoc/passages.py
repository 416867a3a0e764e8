"""The ways of choosing the one passage that is read of each document."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mrc_dist.tasks.multidoc.formats import Document
from mrc_dist.tasks.multidoc.positions import COLUMNS, TITLE
from mrc_dist.text.segmenting import Segmenter
from mrc_dist.text.tokenizer import TokenSegmenter

_SENTENCE_END = re.compile(r"[。！？!?；;…]|\.(?=\s)")
RANKED_PARAGRAPHS = 3


class Passage(NamedTuple):
    words: list[str]
    positions: np.ndarray

    def cut(self, start: int, stop: int) -> "Passage":
        return Passage(self.words[start:stop], self.positions[start:stop])


def joined(parts: Sequence[Passage]) -> Passage:
    positions = np.concatenate(
        [np.empty((0, COLUMNS), np.int32), *(part.positions for part in parts)]
    )
    return Passage([word for part in parts for word in part.words], positions)


class Page:
    """A document whose paragraphs are segmented only if a choice needs them."""

    def __init__(
        self, number: int, document: Document, segmenter: Segmenter | TokenSegmenter
    ) -> None:
        self.number = number
        self.document = document
        self.segmenter = segmenter

    def text(self, paragraph: int) -> str:
        return self.document.title if paragraph == TITLE else self.document.paragraphs[paragraph]

    def paragraph(self, number: int) -> Passage:
        words, offsets, _ = self.segmenter(self.text(number))
        positions = np.zeros((len(words), COLUMNS), np.int32)
        positions[:, :2] = self.number, number
        positions[:, 2:4] = offsets
        return Passage(words, positions)

    def paragraphs(self) -> Iterable[Passage]:
        every = map(self.paragraph, range(len(self.document.paragraphs)))
        return (paragraph for paragraph in every if paragraph.words)

    def sentences(self) -> Iterable[Passage]:
        for paragraph in self.paragraphs():
            text = self.text(paragraph.positions[0, 1])
            ends = [mark.end() for mark in _SENTENCE_END.finditer(text)]
            stops = np.searchsorted(paragraph.positions[:, 2], ends).tolist()
            for start, stop in pairwise(sorted({0, *stops, len(paragraph.words)})):
                yield paragraph.cut(start, stop)


def overlap(words: Sequence[str], target: Counter[str]) -> int:
    found = Counter(filter(target.__contains__, words))
    return sum(map(min, found.values(), map(target.__getitem__, found)))


def best_recall(page: Page, targets: Sequence[Sequence[str]]) -> Passage:
    """The paragraph that holds the greatest share of any one target; ties go to the shorter.

    Segmenting is the cost, so paragraphs are tried by the most that they could hold.
    """
    texts = page.document.paragraphs
    if len(texts) == 1:
        return page.paragraph(0)
    wanted = [(Counter(target), len(target)) for target in targets if target]
    hopes = _most_recall(page, wanted)
    best, merit = joined([]), (-1.0, 0, 0)
    for number in sorted(range(len(texts)), key=lambda number: -hopes[number]):
        if hopes[number] < merit[0]:
            break
        paragraph = page.paragraph(number)
        recalls = (overlap(paragraph.words, target) / size for target, size in wanted)
        own = max(recalls, default=0), -len(paragraph.words), -number
        if paragraph.words and own > merit:
            best, merit = paragraph, own
    return best


def _most_recall(page: Page, wanted: list[tuple[Counter[str], int]]) -> list[float]:
    words = list({word for target, _ in wanted for word in target})
    most = page.segmenter.most(words, page.document.paragraphs)
    recalls = np.zeros(len(most))
    for target, size in wanted:
        held = np.minimum(most, [target.get(word, 0) for word in words]).sum(1)
        recalls = np.maximum(recalls, held / size)
    return recalls.tolist()


def reconstructed(page: Page, targets: Sequence[Sequence[str]]) -> Passage:
    """The sentences by their best word F1 against any target; ties keep the page's order."""
    wanted, sentences = [Counter(target) for target in targets], list(page.sentences())
    f1 = [
        max(overlap(s.words, target) / (len(s.words) + target.total()) for target in wanted)
        for s in sentences
    ]
    order, run = sorted(range(len(sentences)), key=lambda n: -f1[n]), 0
    for before, number in pairwise([-2, *order]):
        run += number != before + 1
        sentences[number].positions[:, 4] = run
    return joined([sentences[number] for number in order])


def _sorted(page: Page, question: Sequence[str], limit: int) -> Passage:
    return reconstructed(page, [question])


def _best(page: Page, question: Sequence[str], limit: int) -> Passage:
    return best_recall(page, [question])


def _fused(page: Page, question: Sequence[str], limit: int) -> Passage:
    parts = []
    for paragraph in page.paragraphs():
        parts.append(paragraph)
        limit -= len(paragraph.words)
        if limit <= 0:
            break
    return joined(parts)


def _ranked(page: Page, question: Sequence[str], limit: int) -> Passage:
    paragraphs, wanted = list(page.paragraphs()), Counter(question)
    f1 = [2 * overlap(p.words, wanted) / (len(p.words) + len(question)) for p in paragraphs]
    ranking = sorted(range(len(paragraphs)), key=lambda i: (-f1[i], len(paragraphs[i].words)))
    top = sorted(ranking[:RANKED_PARAGRAPHS])
    return joined([page.paragraph(TITLE), *(paragraphs[i] for i in top)])


_WAYS: dict[str, Callable[[Page, Sequence[str], int], Passage]] = {
    "best": _best,
    "fused": _fused,
    "ranked": _ranked,
    "sorted": _sorted,
}


def choose(way: str, page: Page, question: Sequence[str], source: str, limit: int) -> Passage:
    """A passage chosen without a look at the answer."""
    if way == "by_source":
        way = "best" if source == "zhidao" else "fused"
    return _WAYS[way](page, question, limit).cut(0, limit)
