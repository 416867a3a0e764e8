"""The rank prior: how much likelier than chance the answer lies in the nth document found."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mrc_dist.store.storage import to_json
from mrc_dist.tasks.multidoc.labels import span_targets
from mrc_dist.tasks.multidoc.schema import MultidocTrain, passage_lengths

FILE = "ranks.json"


class RankCounts:
    """The labels at each rank, beside those that it would get if rank meant nothing."""

    def __init__(self) -> None:
        self._found, self._by_chance = (
            defaultdict[int, float](float),
            defaultdict[int, float](float),
        )

    def add(self, example: MultidocTrain) -> None:
        ranks = example["ranks"]
        if len(ranks) > 1 and example["span"]:
            firsts = np.cumsum([0, *passage_lengths(example)[:-1]])
            shares = np.add.reduceat(span_targets(example)[:, 0], firsts)
            for rank, share in zip(ranks, shares.tolist(), strict=True):
                self._found[rank] += share
                self._by_chance[rank] += 1 / len(ranks)

    def save(self, folder: Path) -> list[float]:
        """One is added to both counts, so that a rank that was rarely seen stays near 1."""
        ranks = range(max(self._found, default=-1) + 1)
        weights = [round((self._found[n] + 1) / (self._by_chance[n] + 1), 4) for n in ranks]
        (folder / FILE).write_bytes(to_json(weights))
        return weights


class RankPrior:
    def __init__(self, folder: Path) -> None:
        self._logarithms = np.log(json.loads((folder / FILE).read_bytes()) or [1], dtype=np.float32)

    def __call__(self, ranks: Sequence[int]) -> np.ndarray:
        """Logarithms. A rank past those of the training data counts as their last."""
        return self._logarithms.take(ranks, mode="clip")
