"""What a model keeps of its training labels: the rank prior, and how to say yes or no."""

import json
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from mrc_dist.store.storage import to_json
from mrc_dist.tasks.multidoc.labels import span_targets
from mrc_dist.tasks.multidoc.schema import MultidocModel, MultidocTrain, passage_lengths
from mrc_dist.tasks.multidoc.yesno import LABELS, bare_label

_PRIOR = "ranks.json"  # how much likelier than chance the answer lies in the nth document found
_CLASSIFIER = "yesno.json"
_WORDING = "yesno_wording.json"  # for each label that a head learns, its commonest bare answer
_RANKS_SHOWN = 10


class LabelAssets:
    def __init__(self, settings: MultidocModel) -> None:
        self._settings = settings
        self._opinions: list[tuple[str, str]] = []
        self._labels, self._bare_answers = np.zeros(len(LABELS)), Counter[str]()
        self._at_rank = defaultdict[int, float](float)  # the labels that lie there
        self._by_chance = defaultdict[int, float](float)  # those that would, if rank meant nothing

    def add(self, example: MultidocTrain) -> MultidocTrain:
        """It passes the example on, so that one pass serves the vocabulary too."""
        self._opinions += example["opinions"]
        if self._settings.yesno_head:
            self._labels += example["yesno"][:-1]
        if "bare" in example:
            self._bare_answers[example["bare"]] += 1
        if self._settings.rank_prior and len(example["ranks"]) > 1 and example["span"]:
            firsts = np.cumsum([0, *passage_lengths(example)[:-1]])
            shares = np.add.reduceat(span_targets(example)[:, 0], firsts).tolist()
            for rank, share in zip(example["ranks"], shares, strict=True):
                self._at_rank[rank] += share
                self._by_chance[rank] += 1 / len(shares)
        return example

    def save(self, folder: Path) -> dict[str, str]:
        """Returns figures to show to the user."""
        notes = {}
        fit_classifier(self._opinions, folder)  # for any member of an ensemble without a head
        if self._settings.yesno_head:
            bare = {bare_label(one): one for one, _ in reversed(self._bare_answers.most_common())}
            learnt = compress(LABELS, self._labels)
            _write(folder / _WORDING, {label: bare.get(label, "") for label in learnt})
            notes["yes/no head"] = f"{self._labels.sum():,.0f} labelled questions"
        else:
            notes["yes/no classifier"] = f"{len(self._opinions):,} labelled answers"
        if self._settings.rank_prior:
            ranks = range(max(self._at_rank, default=-1) + 1)
            # One is added to both counts, so that a rank that was rarely seen stays near 1.
            weights = [round((self._at_rank[n] + 1) / (self._by_chance[n] + 1), 4) for n in ranks]
            _write(folder / _PRIOR, weights)
            if weights:
                notes["rank prior"] = ", ".join(f"{one:.2f}" for one in weights[:_RANKS_SHOWN])
        return notes


def inherit(model: Path, folder: Path) -> None:
    """Copy from the model those of which the new data said nothing."""
    if not _read(folder / _CLASSIFIER)["weights"]:
        shutil.copyfile(model / _CLASSIFIER, folder / _CLASSIFIER)
    if (model / _PRIOR).exists() and (folder / _PRIOR).exists() and not _read(folder / _PRIOR):
        shutil.copyfile(model / _PRIOR, folder / _PRIOR)
    if (model / _WORDING).exists() and (folder / _WORDING).exists():
        old, new = read_wording(model), read_wording(folder)
        _write(folder / _WORDING, {key: new.get(key) or old.get(key, "") for key in old | new})


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _write(path: Path, value: object) -> None:
    path.write_bytes(to_json(value))


def read_prior(folder: Path) -> np.ndarray:
    """Logarithms, by rank."""
    return np.log(_read(folder / _PRIOR) or [1], dtype=np.float32)


def read_wording(folder: Path) -> dict[str, str]:
    """A label that was never a bare answer has an empty one."""
    return _read(folder / _WORDING)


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
    _write(folder / _CLASSIFIER, {"labels": labels, "bias": bias, "weights": weights})


class YesNoClassifier:
    """The Mixed paper's: logistic regression on an answer's word counts."""

    def __init__(self, folder: Path) -> None:
        stored = _read(folder / _CLASSIFIER)
        self._labels: list[str] = stored["labels"]
        self._bias: list[float] = stored["bias"]
        self._weights: dict[str, list[float]] = stored["weights"]

    def __call__(self, words: Sequence[str]) -> str:
        rows = [self._weights[word] for word in words if word in self._weights]
        return self._labels[np.sum([self._bias, *rows], axis=0).argmax()]
