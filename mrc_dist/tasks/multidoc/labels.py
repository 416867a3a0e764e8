"""Span labels for free-text answers: the spans with the best word F1 against any answer."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from mrc_dist.tasks.multidoc.schema import MultidocTrain

SEARCHED_WORDS = 1000  # of each passage; the search's cost is quadratic
_GOOD = 0.7  # of the best span's F1
_MOST_REPEATS = 10  # of one answer in one passage
_ROUNDING = 1e-6  # more than that of an F1 in fp32


class SpanLabel(NamedTuple):
    passage: int
    start: int
    end: int  # inclusive
    f1: float


def overlap(words: Sequence[str], target: Counter[str]) -> int:
    """How many of the words `target` holds, each at most as often as it does."""
    shared = Counter(filter(target.__contains__, words))
    return sum([n if n < target[word] else target[word] for word, n in shared.items()])


def best_label(
    passages: Sequence[Sequence[str]], answers: Sequence[Sequence[str]]
) -> SpanLabel | None:
    """Ties go to the earliest passage, the earliest start, then the latest end.

    At best a span is just the words that its passage shares with the answer. Pairs of the two are
    searched in the order of that F1, until none that is left can win.
    """
    pairs = [
        (2 * shared / (shared + answer.total()), number, answer)
        for answer in map(Counter, answers)
        for number, words in enumerate(passages)
        if words and (shared := overlap(words[:SEARCHED_WORDS], answer))
    ]
    labels: list[SpanLabel] = []
    best_f1 = 0.0
    for bound, number, answer in sorted(pairs, key=lambda pair: -pair[0]):
        if bound < best_f1 - _ROUNDING:
            break
        labels.append(SpanLabel(number, *_best_span(passages[number][:SEARCHED_WORDS], answer)))
        best_f1 = max(best_f1, labels[-1].f1)
    return max(labels, key=lambda s: (s.f1, -s.passage, -s.start, s.end), default=None)


def good_labels(
    passages: Sequence[Sequence[str]], answers: Sequence[Sequence[str]], best_f1: float
) -> list[SpanLabel]:
    """Each place where a passage matches an answer nearly as well as the best label does.

    A place is its best span. The spans that overlap it would only blur its two ends.
    """
    f1s: dict[tuple[int, int, int], float] = {}
    least = _GOOD * best_f1
    for answer, (number, words) in product(map(Counter, answers), enumerate(passages)):
        gaps = [(0, min(len(words), SEARCHED_WORDS))]
        for left, right in islice(gaps, 2 * _MOST_REPEATS):  # it grows meanwhile
            shared = overlap(words[left:right], answer)
            if shared and 2 * shared / (shared + answer.total()) >= least:
                start, end, f1 = _best_span(words[left:right], answer)
                if f1 >= least:
                    place = number, left + start, left + end
                    f1s[place] = max(f1, f1s.get(place, 0))
                    gaps += [(left, left + start), (left + end + 1, right)]
    return [SpanLabel(*place, f1) for place, f1 in sorted(f1s.items())]


def span_targets(example: MultidocTrain) -> np.ndarray:
    """(words, 2): how the label divides among starts and among ends. Zeros if it has no span."""
    targets = np.zeros((example["length"], 2), np.float32)
    if span := example["span"]:
        spans = example.get("spans") or [(span[0], span[1], 1.0)]
        total = sum(f1 for _, _, f1 in spans)
        for first, last, f1 in spans:
            targets[[first, last], [0, 1]] += f1 / total
    return targets


def _best_span(words: Sequence[str], answer: Counter[str]) -> tuple[int, int, float]:
    """The best span begins and ends on an answer's word, so only those *hits* are compared.

    A hit adds to a span's overlap unless the span already holds that word as often as the
    answer does. That is so if the span starts at or before the hit's `surplus_from`.
    """
    positions = [position for position, word in enumerate(words) if word in answer]
    hits_by_word: dict[str, list[int]] = {}
    surplus_from = []
    for hit, position in enumerate(positions):
        word = words[position]
        earlier = hits_by_word.setdefault(word, [])
        surplus_from.append(earlier[-answer[word]] if len(earlier) >= answer[word] else -1)
        earlier.append(hit)
    hits, places = np.arange(len(positions), dtype=np.int16), np.array(positions, np.int16)
    firsts, size = hits[:, None], answer.total()
    # The next four are (first hit, last hit) of a span.
    adds = (hits >= firsts) & (np.array(surplus_from, np.int16) < firsts)
    shared = adds.cumsum(axis=1, dtype=np.int16)
    lengths = np.maximum(places - places[:, None] + 1, 1)
    half_f1 = shared / (lengths + np.float32(size))
    # Rounding decides some ties, so the closest spans are scored as the official script does.
    first, last = np.divmod(np.flatnonzero(half_f1 >= half_f1.max() - _ROUNDING), len(hits))
    precision = shared[first, last] / lengths[first, last]
    recall = shared[first, last] / size
    f1 = 2 * precision * recall / (precision + recall)
    best = np.lexsort((-last, first, -f1))[0]
    return positions[first[best]], positions[last[best]], float(f1[best])
