"""An ensemble's scores, and whether its gain over its members and its task's rule is chance."""

from collections.abc import Sequence

import numpy as np

from mrc_dist.evaluation.analysis import first_metric, interval, resamplings
from mrc_dist.evaluation.tally import Tally
from mrc_dist.store import schemas
from mrc_dist.tasks.interface import Scorer
from mrc_dist.tasks.schema import EvalExample, Prediction


class Rivals:
    """Unreadable records count as questions on which every side scored nothing."""

    def __init__(self, scorer: Scorer, unreadable: int) -> None:
        self._scorer, self._unreadable = scorer, unreadable
        self._ensemble, self._rule = Tally(scorer, unreadable), Tally(scorer, unreadable)
        self.scores = self._ensemble.scores
        self._measured: list[np.ndarray] = []  # (the ensemble, the rule and each member, totals)

    def add(self, example: EvalExample, own: Sequence[Prediction], answer: Prediction) -> None:
        """`own` has each member's answer, if there are several."""
        self._ensemble.add(answer, example["reference"])
        if "rule" in example and (reference := example["reference"]):
            rows = [self._scorer.measure(one, reference) for one in (answer, example["rule"], *own)]
            self._rule.add_measured(rows[1], reference)
            self._measured.append(np.array(rows, np.float32))

    def against(self) -> schemas.Against:
        if (rule := self._rule.scores()) is None:
            return {}
        measured = np.array(self._measured + [0 * self._measured[0]] * self._unreadable, float)
        score, count = first_metric(self._scorer), len(measured)

        def gains(times: np.ndarray) -> list[float]:
            ensemble, rule, *members = (
                score(one, count) for one in np.tensordot(times, measured, 1)
            )
            return [ensemble - float(np.mean(rivals)) for rivals in ([rule], members) if rivals]

        draws = zip(*map(gains, resamplings(count, seed=0)), strict=True)
        over_rule, *over_members = (
            schemas.Gain(difference=gain, interval=interval(drawn))
            for gain, drawn in zip(gains(np.ones(count)), draws, strict=True)
        )
        against = schemas.Against(rule=rule, over_rule=over_rule)
        return against | {"over_members": over_members[0]} if over_members else against
