"""Optional features, each between 0 and 1, that are appended to a passage word's embedding."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from mrc_dist.tasks.multidoc.passages import Excerpt
from mrc_dist.tasks.multidoc.positions import run_starts

Rows = list[tuple[float, ...]]  # one for each word of all passages

_LONGEST_QUESTION = 2000  # characters, for the edit distance, whose cost is quadratic
_SENTENCE_ENDS = frozenset("。！？!?；;….")


class Segmented(NamedTuple):
    question: list[str]
    type: str
    passages: Sequence[Excerpt]  # none is empty
    titles: Sequence[str]  # of their documents

    @property
    def words(self) -> list[str]:
        return [word for passage in self.passages for word in passage.words]


def found_in(words: list[str], others: list[str]) -> Rows:
    """For each word: whether `others` hold it, and what share of its characters."""
    whole, characters = set(others), set("".join(others))
    return [
        (word in whole, sum(map(characters.__contains__, word)) / (len(word) or 1))
        for word in words
    ]


def _in_documents(asked: Segmented) -> Rows:
    """How often the other passages hold the word, and on average its characters, as n/(n+1)."""
    rows: Rows = []
    words, characters = Counter(asked.words), Counter("".join(asked.words))
    for passage in (passage.words for passage in asked.passages):
        own_words, own = Counter(passage), Counter("".join(passage))
        others = {character: characters[character] - own[character] for character in own}
        for word in passage:
            count = words[word] - own_words[word]
            mean = sum(map(others.__getitem__, word)) / len(word)
            rows.append((count / (count + 1), mean / (mean + 1)))
    return rows


def _windows(asked: Segmented) -> list[list[str]]:
    """For each word, a window around it that is as long as the question."""
    width = max(len(asked.question), 1)
    return [
        passage[max(start, 0) : start + width]
        for passage in (passage.words for passage in asked.passages)
        for start in range(-(width // 2), len(passage) - width // 2)
    ]


def _edit(asked: Segmented) -> Rows:
    text = "".join(asked.question)[:_LONGEST_QUESTION]
    windows = map("".join, _windows(asked))
    return [(Levenshtein.normalized_distance(window, text),) for window in windows]


def _jaccard(asked: Segmented) -> Rows:
    words = set(asked.question)
    windows = map(set, _windows(asked))
    return [(1 - len(window & words) / len(window | words),) for window in windows]


def _layout(asked: Segmented) -> np.ndarray:
    """What a passage's words alone do not show, though answers tend to be whole paragraphs.

    Whether the word begins or ends a paragraph or a sentence, how early its paragraph is and how
    long, and how far it stands from each end of the passage.
    """
    rows = []
    for passage in asked.passages:
        places, firsts = np.arange(len(passage.words)), run_starts(passage.positions)
        paragraphs = np.searchsorted(firsts, places, "right") - 1
        begins = np.isin(places, firsts)
        stops = np.roll(begins, -1) | [word in _SENTENCE_ENDS for word in passage.words]
        sizes = [np.bincount(paragraphs)[paragraphs], places, places[::-1]]
        marks = [begins, np.roll(begins, -1), np.roll(stops, 1), stops, 1 / (1 + paragraphs)]
        rows.append(np.column_stack([*marks, *np.minimum(np.log1p(sizes) / 7, 1)]))
    return np.concatenate(rows)


def _topic(asked: Segmented) -> Rows:
    """The share of the question's characters in the word's paragraph and in its document's title.

    And that of the title's characters in the question.
    """
    rows: Rows = []
    question = set("".join(asked.question))
    for passage, text in zip(asked.passages, asked.titles, strict=True):
        title = set("".join(text.lower().split()))
        of_title = _share(question, title), _share(title, question)
        for start, stop in pairwise([*run_starts(passage.positions), len(passage.words)]):
            paragraph = set("".join(passage.words[start:stop]))
            rows += [(_share(question, paragraph), *of_title)] * (stop - start)
    return rows


def _share(characters: set[str], found: set[str]) -> float:
    return len(characters & found) / max(len(characters), 1)


def _type(asked: Segmented) -> Rows:
    """DuReader's two types of question that have short answers."""
    return [(asked.type == "ENTITY", asked.type == "YES_NO")] * len(asked.words)


# Each with its width.
_FEATURES: dict[str, tuple[Callable[[Segmented], Rows | np.ndarray], int]] = {
    "in_question": (lambda asked: found_in(asked.words, asked.question), 2),
    "in_documents": (_in_documents, 2),
    "edit": (_edit, 1),
    "jaccard": (_jaccard, 1),
    "layout": (_layout, 8),
    "topic": (_topic, 3),
    "type": (_type, 2),
}


def width_of(names: Sequence[str]) -> int:
    return sum(_FEATURES[name][1] for name in names)


def word_features(names: Sequence[str], asked: Segmented) -> np.ndarray:
    """(words of all passages, total width of the named features)."""
    if not asked.passages:
        return np.empty((0, width_of(names)), np.float16)
    return np.hstack([np.array(_FEATURES[name][0](asked), np.float16) for name in names])
