"""The span with the highest ROUGE-L, which no reader of the same words can beat."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mrc_dist.tasks.multidoc.positions import Spelled
from mrc_dist.tasks.multidoc.scorer import GAMMA, characters, code_points, f_measure

_LONGEST_REFERENCE = 2000  # characters that are looked for; the cost is this times the text's
_STARTS_AT_ONCE = 128


class Ceiling(NamedTuple):
    rouge_l: float
    first: int
    last: int  # inclusive, and before `first` if no word has anything in common with a reference


def ceilings(texts: Sequence[Spelled], references: Sequence[str]) -> list[Ceiling]:
    """Each text's best span of whole words. Ties go to the earliest start and end.

    Only the characters that a reference holds can match. We call those *hits*.
    """
    wanted = [code_points(characters(one)[:_LONGEST_REFERENCE]) for one in references]
    codes = code_points("".join(one.text for one in texts))
    is_hit = np.isin(codes, np.concatenate(wanted))
    thresholds = [(_thresholds(codes[is_hit], one), len(one)) for one in wanted]
    hits_before = np.concatenate([[0], is_hit.cumsum(dtype=np.int32)])
    offsets = np.cumsum([0, *(len(one.text) for one in texts)])
    return [
        _best_span(one.bounds, hits_before[offset + one.bounds], thresholds)
        for one, offset in zip(texts, offsets, strict=False)
    ]


def _thresholds(text: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """For each k, the first start from which character k lengthens the common subsequence.

    So the LCS of the reference and text[i:j] is the number of k in range(i, j) whose threshold is
    at most i. This is the all-substrings LCS of Alves, Cáceres and Song, one row at a time.
    """
    thresholds = np.arange(1, len(text) + 1)
    for character in reference:
        matches = text == character
        shift = matches.cumsum() * (len(text) + 1)  # restarts the running minimum at each match
        least = np.where(shift, np.minimum.accumulate(thresholds - shift) + shift, 0)
        left = np.concatenate([[0], least])[:-1]
        thresholds = np.where(matches, left, np.maximum(left, thresholds))
    return thresholds


def _best_span(
    bounds: np.ndarray, hits: np.ndarray, thresholds: list[tuple[np.ndarray, int]]
) -> Ceiling:
    """`bounds` and `hits` count the characters and the hits before each word, and after all."""
    words = np.flatnonzero(np.diff(hits))  # the best span begins and ends on a word with a hit
    best, longest = Ceiling(0.0, 0, -1), max(size for _, size in thresholds)
    for block in range(0, len(words), _STARTS_AT_ONCE):
        firsts, lasts = words[block : block + _STARTS_AT_ONCE], words[block:]
        # A longer span loses even if it holds all of a reference.
        reach = longest * ((1 + GAMMA**2) / max(best.rouge_l, 0.01) - GAMMA**2)
        lasts = lasts[: np.searchsorted(bounds[lasts], bounds[firsts[-1]] + reach, "right")]
        lengths = np.maximum(bounds[lasts + 1] - bounds[firsts, None], 1)  # (firsts, lasts)
        starts, inside = hits[firsts, None], np.arange(hits[firsts[0]], hits[lasts[-1] + 1])
        most = recall = np.zeros(lengths.shape)
        for of_reference, size in thresholds:
            adds = (of_reference[inside] <= starts) & (inside >= starts)
            common = adds.cumsum(axis=1, dtype=np.int16)[:, hits[lasts + 1] - 1 - inside[0]]
            most, recall = np.maximum(most, common), np.maximum(recall, common / size)
        scores = f_measure(most / lengths, recall)
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        if scores[row, column] > best.rouge_l:
            best = Ceiling(float(scores[row, column]), int(firsts[row]), int(lasts[column]))
    return best
