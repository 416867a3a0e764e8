"""MAP, MRR and P@1 over the questions that have a right answer. Ties count against the model.

A search of a corpus is scored on all that it should find, whether or not the model was shown it.
"""

import math

import numpy as np

from mrc_dist.errors import UserError
from mrc_dist.formats.records import Record
from mrc_dist.tasks.interface import Scorer
from mrc_dist.tasks.selection.formats import read_question
from mrc_dist.tasks.selection.schema import Ranking, SelectionReference


class SelectionScorer(Scorer[SelectionReference, Ranking]):
    metrics = ("map", "mrr", "p_at_1")
    further_metrics = ("hit_at_3", "recall_at_20", "ndcg_at_10")  # of a search
    rule = "the passages in the order in which the search found them"
    missed_means = "its first candidate is wrong, or ties with a wrong one"

    def reference(self, record: Record) -> tuple[int | str, SelectionReference | None]:
        question = read_question(record)
        return question.id, question.reference()

    def measure(self, prediction: Ranking | None, reference: SelectionReference) -> np.ndarray:
        if "targets" in reference:
            return _of_search(prediction, reference["targets"])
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

    def summarise(self, totals: np.ndarray, questions: int) -> dict[str, float]:
        names = (*self.metrics, *self.further_metrics)
        return dict(zip(names, (100 * totals / questions).tolist(), strict=False))

    def counts_as_right(self, measured: np.ndarray) -> bool:
        return bool(measured[self.metrics.index("p_at_1")])

    def is_right(self, prediction: Ranking, reference: SelectionReference) -> bool:
        """The metric scores the whole ranking, so a later answer is judged by its own label."""
        if prediction.get("probability", math.inf) < max(prediction["probabilities"], default=0.0):
            return prediction["answer"] in reference["answers"]
        return super().is_right(prediction, reference)


def _of_search(prediction: Ranking | None, targets: list[list[int]]) -> np.ndarray:
    """A target counts at its first passage, and its further ones take no rank."""
    pairs = (
        zip(prediction["probabilities"], prediction["entries"], strict=True) if prediction else ()
    )
    sets = [*map(set, targets)]
    held = [(score, {n for n, one in enumerate(sets) if entry in one}) for score, entry in pairs]
    is_right, seen = list[bool](), set[int]()
    for _, own in sorted(held, key=lambda one: (-one[0], bool(one[1]))):
        is_right += [True] * len(own - seen) if own else [False]
        seen |= own
    if not seen:
        return np.zeros(6)
    ranks, places = 1 + np.flatnonzero(is_right), np.arange(1, len(targets) + 1)
    gains, ideal = (1 / np.log2(1 + one[one <= 10]) for one in (ranks, places))
    precision, recall = (places[: len(ranks)] / ranks).sum(), (ranks <= 20).sum()
    first, count = ranks[0], len(targets)
    return np.array(
        [
            precision / count,
            1 / first,
            first == 1,
            first <= 3,
            recall / count,
            gains.sum() / ideal.sum(),
        ]
    )
