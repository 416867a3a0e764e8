"""Yes, No or Depends: what the references say, and the Mixed paper's classifier for an answer.

An answer is *bare* if it is only the label in some language, such as 是. No span need hold it.
"""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from mrc_dist.store.storage import to_json
from mrc_dist.tasks.multidoc.schema import MultidocReference

LABELS = ("Yes", "No", "Depends")
FILE = "yesno.json"
WORDING = "yesno_wording.json"  # for each label that a head learns, its commonest bare answer or ""
NO_TARGETS = [0.0] * len(LABELS) + [-1.0]  # nor is it known whether the answer is bare
TYPES = ("YES_NO", "")  # of the questions that may have a label
_BARE = {
    **dict.fromkeys(["yes", "true", "是", "是的", "对", "對"], "Yes"),
    **dict.fromkeys(["no", "false", "否", "不是", "不对", "不對"], "No"),
}


def bare_label(answer: str) -> str | None:
    return _BARE.get(answer.strip().rstrip("。.!！").lower())


def is_bare(reference: MultidocReference) -> bool:
    answers = filter(str.strip, reference["answers"])
    return reference["type"] in TYPES and all(map(bare_label, answers))


def labels_of(reference: MultidocReference) -> list[str]:
    """Any of them is right. Empty for another kind of question."""
    if is_bare(reference):
        return [label for label in map(bare_label, reference["answers"]) if label]
    stated = reference["yesno"] if reference["type"] == "YES_NO" else []
    return [label for label in stated if label in LABELS]


def head_targets(reference: MultidocReference) -> list[float]:
    """Each label's share of the references, and whether they are bare."""
    labels = labels_of(reference)
    shares = [labels.count(label) / max(len(labels), 1) for label in LABELS]
    return [*shares, float(is_bare(reference))]


def save_wording(labels: Iterable[str], bare_answers: Counter[str], folder: Path) -> None:
    wording = {bare_label(answer): answer for answer, _ in reversed(bare_answers.most_common())}
    (folder / WORDING).write_bytes(to_json({label: wording.get(label, "") for label in labels}))


def inherit_wording(model: Path, folder: Path) -> None:
    old, new = read_wording(model), read_wording(folder)
    both = {label: new.get(label) or old.get(label, "") for label in old | new}
    (folder / WORDING).write_bytes(to_json(both))


def read_wording(folder: Path) -> dict[str, str]:
    return json.loads((folder / WORDING).read_bytes())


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
    """Logistic regression on an answer's word counts."""

    def __init__(self, folder: Path) -> None:
        stored = json.loads((folder / FILE).read_bytes())
        self._labels: list[str] = stored["labels"]
        self._bias: list[float] = stored["bias"]
        self._weights: dict[str, list[float]] = stored["weights"]

    def __call__(self, words: Sequence[str]) -> str:
        rows = [self._weights[word] for word in words if word in self._weights]
        return self._labels[np.sum([self._bias, *rows], axis=0).argmax()]
