"""Start and end probabilities: the best span, and their mean over members that cut differently."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d

from mrc_dist.tasks.protocol import Probabilities

NOT_CHOSEN, CUT_OFF, WRONG_SPAN = "passage not chosen", "answer cut off", "wrong span"


def best_span(start: np.ndarray, end: np.ndarray, longest: int) -> tuple[float, int, int]:
    """The greatest start[i] × end[j] with i ≤ j < i + longest, in linear time; then i and j."""
    width = min(longest, len(start))
    best_start = maximum_filter1d(start, width, mode="constant", origin=(width - 1) // 2)
    joint = best_start.astype(np.float64) * end
    last = int(joint.argmax())
    earliest = max(last - width + 1, 0)
    return float(joint[last]), earliest + int(start[earliest : last + 1].argmax()), last


def averaged_on_characters(members: Sequence[Probabilities]) -> Probabilities:
    """Each member has `offsets` (tokens, 2), and a `start` and an `end` for each token.

    Where offsets differ, the text is cut at every member's boundaries. `stretch` is then how
    many of those parts one of the first member's tokens holds, on average.
    """
    offsets = members[0]["offsets"]
    if all(np.array_equal(member["offsets"], offsets) for member in members):
        means = {key: np.mean([m[key] for m in members], axis=0) for key in ("start", "end")}
        return means | {"offsets": offsets}
    tokens = np.concatenate([member["offsets"] for member in members])
    cuts = np.unique(tokens)
    firsts, stops = np.searchsorted(cuts, tokens).T
    real = firsts < stops
    firsts, stops = firsts[real], stops[real]
    opened = np.bincount(firsts, minlength=len(cuts)) - np.bincount(stops, minlength=len(cuts))
    parts = np.flatnonzero(opened.cumsum())
    averaged = {"offsets": np.stack([cuts[parts], cuts[parts + 1]], axis=1)}
    for key, places in (("start", firsts), ("end", stops - 1)):
        values = np.concatenate([member[key] for member in members])[real]
        averaged[key] = np.bincount(places, values, len(cuts))[parts] / len(members)
    own = (stops - firsts)[: len(offsets)]
    return averaged | {"stretch": np.array(own.mean() if len(own) else 1.0)}


def inside(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """For each token, the probability that the answer starts no later and ends no earlier."""
    return start.cumsum() * end[::-1].cumsum()[::-1]


def shades(offsets: np.ndarray, shares: np.ndarray) -> list[tuple[int, int, float]]:
    rows = zip(offsets.tolist(), shares.tolist(), strict=True)
    return sorted((start, end, round(share, 2)) for (start, end), share in rows if share >= 0.02)
