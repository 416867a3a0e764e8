"""A finished multidoc cell's answers, decoded again from its runs' stored probabilities."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrc_dist.evaluation.pairs import paired
from mrc_dist.saved_models.folder import trusted_copy
from mrc_dist.shards.dataset import Dataset
from mrc_dist.store.folders import RunFolder
from mrc_dist.store.schemas import CellResult, Gain
from mrc_dist.tasks.interface import Decoder
from mrc_dist.tasks.multidoc.schema import MultidocEval, MultidocPrediction, TaskConfig
from mrc_dist.tasks.multidoc.task import TASK
from mrc_dist.tasks.schema import Probabilities
from scripts.runs import Overrides
from scripts.work import Work


class Answered(NamedTuple):
    example: MultidocEval
    answers: list[MultidocPrediction]  # one for each model


class Cell:
    """One split's questions. `changes` are `model` keys that need no training, such as `decode`."""

    def __init__(self, output: Path, cell: CellResult, cache: Path, split: str = "test") -> None:
        self.on_split = partial(Cell, output, cell, cache)
        self._runs = [f"{output}/{run['path']}" for run in cell["runs"]]
        stored = [Dataset[Probabilities](f"{run}/probabilities/{split}") for run in self._runs]
        prepared = (Dataset[MultidocEval](str(folder)) for folder in cache.glob("questions-*"))
        asked = stored[0].manifest["answers"]
        examples = next(one for one in prepared if one.manifest["index_sha256"] == asked)
        self._questions = list(zip(examples, zip(*stored, strict=True), strict=True))

    def decoder(self, **changes: str) -> Decoder[TaskConfig, MultidocEval, MultidocPrediction]:
        settings = {f"model.{key}": value for key, value in changes.items()}
        with trusted_copy(RunFolder(self._runs[0]).model, trust_code=False) as (config, folder):
            return TASK.decoder(TaskConfig.from_flat(config.flat() | settings), folder)

    def members(self, **changes: str) -> list[Answered]:
        decode = self.decoder(**changes).decode
        return [
            Answered(one, [decode(one, m) for m in members]) for one, members in self._questions
        ]

    def ensemble(self, **changes: str) -> list[Answered]:
        decoder = self.decoder(**changes)
        return [
            Answered(example, [decoder.decode(example, decoder.average(members))])
            for example, members in self._questions
        ]


def train(work: Work, recipe: str, name: str, settings: Overrides) -> dict[str, Cell]:
    """The experiment's cells, by variant."""
    cache = work.folder / name.partition("/")[0] / "cache"
    return {
        str(cell["settings"].get("variant", "full")): Cell(work.folder / name, cell, cache)
        for cell in work.train(recipe, name, settings | {"data.cache": cache})
    }


def by_rule(answered: list[Answered]) -> list[Answered]:
    return [Answered(example, [example["rule"]]) for example, _ in answered]


def measure(answered: list[Answered]) -> np.ndarray:
    """(questions, models, totals)."""
    measured = []
    for example, answers in answered:
        assert example["reference"]
        measured.append([TASK.scorer.measure(one, example["reference"]) for one in answers])
    return np.array(measured)


def _score(metric: str) -> Callable[[np.ndarray, int], float]:
    return lambda totals, questions: TASK.scorer.summarise(totals, questions)[metric]


def scores(measured: np.ndarray, metric: str = "rouge_l") -> list[float]:
    """Each run's."""
    return [_score(metric)(totals, len(measured)) for totals in measured.sum(0)]


def gain(a: np.ndarray, b: np.ndarray, metric: str = "rouge_l") -> Gain:
    """B minus A. Runs of different models share no luck, so each side draws its own."""
    mean_a, mean_b, interval = paired(_score(metric), a, b, same_seeds=False)
    return {"difference": mean_b - mean_a, "interval": interval}
