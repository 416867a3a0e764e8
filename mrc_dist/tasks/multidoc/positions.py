"""Where a passage's words stand in the user's documents, as rows of five numbers.

They are document, paragraph, start and end within the paragraph, and *run*: words of one run
follow each other in the text, so an answer takes them as one slice.
"""

from collections.abc import Sequence

import numpy as np

from mrc_dist.tasks.protocol import Probabilities
from mrc_dist.tasks.spans import averaged_on_characters

TITLE = -1  # stands where a paragraph's number would
COLUMNS = 5
_TEXT = 2**23  # more than a record's characters, and so than its paragraphs


def run_starts(positions: np.ndarray) -> np.ndarray:
    changes = np.diff(positions[:, [0, 1, 4]], axis=0, prepend=[[-2] * 3])
    return np.flatnonzero(changes.any(axis=1))


def averaged(members: Sequence[Probabilities]) -> Probabilities:
    """Members that read other words, or other passages, meet on the text in page order."""
    found = averaged_on_characters([m | {"offsets": _offsets(m["positions"])} for m in members])
    offsets = found.pop("offsets")
    if "stretch" not in found:
        return found | {"positions": members[0]["positions"]}
    runs = np.concatenate([_runs(member["positions"]) for member in members])
    runs = runs[runs[:, 0].argsort()]
    apart = runs[1:, 0] > np.maximum.accumulate(runs[:-1, 1])
    run = np.searchsorted(runs[1:, 0][apart], offsets[:, 0], "right")
    document, paragraph = np.divmod(offsets[:, 0] // _TEXT, _TEXT)
    return found | {
        "positions": np.column_stack([document, paragraph + TITLE, offsets % _TEXT, run])
    }


def _offsets(positions: np.ndarray) -> np.ndarray:
    """As if all paragraphs were one text."""
    text = positions[:, :1].astype(np.int64) * _TEXT + positions[:, 1:2] - TITLE
    return text * _TEXT + positions[:, 2:4]


def _runs(positions: np.ndarray) -> np.ndarray:
    offsets, starts = _offsets(positions), run_starts(positions)
    return np.column_stack([offsets[starts, 0], offsets[np.roll(starts, -1) - 1, 1]])
