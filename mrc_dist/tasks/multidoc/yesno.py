"""Yes, No or Depends for an answer: logistic regression on its word counts."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mrc_dist.storage import to_json

LABELS = ("Yes", "No", "Depends")
FILE = "yesno.json"


def fit_classifier(opinions: Sequence[tuple[str, str]], folder: Path) -> None:
    """`opinions` are (space-separated words, label). With fewer than two labels it is constant."""
    labels = sorted({label for _, label in opinions}) or ["Yes"]
    bias, weights = [0.0], {}
    if len(labels) > 1:
        from sklearn.feature_extraction import DictVectorizer
        from sklearn.linear_model import LogisticRegression

        vectorizer = DictVectorizer()
        counts = vectorizer.fit_transform(Counter(words.split()) for words, _ in opinions)
        fitted = LogisticRegression(max_iter=1000).fit(counts, [label for _, label in opinions])
        rows = np.column_stack([fitted.intercept_, fitted.coef_])  # (labels, 1 + words)
        if len(labels) == 2:  # scikit-learn keeps only the second label's row
            rows = np.concatenate([np.zeros_like(rows), rows])
        bias, *by_word = rows.T.round(6).tolist()
        weights = dict(zip(vectorizer.feature_names_, by_word, strict=True))
    (folder / FILE).write_bytes(to_json({"labels": labels, "bias": bias, "weights": weights}))


class Classifier:
    def __init__(self, folder: Path) -> None:
        stored = json.loads((folder / FILE).read_bytes())
        self._labels: list[str] = stored["labels"]
        self._bias: list[float] = stored["bias"]
        self._weights: dict[str, list[float]] = stored["weights"]

    def __call__(self, words: Sequence[str]) -> str:
        rows = [self._weights[word] for word in words if word in self._weights]
        return self._labels[np.sum([self._bias, *rows], axis=0).argmax()]
