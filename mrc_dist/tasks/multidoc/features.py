"""Optional numbers beside each passage word's embedding, each between 0 and 1."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

Passages = Sequence[list[str]]

WIDTHS = {"in_question": 2, "in_documents": 2, "edit": 1, "jaccard": 1}


def _in_question(passages: Passages, question: list[str]) -> list[tuple[float, ...]]:
    """Whether the question holds the word, and what share of its characters."""
    words, characters = set(question), set("".join(question))
    return [
        (word in words, sum(map(characters.__contains__, word)) / len(word))
        for passage in passages
        for word in passage
    ]


def _in_documents(passages: Passages, question: list[str]) -> list[tuple[float, ...]]:
    """How often the other passages hold the word, and on average its characters, as n/(n+1)."""
    rows: list[tuple[float, ...]] = []
    for number, passage in enumerate(passages):
        others = [word for n, other in enumerate(passages) if n != number for word in other]
        words, characters = Counter(others), Counter("".join(others))
        for word in passage:
            count, mean = words[word], sum(map(characters.__getitem__, word)) / len(word)
            rows.append((count / (count + 1), mean / (mean + 1)))
    return rows


def _windows(passages: Passages, question: list[str]) -> list[list[str]]:
    """Around each word, as many words as the question has."""
    width = max(len(question), 1)
    return [
        passage[max(start, 0) : start + width]
        for passage in passages
        for start in range(-(width // 2), len(passage) - width // 2)
    ]


def _edit(passages: Passages, question: list[str]) -> list[tuple[float, ...]]:
    asked = "".join(question)
    windows = map("".join, _windows(passages, question))
    return [(Levenshtein.normalized_distance(window, asked),) for window in windows]


def _jaccard(passages: Passages, question: list[str]) -> list[tuple[float, ...]]:
    asked = set(question)
    windows = map(set, _windows(passages, question))
    return [(1 - len(window & asked) / len(window | asked),) for window in windows]


_FEATURES: dict[str, Callable[[Passages, list[str]], list[tuple[float, ...]]]] = {
    "in_question": _in_question,
    "in_documents": _in_documents,
    "edit": _edit,
    "jaccard": _jaccard,
}


def word_features(names: Sequence[str], passages: Passages, question: list[str]) -> np.ndarray:
    """(words of all passages, total width of the named features)."""
    columns = [
        np.array(_FEATURES[name](passages, question), np.float16).reshape(-1, WIDTHS[name])
        for name in names
    ]
    return np.concatenate(columns, axis=1)
