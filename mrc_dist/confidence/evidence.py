"""Which questions are evidence for a promise: labelled, distinct, and not trained on."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from mrc_dist.confidence.counting import FEWEST_QUESTIONS
from mrc_dist.errors import UserError
from mrc_dist.shards.asked import QuestionHashes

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

    def admits(self, asked: QuestionHashes, is_labelled: bool) -> bool:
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

    def require_enough(self) -> None:
        """What is left of a training file is what training could not use, and no fair sample."""
        trained = self.left_out[TRAINED]
        if trained > self.admitted / 3:
            raise UserError(
                f"The model was trained on {trained:,} of these {trained + self.admitted:,} "
                "questions, so they say nothing of its precision. Calibrate on others."
            )
        if self.admitted < FEWEST_QUESTIONS:
            refusal = (
                f"{self.admitted:,} questions with answers are too few to calibrate on, or to "
                f"promise a precision. It takes {FEWEST_QUESTIONS} distinct ones, and a few "
                "hundred are better."
            )
            raise UserError(" ".join([refusal, *left_out(self.left_out)]))
        if self.wordings < FEWEST_WORDINGS:
            raise UserError(
                f"The rows ask only {self.wordings} distinct questions, of different passages. "
                f"That is too few to promise a precision: it takes {FEWEST_WORDINGS}."
            )


def left_out(counts: Mapping[str, int]) -> list[str]:
    """A sentence for each cause."""
    sentences = []
    for cause, count in sorted(counts.items()):
        sentences.append(f"{count:,} {'rows are' if count > 1 else 'row is'} left out: {cause}.")
        if cause == UNLABELLED:
            sentences[-1] += " In extractive, write [] as the answer to mark a row unanswerable."
    return sentences
