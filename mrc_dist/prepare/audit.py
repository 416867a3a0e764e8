"""What is worth knowing of a split before anything is trained on it."""

from array import array
from typing import cast

import numpy as np

from mrc_dist.evaluation.tally import Tally
from mrc_dist.shards.asked import read_asked, write_asked
from mrc_dist.store import schemas
from mrc_dist.tasks.interface import Scorer
from mrc_dist.tasks.schema import EvalExample, Example


class Audit:
    def __init__(self, scorer: Scorer) -> None:
        self._metrics = scorer.metrics
        self._oracles = Tally(scorer)
        self._lengths, self._hashes = array("Q"), array("Q")
        self._labelled = 0

    def add(self, example: Example) -> None:
        """This takes out its oracle and its hashes."""
        self._lengths.append(example["length"])
        self._hashes.extend(example.pop("asked"))
        if "reference" in example:
            question = cast(EvalExample, example)
            self._labelled += question["reference"] is not None
            if "oracle" in question:
                self._oracles.add(question.pop("oracle"), question["reference"])

    def finish(self, folder: str) -> schemas.SplitSummary:
        scores = self._oracles.scores()
        lengths = np.percentile(self._lengths, [50, 95, 100]).tolist() if self._lengths else None
        best = {name: schemas.metrics(scores)[name] for name in self._metrics} if scores else None
        files = write_asked(folder, np.array(self._hashes, np.uint64).reshape(-1, 2))
        return {"labelled": self._labelled, "lengths": lengths, "reachable": best, "files": files}


def shared_questions(folder: str, train: str) -> int:
    return int(np.isin(read_asked(folder)[:, 0], read_asked(train)[:, 0]).sum())
