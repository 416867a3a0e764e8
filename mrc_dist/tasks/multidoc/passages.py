"""Strategies for choosing the one passage of each document that the model reads."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, pairwise

import numpy as np

from mrc_dist.tasks.multidoc.formats import DocumentForm
from mrc_dist.tasks.multidoc.labels import overlap
from mrc_dist.tasks.multidoc.positions import (
    COLUMNS,
    DOCUMENT,
    END,
    PARAGRAPH,
    RUN,
    START,
    TITLE,
    Spelled,
    spelled,
)
from mrc_dist.text.segmenting import Segmenter
from mrc_dist.text.tokenizer import TokenSegmenter

_SENTENCE_END = re.compile(r"[。！？!?；;…]|\.(?=\s)")
RANKED_PARAGRAPHS = 3
_MOST_COUNTS = 10**6  # words times paragraphs, beyond which bounds cost more than they save


@dataclass
class Excerpt:
    words: list[str]
    find_positions: Callable[[], np.ndarray]  # most training examples need none

    @cached_property
    def positions(self) -> np.ndarray:
        """(words, COLUMNS), as positions.py describes."""
        return self.find_positions()

    def cut(self, start: int, stop: int) -> "Excerpt":
        return Excerpt(self.words[start:stop], lambda: self.positions[start:stop])


def joined(parts: Sequence[Excerpt]) -> Excerpt:
    empty = np.empty((0, COLUMNS), np.int32)
    words = list(chain.from_iterable(part.words for part in parts))
    return Excerpt(words, lambda: np.concatenate([empty, *(part.positions for part in parts)]))


@dataclass
class Page:
    """A document whose paragraphs are segmented only when a strategy needs them."""

    number: int
    document: DocumentForm
    segmenter: Segmenter | TokenSegmenter

    def text(self, paragraph: int) -> str:
        return self.document.title if paragraph == TITLE else self.document.paragraphs[paragraph]

    def paragraph(self, number: int) -> Excerpt:
        segmented = self.segmenter(self.text(number))

        def find_positions() -> np.ndarray:
            positions = np.zeros((len(segmented.words), COLUMNS), np.int32)
            positions[:, [DOCUMENT, PARAGRAPH]] = self.number, number
            positions[:, [START, END]] = segmented.offsets
            return positions

        return Excerpt(segmented.words, find_positions)

    def paragraphs(self) -> Iterator[Excerpt]:
        paragraphs = map(self.paragraph, range(len(self.document.paragraphs)))
        return (paragraph for paragraph in paragraphs if paragraph.words)

    def spelled(self, passage: Excerpt) -> Spelled:
        return spelled(passage.positions, lambda _, n: self.text(n), self.segmenter.cleaning)

    def in_letters(self, passage: Excerpt) -> Excerpt:
        """With each token's text for its id. One that has no character of its own is a space."""
        text = self.spelled(passage)
        words = [text.between(n, n).lower() or " " for n in range(len(passage.words))]
        return Excerpt(words, passage.find_positions)

    def pieces(self, passage: Excerpt, limit: int) -> Iterator[Excerpt]:
        """Of at most `limit` words. Each ends with a sentence, if one ends in its second half."""
        start = 0
        while len(passage.words) - start > limit:
            rows = passage.positions[start : start + limit + 1].tolist()
            lengths = (n for n in range(limit, limit // 2, -1) if self._parts(*rows[n - 1 : n + 1]))
            yield passage.cut(start, start := start + next(lengths, limit))
        yield passage.cut(start, len(passage.words)) if start else passage

    def _parts(self, word: list[int], following: list[int]) -> bool:
        """Whether a sentence ends between two positions."""
        ending = self.text(word[PARAGRAPH])[word[END] - 1 : word[END] + 1]
        return word[PARAGRAPH] != following[PARAGRAPH] or bool(_SENTENCE_END.match(ending))

    def sentences(self) -> Iterator[Excerpt]:
        for paragraph in self.paragraphs():
            text = self.text(paragraph.positions[0, PARAGRAPH])
            ends = [match.end() for match in _SENTENCE_END.finditer(text)]
            stops = np.searchsorted(paragraph.positions[:, START], ends).tolist()
            for start, stop in pairwise(sorted({0, *stops, len(paragraph.words)})):
                yield paragraph.cut(start, stop)


def _f1s(parts: Sequence[Excerpt], target: Counter[str]) -> list[float]:
    size = target.total()
    return [2 * overlap(part.words, target) / (len(part.words) + size) for part in parts]


def best_recall(pages: Sequence[Page], targets: Sequence[Sequence[str]]) -> list[Excerpt]:
    """Each page's paragraph with the highest word recall of any one target; ties go to the shorter.

    Segmenting is the main cost. So paragraphs are tried in the order of an upper bound on their
    recall, until none that is left can win.
    """
    sized = [(Counter(target), len(target)) for target in targets if target]
    with_a_choice = (page for page in pages if len(page.document.paragraphs) > 1)
    texts = [text for page in with_a_choice for text in page.document.paragraphs]
    all_bounds = iter(_recall_bounds(pages[0].segmenter, texts, sized) if texts else [])

    def best_of(page: Page) -> Excerpt:
        if len(page.document.paragraphs) == 1:
            return page.paragraph(0)
        bounds = list(islice(all_bounds, len(page.document.paragraphs)))
        best, best_score = joined([]), (-1.0, 0, 0)
        for number in sorted(range(len(bounds)), key=bounds.__getitem__, reverse=True):
            if bounds[number] < best_score[0]:
                break
            paragraph = page.paragraph(number)
            recalls = (overlap(paragraph.words, target) / size for target, size in sized)
            score = max(recalls, default=0), -len(paragraph.words), -number
            if paragraph.words and score > best_score:
                best, best_score = paragraph, score
        return best

    return [best_of(page) for page in pages]


def _recall_bounds(
    segmenter: Segmenter | TokenSegmenter, texts: list[str], targets: list[tuple[Counter[str], int]]
) -> list[float]:
    """`targets` are word counts with their totals."""
    words = list({word for target, _ in targets for word in target})
    if len(words) * len(texts) > _MOST_COUNTS:
        return [1.0] * len(texts)
    max_counts = segmenter.most(words, texts)  # (texts, words)
    bounds = np.zeros(len(texts))
    for target, size in targets:
        max_overlap = np.minimum(max_counts, [target.get(word, 0) for word in words]).sum(axis=1)
        bounds = np.maximum(bounds, max_overlap / size)
    return bounds.tolist()


def reconstructed(page: Page, targets: Sequence[Sequence[str]]) -> Excerpt:
    """The sentences, sorted by their best word F1 against any target; ties keep their order."""
    sentences = list(page.sentences())
    f1 = np.max([_f1s(sentences, Counter(target)) for target in targets], axis=0).tolist()
    order = sorted(range(len(sentences)), key=lambda number: -f1[number])
    run = 0
    for place, number in enumerate(order):
        if place == 0 or number != order[place - 1] + 1:  # sorting has parted it from its neighbour
            run += 1
        sentences[number].positions[:, RUN] = run
    return joined([sentences[number] for number in order])


def _first_paragraphs(page: Page, limit: int) -> Excerpt:
    parts = []
    for paragraph in page.paragraphs():
        parts.append(paragraph)
        limit -= len(paragraph.words)
        if limit <= 0:
            break
    return joined(parts)


def _title_and_top_paragraphs(page: Page, question: Counter[str]) -> Excerpt:
    paragraphs = list(page.paragraphs())
    f1 = _f1s(paragraphs, question)
    order = sorted(range(len(f1)), key=lambda number: (-f1[number], len(paragraphs[number].words)))
    top = order[:RANKED_PARAGRAPHS]
    return joined([page.paragraph(TITLE), *(paragraphs[number] for number in sorted(top))])


def choose(strategy: str, page: Page, question: Sequence[str], source: str, limit: int) -> Excerpt:
    """A passage of at most `limit` words, chosen without looking at the answer."""
    if strategy == "by_source":
        strategy = "best" if source == "zhidao" else "fused"
    if strategy == "best":
        (passage,) = best_recall([page], [question])
    elif strategy == "fused":
        passage = _first_paragraphs(page, limit)
    elif strategy == "ranked":
        passage = _title_and_top_paragraphs(page, Counter(question))
    else:  # "sorted"
        passage = reconstructed(page, [question])
    return passage.cut(0, limit)
