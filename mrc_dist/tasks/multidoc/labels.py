"""Span labels for free-text answers: the span with the best word F1 against any answer."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

SEARCHED_WORDS = 1000  # of each passage; the search's cost is quadratic


class Label(NamedTuple):
    passage: int
    start: int
    end: int  # inclusive
    f1: float


def best_label(passages: Sequence[Sequence[str]], answers: Sequence[Sequence[str]]) -> Label | None:
    """Ties go to the earliest passage, the earliest start, then the latest end."""
    labels = [
        Label(number, *span)
        for answer in map(Counter, answers)
        for number, words in enumerate(passages)
        if (span := _best_span(words[:SEARCHED_WORDS], answer))
    ]
    return max(labels, key=lambda s: (s.f1, -s.passage, -s.start, s.end), default=None)


def _best_span(words: Sequence[str], answer: Counter[str]) -> tuple[int, int, float] | None:
    """The best span begins and ends on an answer's word, so only those *hits* are compared.

    A hit adds to a span's overlap unless the span already holds that word as often as the
    answer does. That is so if the span starts at or before the hit's `surplus_from`.
    """
    positions = [position for position, word in enumerate(words) if word in answer]
    if not positions:
        return None
    hits_by_word: dict[str, list[int]] = {}
    surplus_from = []
    for hit, position in enumerate(positions):
        word = words[position]
        earlier = hits_by_word.setdefault(word, [])
        surplus_from.append(earlier[-answer[word]] if len(earlier) >= answer[word] else -1)
        earlier.append(hit)
    hits = np.arange(len(positions))
    # The next three are (first hit, last hit) of a span.
    overlap = ((hits >= hits[:, None]) & (np.array(surplus_from) < hits[:, None])).cumsum(axis=1)
    lengths = np.maximum(np.array(positions) - np.array(positions)[:, None] + 1, 1)
    half_f1 = overlap / (lengths + answer.total())
    # Rounding decides some ties, so the closest spans are scored as the official script does.
    first, last = np.nonzero(half_f1 >= half_f1.max() - 1e-12)
    precision = overlap[first, last] / lengths[first, last]
    recall = overlap[first, last] / answer.total()
    f1 = 2 * precision * recall / (precision + recall)
    best = np.lexsort((-last, first, -f1))[0]
    return positions[first[best]], positions[last[best]], float(f1[best])
