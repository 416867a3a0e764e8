"""Start and end probabilities: the best spans, and their mean over an ensemble's models."""

import heapq
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mrc_dist.numerics import running_maximum
from mrc_dist.tasks.schema import Probabilities

STRIDE = 2**23  # more than a record has characters, and so more than it has paragraphs
_SPANS_PER_ANSWER = 4  # that are looked at, since some repeat a better one's words


def long_offsets(
    passage: np.ndarray, paragraph: np.ndarray | int, offsets: np.ndarray
) -> np.ndarray:
    """(tokens, 2) in one long text, where each paragraph of each passage takes STRIDE characters.

    A title is paragraph -1.
    """
    number = passage.astype(np.int64) * STRIDE + paragraph + 1
    return number[:, None] * STRIDE + offsets


def best_span(start: np.ndarray, end: np.ndarray, longest: int) -> tuple[float, int, int]:
    """The greatest start[i] × end[j] with i ≤ j < i + longest, and its i and j."""
    width = min(longest, len(start))
    joint = running_maximum(start, width).astype(np.float64) * end
    last = int(joint.argmax())
    earliest = max(last - width + 1, 0)
    return float(joint[last]), earliest + int(start[earliest : last + 1].argmax()), last


def _best_of_several(starts: np.ndarray, ends: np.ndarray, longest: int) -> tuple[float, int, int]:
    """The same for (tokens, models): the greatest mean of the models' products."""
    width = min(longest, len(starts))
    following = sliding_window_view(np.pad(ends, ((0, width - 1), (0, 0))), width, axis=0)
    joint = np.einsum("tm,tmw->tw", starts.astype(np.float64), following) / starts.shape[1]
    first, further = divmod(int(joint.argmax()), width)
    return float(joint[first, further]), first, first + further


def best_spans(
    start: np.ndarray, end: np.ndarray, longest: int, answers: int
) -> Iterator[tuple[float, int, int]]:
    """Enough spans for that many answers, the best first. None overlaps another.

    If `start` and `end` have a column for each of several models, whole spans are averaged.
    """
    gaps, best = [(0, len(start))], best_span if start.ndim == 1 else _best_of_several
    waiting: list[tuple[float, int, int, int, int]] = []  # the best span of each gap, and the gap
    for _ in range(1 + (answers - 1) * _SPANS_PER_ANSWER):
        for left, right in gaps:
            if left < right:
                probability, first, last = best(start[left:right], end[left:right], longest)
                heapq.heappush(waiting, (-probability, left + first, left + last, left, right))
        if not waiting:
            return
        negated, first, last, left, right = heapq.heappop(waiting)
        yield -negated, first, last
        gaps = [(left, first), (last + 1, right)]


def averaged_on_characters(members: Sequence[Probabilities]) -> Probabilities:
    """`start` and `end` are the means. `starts` and `ends` keep a column for each model."""
    each = _aligned(members)
    means = {key: each[key].mean(axis=0) for key in ("start", "end")}
    return each | means | {"starts": each["start"].T, "ends": each["end"].T}


def _aligned(members: Sequence[Probabilities]) -> Probabilities:
    """Each model gives `offsets` (tokens, 2), and a `start` and an `end` for each token.

    Returns these with a row of `start` and of `end` for each model. If the models tokenize
    differently, the text is split into parts at every model's boundaries. `stretch` is then the
    mean number of parts in one of the first model's tokens.
    """
    offsets = members[0]["offsets"]
    if all(np.array_equal(member["offsets"], offsets) for member in members):
        rows = {key: np.stack([member[key] for member in members]) for key in ("start", "end")}
        return rows | {"offsets": offsets}
    tokens = np.concatenate([member["offsets"] for member in members])
    owners = np.repeat(range(len(members)), [len(member["offsets"]) for member in members])
    bounds = np.unique(tokens)  # part i lies between bounds[i] and bounds[i + 1]
    firsts, stops = np.searchsorted(bounds, tokens).T  # a token covers the parts [first, stop)
    not_empty = firsts < stops
    firsts, stops, owners = firsts[not_empty], stops[not_empty], owners[not_empty]
    change = np.bincount(firsts, minlength=len(bounds)) - np.bincount(stops, minlength=len(bounds))
    parts = np.flatnonzero(change.cumsum())  # those that a token covers
    each = {"offsets": np.stack([bounds[parts], bounds[parts + 1]], axis=1)}
    for key, part_of_token in (("start", firsts), ("end", stops - 1)):
        values = np.concatenate([member[key] for member in members])[not_empty]
        sums = np.zeros((len(members), len(bounds)))
        np.add.at(sums, (owners, part_of_token), values)
        each[key] = sums[:, parts]
    sizes = (stops - firsts)[: len(offsets)]
    return each | {"stretch": np.array(sizes.mean() if len(sizes) else 1.0)}
