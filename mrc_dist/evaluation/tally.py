"""Adds up a task's metrics over questions."""

from collections import Counter
from collections.abc import Sequence
from typing import cast

import numpy as np

from mrc_dist.store.schemas import Scores
from mrc_dist.tasks.interface import Scorer
from mrc_dist.tasks.schema import Prediction, Reference


class Tally:
    """Scores a stream of predictions, overall and by group, in constant memory."""

    def __init__(self, scorer: Scorer, unreadable: int = 0) -> None:
        self._scorer = scorer
        self._totals: dict[tuple[str, ...], np.ndarray] = {}
        self._counts: Counter[tuple[str, ...]] = Counter()  # questions by (kind, name); () is all
        self._unscored: Counter[str] = Counter()
        self.add_unreadable(unreadable)

    def add_unreadable(self, records: int = 1) -> None:
        """A skipped record counts as a question that scored nothing."""
        self._counts[()] += records
        self._unscored["skipped"] += records

    def add(self, prediction: Prediction | None, reference: Reference | None) -> None:
        """A question without a reference is counted apart."""
        if reference is None:
            self._unscored["unlabelled"] += 1
        else:
            self.add_measured(self._scorer.measure(prediction, reference), reference)

    def add_measured(self, measured: np.ndarray, reference: Reference) -> None:
        for group in [(), *self._scorer.groups(reference).items()]:
            self._totals[group] = self._totals.get(group, 0) + measured
            self._counts[group] += 1

    def scores(self) -> Scores | None:
        """None if no question had a reference."""
        if not self._totals:
            return None
        scores = cast(Scores, {**self._summary(()), **+self._unscored})  # + drops the zeros
        for kind, name in sorted(group for group in self._totals if group):
            scores.setdefault("by", {}).setdefault(kind, {})[name] = self._summary((kind, name))
        return scores

    def _summary(self, group: tuple[str, ...]) -> Scores:
        questions = self._counts[group]
        summary = self._scorer.summarise(self._totals[group], questions)
        if confusion := self._scorer.confusion(self._totals[group]):
            return cast(Scores, {**summary, **_by_class(*confusion), "questions": questions})
        return cast(Scores, {**summary, "questions": questions})


def _by_class(classes: Sequence[str], confusion: np.ndarray) -> dict[str, object]:
    hits, true, predicted = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    scores = {
        name: {
            "questions": int(true[n]),
            "precision": float(100 * hits[n] / max(predicted[n], 1)),
            "recall": float(100 * hits[n] / max(true[n], 1)),
            "f1": float(200 * hits[n] / max(true[n] + predicted[n], 1)),
        }
        for n, name in enumerate(classes)
    }
    return {"classes": scores, "confusion": confusion[: len(classes), : len(classes)].tolist()}
