"""MAP, MRR and P@1 over the questions that have a right answer. Ties count against the model."""

import math

import numpy as np

from mrc_dist.errors import UserError
from mrc_dist.formats.records import Record
from mrc_dist.tasks.interface import Scorer
from mrc_dist.tasks.selection.formats import read_question
from mrc_dist.tasks.selection.schema import Ranking, SelectionReference


class SelectionScorer(Scorer[SelectionReference, Ranking]):
    metrics = ("map", "mrr", "p_at_1")
    missed_means = "its first candidate is wrong, or ties with a wrong one"

    def reference(self, record: Record) -> tuple[int | str, SelectionReference | None]:
        question = read_question(record)
        return question.id, question.reference()

    def measure(self, prediction: Ranking | None, reference: SelectionReference) -> np.ndarray:
        labels = np.array(reference["labels"], bool)
        if prediction is None or not labels.any():
            return np.zeros(3)
        scores = np.array(prediction["probabilities"], float)
        if len(scores) != len(labels):
            raise UserError(
                f"{prediction['id']} has {len(labels)} candidates, but {len(scores)} scores."
            )
        ranks = 1 + np.flatnonzero(labels[np.lexsort((labels, -scores))])  # of the right answers
        precisions = np.arange(1, len(ranks) + 1) / ranks
        return np.array([precisions.sum() / len(reference["answers"]), 1 / ranks[0], ranks[0] == 1])

    def counts_as_right(self, measured: np.ndarray) -> bool:
        return bool(measured[self.metrics.index("p_at_1")])

    def is_right(self, prediction: Ranking, reference: SelectionReference) -> bool:
        """The metric scores the whole ranking, so a later answer is judged by its own label."""
        if prediction.get("probability", math.inf) < max(prediction["probabilities"], default=0.0):
            return prediction["answer"] in reference["answers"]
        return super().is_right(prediction, reference)
