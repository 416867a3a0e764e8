"""Which questions are evidence for a promise: labelled, distinct, and not trained on."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from mrc_dist.shards.asked import Asked

UNLABELLED = "no answer is given"
REPEATED = "an earlier row asks the same"
TRAINED = "the model was trained on the question"
_MOST_PASSAGES = 10  # on which one question counts
FEWEST_WORDINGS = 25  # of the questions, so that no promise rests on a few asked of many passages


class Evidence:
    """Sees a stream of questions. `trained` holds what `read_asked` gave."""

    def __init__(self, trained: Iterable[np.ndarray] = ()) -> None:
        self._trained, self._seen = defaultdict[int, set[int]](set), defaultdict[int, set[int]](set)
        for text, passage in (row for hashes in trained for row in hashes.tolist()):
            self._trained[text].add(passage)
        self.admitted = 0
        self.left_out = Counter[str]()  # by cause

    @property
    def wordings(self) -> int:
        return sum(map(bool, self._seen.values()))

    def admits(self, asked: Asked, is_labelled: bool) -> bool:
        text, passage = asked
        trained, seen = self._trained.get(text, set()), self._seen[text]
        if not is_labelled:
            self.left_out[UNLABELLED] += 1
        elif trained and (not passage or trained & {0, passage}):
            self.left_out[TRAINED] += 1
        elif passage in seen or len(seen) >= _MOST_PASSAGES:
            self.left_out[REPEATED] += 1
        else:
            seen.add(passage)
            self.admitted += 1
            return True
        return False
