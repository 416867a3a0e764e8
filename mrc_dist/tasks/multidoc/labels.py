"""Span labels for free-text answers: the span with the best word F1 against any answer."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

SEARCHED_WORDS = 1000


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
    answer does, that is, unless it starts at or before the hit's `surplus_from`.
    """
    positions = [position for position, word in enumerate(words) if word in answer]
    if not positions:
        return None
    earlier: dict[str, list[int]] = {}
    surplus_from = []
    for hit, position in enumerate(positions):
        word = words[position]
        seen = earlier.setdefault(word, [])
        surplus_from.append(seen[-answer[word]] if len(seen) >= answer[word] else -1)
        seen.append(hit)
    hits, places = np.arange(len(positions)), np.array(positions)
    # (first hit, last hit)
    common = ((hits >= hits[:, None]) & (np.array(surplus_from) < hits[:, None])).cumsum(1)
    lengths = np.maximum(places - places[:, None] + 1, 1)
    # Rounding decides some ties, so the close calls are computed as the official script does.
    quick = common / (lengths + answer.total())
    first, last = np.nonzero(quick >= quick.max() - 1e-12)
    precision = common[first, last] / lengths[first, last]
    recall = common[first, last] / answer.total()
    f1 = 2 * precision * recall / (precision + recall)
    best = np.lexsort((-last, first, -f1))[0]
    return positions[first[best]], positions[last[best]], float(f1[best])
