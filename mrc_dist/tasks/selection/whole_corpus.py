"""An embedder is scored as it is used: on a fused search of the whole corpus, which is an asset.

Its probabilities are those of the best passages, whose entries they have as `found`.
"""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from mrc_dist.numerics import softmax
from mrc_dist.retrieval.meaning import TO_LOGITS, fused
from mrc_dist.retrieval.vectors import similarities
from mrc_dist.store import layout
from mrc_dist.tasks.schema import Probabilities
from mrc_dist.tasks.selection.schema import SelectionEval

_KEPT = 100  # passages for each question


class WholeCorpus:
    def __init__(self, assets: Path) -> None:
        self._path = assets / layout.CORPUS

    @property
    def exists(self) -> bool:
        return self._path.exists()

    @cached_property
    def texts(self) -> dict[int, str]:
        """By entry, ascending."""
        return dict(json.loads(self._path.read_bytes()))

    @cached_property
    def _entries(self) -> np.ndarray:
        return np.array([*self.texts], np.int64)

    def searched(
        self,
        example: SelectionEval,
        question: np.ndarray,
        passages: Sequence[np.ndarray],
        word_weight: float,
    ) -> Probabilities:
        """`passages` are their vectors, as `rounded` gives them."""
        similar = similarities(passages[0], passages[1], question)
        scores = fused(self._entries, similar, dict(example["by_words"]), word_weight, _KEPT)
        logits = [TO_LOGITS * score for score in scores.values()]
        return {"candidates": softmax(logits), "found": np.array([*scores], np.int64)}

    def with_found(self, example: SelectionEval, probabilities: Probabilities) -> SelectionEval:
        """The example with the passages that were found as its candidates."""
        if "found" not in probabilities:
            return example
        entries, reference = probabilities["found"].tolist(), example["reference"]
        if reference:
            right = {entry for target in reference["targets"] for entry in target}
            reference = reference | {"labels": [entry in right for entry in entries]}
        texts = [self.texts[entry] for entry in entries]
        return example | {"candidates": texts, "entries": entries, "reference": reference}


def averaged(members: Sequence[Probabilities]) -> Probabilities:
    """A passage has no probability for a member that did not find it."""
    found, places = np.unique(
        np.concatenate([one["found"] for one in members]), return_inverse=True
    )
    shares = np.bincount(places, np.concatenate([one["candidates"] for one in members]))
    order = np.argsort(-shares, kind="stable")
    return {"candidates": shares[order] / len(members), "found": found[order]}
