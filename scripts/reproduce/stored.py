"""A finished multidoc cell's answers, decoded again from its runs' stored probabilities."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mrc_dist.evaluation.analysis import first_metric
from mrc_dist.evaluation.pairs import paired
from mrc_dist.experiment.probabilities import folder_of
from mrc_dist.inference.member import stored_folder
from mrc_dist.shards.dataset import Dataset
from mrc_dist.store import layout
from mrc_dist.tasks import task_named

TASK = task_named("multidoc")


class Answered(NamedTuple):
    example: dict
    answers: list  # one for each model


class Cell:
    """One split's questions. `changes` are `model` keys that need no training, such as `decode`."""

    def __init__(self, output, cell, cache, split="test"):
        self.on_split = partial(Cell, output, cell, cache)
        self._runs = [f"{output}/{run['path']}" for run in cell["runs"]]
        stored = [Dataset(folder_of(run, split)) for run in self._runs]
        prepared = (Dataset(str(folder)) for folder in cache.glob("questions-*"))
        asked = stored[0].manifest["answers"]
        examples = next(one for one in prepared if one.manifest["index_sha256"] == asked)
        self._questions = list(zip(examples, zip(*stored, strict=True), strict=True))

    def decoder(self, **changes):
        settings = {f"model.{key}": value for key, value in changes.items()}
        with stored_folder(f"{self._runs[0]}/{layout.MODEL}", trust_code=False) as (config, folder):
            return TASK.decoder(config.from_flat(config.flat() | settings), folder)

    def members(self, **changes):
        decode = self.decoder(**changes).decode
        return [
            Answered(one, [decode(one, m) for m in members]) for one, members in self._questions
        ]

    def ensemble(self, **changes):
        decoder = self.decoder(**changes)
        return [
            Answered(example, [decoder.decode(example, decoder.average(members))])
            for example, members in self._questions
        ]


def by_rule(answered):
    return [Answered(example, [example["rule"]]) for example, _ in answered]


def measure(answered):
    """(questions, models, totals)."""
    return np.array(
        [[TASK.scorer.measure(one, e["reference"]) for one in answers] for e, answers in answered]
    )


def scores(measured, metric="rouge_l"):
    """Each run's."""
    totals = measured.sum(0)
    return np.array([TASK.scorer.summarise(one, len(measured))[metric] for one in totals])


def gain(a, b, score=None):
    """B's ROUGE-L minus A's. Runs of different models share no luck, so each side draws its own."""
    mean_a, mean_b, interval = paired(score or first_metric(TASK.scorer), a, b, same_seeds=False)
    return {"difference": mean_b - mean_a, "interval": interval}
