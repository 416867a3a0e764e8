"""The spans with the best expected ROUGE-L, if a reader's probabilities draw the reference.

A span gains from every likely one that shares its text, in any document. So this prefers what
several documents say, and covers two likely places at once where that costs little.
"""

from collections.abc import Iterator

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import LCSseq

from mrc_dist.tasks.multidoc.positions import DOCUMENT, Spelled, run_starts
from mrc_dist.tasks.multidoc.scorer import f_measure

_DRAWS = 128
_CANDIDATES = 32  # the likeliest of the draws
# Starts and ends are scored apart, which pairs one paragraph's start with another's end far too
# often: nine in ten of DuReader's best spans stay within a paragraph.
_ACROSS_PARAGRAPHS = 0.1
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly between 0 and 1


def expected_spans(
    positions: np.ndarray, words: Spelled, start: np.ndarray, end: np.ndarray, longest: int
) -> Iterator[tuple[float, int, int]]:
    """Each span's expected ROUGE-L, and its first and last word. The best comes first.

    None overlaps a better one. `start` and `end` may have a column for each of several models.
    """
    start, end = (one.reshape(len(positions), -1).astype(np.float64) for one in (start, end))
    spans, times = np.unique(_drawn(positions, start, end, longest), axis=0, return_counts=True)
    likelihoods = (start[spans[:, 0]] * end[spans[:, 1]]).mean(axis=1)
    candidates = np.argsort(-likelihoods, kind="stable")[:_CANDIDATES]
    texts = [words.between(first, last) for first, last in spans.tolist()]
    common = process.cdist([texts[n] for n in candidates], texts, scorer=LCSseq.similarity)
    lengths = np.maximum(list(map(len, texts)), 1)
    expected = f_measure(common / lengths[candidates, None], common / lengths) @ times / _DRAWS
    taken = np.zeros(len(positions), bool)
    for number in np.argsort(-expected, kind="stable"):
        first, last = spans[candidates[number]].tolist()
        if not taken[first : last + 1].any():
            taken[first : last + 1] = True
            yield min(float(expected[number]), 1.0), first, last


def _drawn(positions: np.ndarray, start: np.ndarray, end: np.ndarray, longest: int) -> np.ndarray:
    """(draws, 2): a model and a start, then one of that model's ends within reach of the start.

    The draws are evenly spaced quantiles, so the same probabilities give the same answer.
    """
    count, steps = len(positions), np.arange(_DRAWS) + 0.5
    starts = start.T.cumsum()
    models, firsts = np.divmod(np.searchsorted(starts, steps / _DRAWS * starts[-1]), count)
    reach = firsts[:, None] + np.arange(min(longest, count))  # (draws, longest)
    lasts, documents = np.minimum(reach, count - 1), positions[:, DOCUMENT]
    run = np.searchsorted(run_starts(positions), np.arange(count), "right")
    weights = np.where(run[lasts] == run[firsts, None], 1.0, _ACROSS_PARAGRAPHS)
    weights *= (reach < count) & (documents[lasts] == documents[firsts, None])
    ends = (weights * end[lasts, models[:, None]]).cumsum(axis=1)
    further = (ends < (steps * _GOLDEN_RATIO % 1)[:, None] * ends[:, -1:]).sum(axis=1)
    return np.column_stack([firsts, firsts + further])
