"""Where a passage's words stand in the user's documents: an array of (words, COLUMNS).

The columns are document, paragraph, start and exclusive end within the paragraph, and *run*. The
words of one run follow each other in the text, so an answer takes them as one slice.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mrc_dist.tasks.schema import Probabilities
from mrc_dist.tasks.spans import STRIDE, averaged_on_characters, long_offsets
from mrc_dist.text.cleaning import clean_text

COLUMNS = 5
DOCUMENT, PARAGRAPH, START, END, RUN = range(COLUMNS)
TITLE = -1  # the title's paragraph number


def run_starts(positions: np.ndarray) -> np.ndarray:
    """The index of each run's first word. No row equals the prepended one, so 0 is among them."""
    changes = np.diff(positions[:, [DOCUMENT, PARAGRAPH, RUN]], axis=0, prepend=-2)
    return np.flatnonzero(changes.any(axis=1))


def runs(positions: np.ndarray) -> np.ndarray:
    """(runs, 4): each one's document, paragraph, start and end."""
    firsts = run_starts(positions)
    lasts = np.roll(firsts, -1) - 1  # the word before the next run; -1 for the final run
    return np.column_stack([positions[firsts, :END], positions[lasts, END]])


class Spelled(NamedTuple):
    """Words as ROUGE-L sees them: their characters end to end, without whitespace."""

    text: str
    bounds: np.ndarray  # (words + 1,): where each begins, and where the last one ends

    def between(self, first: int, last: int) -> str:
        return self.text[self.bounds[first] : self.bounds[last + 1]]


def spelled(positions: np.ndarray, text_of: Callable[[int, int], str], cleaning: bool) -> Spelled:
    """`text_of` gives a document's paragraph."""
    words = []
    for first, stop in pairwise([*run_starts(positions), len(positions)]):
        text = text_of(*positions[first, [DOCUMENT, PARAGRAPH]].tolist())
        # From one word's end to the next one's, since an encoder's tokens may share a character.
        ends = [positions[first, START], *positions[first:stop, END].tolist()]
        words += [text[start:end] for start, end in pairwise(ends)]
    words = ["".join((clean_text(word) if cleaning else word).split()) for word in words]
    return Spelled("".join(words), np.cumsum([0, *map(len, words)]))


def by_document(probabilities: Probabilities, *keys: str) -> Iterator[list[np.ndarray]]:
    """Each document's positions, and its rows of those keys."""
    documents = probabilities["positions"][:, DOCUMENT]
    for left, right in pairwise([*np.flatnonzero(np.diff(documents, prepend=-1)), len(documents)]):
        yield [probabilities[key][left:right] for key in ("positions", *keys)]


def averaged(members: Sequence[Probabilities]) -> Probabilities:
    """An ensemble's mean. Models that read different words are aligned in the documents' order."""
    mean = averaged_on_characters([m | {"offsets": word_offsets(m["positions"])} for m in members])
    offsets = mean.pop("offsets")
    if "stretch" not in mean:  # all read the same words
        return mean | {"positions": members[0]["positions"]}
    # Runs that touch or overlap become one.
    read = np.concatenate([word_offsets(runs(member["positions"])) for member in members])
    starts, ends = read[read[:, 0].argsort()].T
    after_gap = starts[1:] > np.maximum.accumulate(ends[:-1])
    run = np.searchsorted(starts[1:][after_gap], offsets[:, 0], "right")
    document, paragraph = np.divmod(offsets[:, 0] // STRIDE, STRIDE)
    positions = np.column_stack([document, paragraph + TITLE, offsets % STRIDE, run])
    return mean | {"positions": positions}


def word_offsets(positions: np.ndarray) -> np.ndarray:
    return long_offsets(positions[:, DOCUMENT], positions[:, PARAGRAPH], positions[:, [START, END]])
