"""Adds up a task's metrics over questions."""

from collections import Counter
from typing import cast

import numpy as np

from mrc_dist.layout import Scores
from mrc_dist.tasks.protocol import Prediction, Reference, Scorer


class Tally:
    """Scores a stream of predictions, overall and by group, in constant memory."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._totals: dict[tuple[str, ...], np.ndarray] = {}
        self._counts: Counter[tuple[str, ...]] = Counter()  # questions by (kind, name); () is all

    def add_unreadable(self, records: int = 1) -> None:
        """A skipped record counts as a question that scored nothing."""
        self._counts[()] += records

    def add(self, prediction: Prediction | None, reference: Reference | None) -> None:
        if reference is not None:
            self.add_measured(self._scorer.measure(prediction, reference), reference)

    def add_measured(self, measured: np.ndarray, reference: Reference) -> None:
        for group in [(), *self._scorer.groups(reference).items()]:
            self._totals[group] = self._totals.get(group, 0) + measured
            self._counts[group] += 1

    def scores(self) -> Scores | None:
        """None if no question had a reference."""
        if not self._totals:
            return None
        scores = self._summary(())
        for kind, name in sorted(group for group in self._totals if group):
            scores.setdefault("by", {}).setdefault(kind, {})[name] = self._summary((kind, name))
        return scores

    def _summary(self, group: tuple[str, ...]) -> Scores:
        questions = self._counts[group]
        summary = self._scorer.summarise(self._totals[group], questions)
        return cast(Scores, {**summary, "questions": questions})
