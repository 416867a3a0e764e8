"""Accuracy, and the confusion matrix."""

from collections.abc import Sequence

import numpy as np

from mrc_dist.formats.records import Record
from mrc_dist.tasks.interface import Scorer
from mrc_dist.tasks.opinion.formats import PLAIN_OPTIONS, SPELLINGS, read_question
from mrc_dist.tasks.opinion.schema import OpinionPrediction, OpinionReference
from mrc_dist.tasks.opinion.statements import CLASSES
from mrc_dist.tasks.schema import Labels

_OTHER = len(CLASSES)  # no prediction, or an option without a class


def _normalised(option: str | None) -> str | None:
    return option and " ".join(option.lower().split())


def _classes(prediction: OpinionPrediction | None, reference: OpinionReference) -> tuple[int, int]:
    """The right option's class, and the answer's."""
    classes = {_normalised(option): n for n, option in enumerate(reference["options"])}
    right, given = _normalised(reference["answers"][0]), _given(prediction, reference)
    return classes.get(right, _OTHER), classes.get(given, _OTHER)


def _given(prediction: OpinionPrediction | None, reference: OpinionReference) -> str | None:
    given = _normalised(prediction["answer"]) if prediction else ""
    is_plain = tuple(reference["options"]) == PLAIN_OPTIONS
    return SPELLINGS.get(given, given) if given and is_plain else given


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
        confusion = np.zeros((_OTHER + 1, _OTHER + 1))
        confusion[_classes(prediction, reference)] = 1
        is_right = _given(prediction, reference) == _normalised(reference["answers"][0])
        return np.array([is_right, *confusion.flat])

    def labels(self, prediction: OpinionPrediction, reference: OpinionReference) -> Labels:
        right, given = ((*CLASSES, None)[n] for n in _classes(prediction, reference))
        return {"answer": given, "references": [right]}

    def summarise(self, totals: np.ndarray, questions: int) -> dict[str, float]:
        return {"accuracy": 100 * float(totals[0]) / questions}

    def confusion(self, totals: np.ndarray) -> tuple[Sequence[str], np.ndarray]:
        return CLASSES, totals[1:].reshape(_OTHER + 1, -1).astype(int)
