"""Fits a calibration on the answers to labelled questions."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, get_args

import numpy as np

from mrc_dist.confidence.calibration import Calibration, Point
from mrc_dist.confidence.counting import QuestionCount
from mrc_dist.confidence.features import FEATURES, Candidate, Standing
from mrc_dist.confidence.regression import Regression
from mrc_dist.retrieval.retriever import Retrieval
from mrc_dist.store import storage
from mrc_dist.tasks.schema import EvalExample, Prediction

_FOLDS = 5
_POINTS = 200
_BINS = 10
_MARGIN = 0.5  # about what choosing among a few epochs flatters by, in standard errors


class _Rows(NamedTuple):
    """Each array has a value for each answer."""

    features: np.ndarray  # (answers, features)
    right: np.ndarray
    made: np.ndarray  # whether its question's document was left out
    fold: np.ndarray
    probability: np.ndarray


class Fitting:
    """Gathers answers. It keeps numbers alone, so questions may stream past.

    Passages that were retrieved and those that came with a question are not alike. The fit is on
    retrieved ones if there are enough of them, and else on the others.
    """

    def __init__(self, is_right: Callable[[EvalExample, Prediction], bool]) -> None:
        self._is_right = is_right
        self.retrieved, self.given, self._made = QuestionCount(), QuestionCount(), 0
        self._rows = defaultdict[tuple[bool, Standing], "array[float]"](lambda: array("d"))

    def add(
        self, example: EvalExample, candidates: Iterable[Candidate], made: bool = False
    ) -> None:
        """`made` says that the question's own document was left out, so no answer is right."""
        reference, retrieved = example["reference"], "retrieved" in example
        if reference is None:
            return
        if made:
            self._made += 1
        else:
            (self.retrieved if retrieved else self.given).add(reference)
        # A question and its copy without a document share a fold.
        fold = int(storage.fingerprint(example["question_text"]), 16) % _FOLDS
        for role, answer, features in candidates:
            right = role == "none" if made else self._is_right(example, answer)
            values = [features[name] for name in FEATURES]
            self._rows[retrieved, role].extend([*values, right, made, fold, answer["probability"]])

    def fit(
        self,
        share: float,
        retrieval: Retrieval | None,
        left_out: Mapping[str, int] = {},
        chose_weights: bool = False,
    ) -> Calibration | None:
        """`share` is the weight of the unanswerable questions. None with too few questions.

        `chose_weights` says that these questions also chose among the model's weights.
        """
        retrieved = self.retrieved.enough
        count = self.retrieved if retrieved else self.given
        if not count.enough:
            return None
        lacking = count.lacking(share) if self._made else 0.0
        total, made_weight = count.questions + lacking, lacking / max(self._made, 1)

        def regression(rows: _Rows) -> Regression:
            weights = np.where(rows.made, made_weight, 1.0)
            return Regression.fit(_columns(rows.features), rows.right, weights)

        by_role = {role: _as_rows(self._rows[retrieved, role]) for role in get_args(Standing)}
        first = by_role["first"]
        unseen = np.empty(len(first.right))  # each answer's confidence, by the other folds' fit
        for fold in range(_FOLDS):
            here = first.fold == fold
            others = _Rows(*(column[~here] for column in first))
            unseen[here] = regression(others)(_columns(first.features[here]))
        weights = np.where(first.made, made_weight, 1.0) / total
        return Calibration(
            retrieval=retrieval if retrieved else None,
            questions=count.questions,
            made=self._made,
            unanswerable=(count.unanswerable + lacking) / total,
            regressions={role: regression(rows) for role, rows in by_role.items()},
            curve=_curve(unseen, first.right, weights),
            by_probability=_curve(first.probability, first.right, weights),
            error=_calibration_error(unseen, first.right, weights),
            left_out=dict(left_out),
            margin=_MARGIN if chose_weights else 0.0,
        )


def _as_rows(values: "array[float]") -> _Rows:
    table = np.array(values).reshape(-1, len(FEATURES) + 4)
    right, made, fold, probability = table[:, len(FEATURES) :].T
    return _Rows(table[:, : len(FEATURES)], right > 0, made > 0, fold, probability)


def _columns(features: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip(FEATURES, features.T, strict=True))


def _curve(values: np.ndarray, right: np.ndarray, weights: np.ndarray) -> list[Point]:
    order = np.argsort(-values, kind="stable")
    values, right, weights = values[order], right[order], weights[order]
    coverage = weights.cumsum()
    precision = (weights * right).cumsum() / coverage
    ends = np.flatnonzero(np.diff(values, append=-1.0))  # a cut cannot part equal values
    ends = ends[np.linspace(0, len(ends) - 1, min(len(ends), _POINTS)).round().astype(int)]
    return [
        Point(values[n], n + 1, coverage[n].round(4), precision[n].round(4)) for n in ends.tolist()
    ]


def _calibration_error(confidence: np.ndarray, right: np.ndarray, weights: np.ndarray) -> float:
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    gaps = np.bincount(bins, weights * (confidence - right))
    return float(np.abs(gaps).sum() / (weights.sum() or 1))
