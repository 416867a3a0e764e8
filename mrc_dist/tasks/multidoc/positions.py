"""Where a passage's words stand in the user's documents: an array of (words, COLUMNS).

The columns are document, paragraph, start and exclusive end within the paragraph, and *run*. The
words of one run follow each other in the text, so an answer takes them as one slice.
"""

from collections.abc import Sequence

import numpy as np

from mrc_dist.tasks.schema import Probabilities
from mrc_dist.tasks.spans import averaged_on_characters

COLUMNS = 5
DOCUMENT, PARAGRAPH, START, END, RUN = range(COLUMNS)
TITLE = -1  # the title's paragraph number
_STRIDE = 2**23  # more than a record has characters, and so more than it has paragraphs


def run_starts(positions: np.ndarray) -> np.ndarray:
    """The index of each run's first word. No row equals the prepended one, so 0 is among them."""
    changes = np.diff(positions[:, [DOCUMENT, PARAGRAPH, RUN]], axis=0, prepend=-2)
    return np.flatnonzero(changes.any(axis=1))


def averaged(members: Sequence[Probabilities]) -> Probabilities:
    """An ensemble's mean. Models that read different words are aligned in the documents' order."""
    mean = averaged_on_characters([m | {"offsets": _offsets(m["positions"])} for m in members])
    offsets = mean.pop("offsets")
    if "stretch" not in mean:  # all read the same words
        return mean | {"positions": members[0]["positions"]}
    # Runs that touch or overlap become one.
    runs = np.concatenate([_run_offsets(member["positions"]) for member in members])
    starts, ends = runs[runs[:, 0].argsort()].T
    after_gap = starts[1:] > np.maximum.accumulate(ends[:-1])
    run = np.searchsorted(starts[1:][after_gap], offsets[:, 0], "right")
    document, paragraph = np.divmod(offsets[:, 0] // _STRIDE, _STRIDE)
    positions = np.column_stack([document, paragraph + TITLE, offsets % _STRIDE, run])
    return mean | {"positions": positions}


def _offsets(positions: np.ndarray) -> np.ndarray:
    """(words, 2): start and end in one long text, where each paragraph takes _STRIDE characters."""
    paragraph = positions[:, DOCUMENT].astype(np.int64) * _STRIDE + positions[:, PARAGRAPH] - TITLE
    return paragraph[:, None] * _STRIDE + positions[:, [START, END]]


def _run_offsets(positions: np.ndarray) -> np.ndarray:
    offsets, firsts = _offsets(positions), run_starts(positions)
    lasts = np.roll(firsts, -1) - 1  # the word before the next run; -1 for the final run
    return np.column_stack([offsets[firsts, 0], offsets[lasts, 1]])
