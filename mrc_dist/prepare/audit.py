"""What is worth knowing of a split before anything is trained on it."""

from array import array
from typing import Any

import numpy as np

from mrc_dist import layout, storage
from mrc_dist.prepare.conversion import question_hash
from mrc_dist.shards.format import Example, from_npy, to_npy
from mrc_dist.tasks.protocol import Scorer
from mrc_dist.tasks.scores import Tally

_HASHES = "questions.npy"


class Audit:
    def __init__(self, scorer: Scorer) -> None:
        self._metrics = scorer.metrics
        self._reachable = Tally(scorer)
        self._lengths, self._hashes = array("Q"), array("Q")
        self._labelled = 0

    def add(self, example: Example) -> None:
        self._lengths.append(example["length"])
        self._hashes.append(question_hash(example["question_text"]))
        self._labelled += example.get("reference") is not None
        if "oracle" in example:
            self._reachable.add(example.pop("oracle"), example["reference"])

    def finish(self, folder: str) -> dict[str, Any]:
        """For the manifest."""
        storage.write(f"{folder}/{_HASHES}", to_npy(np.array(self._hashes, np.uint64)))
        scores = self._reachable.scores()
        lengths = np.percentile(self._lengths, [50, 95, 100]).tolist() if self._lengths else None
        reachable = {m: layout.metrics(scores)[m] for m in self._metrics} if scores else None
        return {"labelled": self._labelled, "lengths": lengths, "reachable": reachable}


def shared_questions(folder: str, train: str) -> int:
    own, trained = (from_npy(storage.read(f"{one}/{_HASHES}")) for one in (folder, train))
    return int(np.isin(own, trained).sum())
