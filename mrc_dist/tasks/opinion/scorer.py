"""Accuracy, and the confusion matrix."""

from collections.abc import Sequence

import numpy as np

from mrc_dist.formats.records import Record
from mrc_dist.tasks.interface import Scorer
from mrc_dist.tasks.opinion.formats import PLAIN_OPTIONS, SPELLINGS, read_question
from mrc_dist.tasks.opinion.schema import OpinionPrediction, OpinionReference
from mrc_dist.tasks.opinion.statements import CLASSES

_OTHER = len(CLASSES)  # no prediction, or an option without a class


def _normalised(option: str | None) -> str | None:
    return option and " ".join(option.lower().split())


class OpinionScorer(Scorer[OpinionReference, OpinionPrediction]):
    metrics = ("accuracy",)
    missed_means = "the likeliest option is not the right one"

    def reference(self, record: Record) -> tuple[int | str, OpinionReference | None]:
        question = read_question(record)
        return question.id, question.reference()

    def measure(
        self, prediction: OpinionPrediction | None, reference: OpinionReference
    ) -> np.ndarray:
        """Whether it is right, then a flat confusion matrix with a single 1."""
        right = _normalised(reference["answers"][0])
        given = _normalised(prediction["answer"]) if prediction else ""
        if given and tuple(reference["options"]) == PLAIN_OPTIONS:
            given = SPELLINGS.get(given, given)
        classes = {_normalised(option): n for n, option in enumerate(reference["options"])}
        confusion = np.zeros((_OTHER + 1, _OTHER + 1))
        confusion[classes.get(right, _OTHER), classes.get(given, _OTHER)] = 1
        return np.array([given == right, *confusion.flat])

    def summarise(self, totals: np.ndarray, questions: int) -> dict[str, float]:
        return {"accuracy": 100 * float(totals[0]) / questions}

    def confusion(self, totals: np.ndarray) -> tuple[Sequence[str], np.ndarray]:
        return CLASSES, totals[1:].reshape(_OTHER + 1, -1).astype(int)
