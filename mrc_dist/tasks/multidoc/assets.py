"""What a model keeps of its training labels: the rank prior, and how to say yes or no."""

import json
import shutil
from collections import Counter
from itertools import compress
from pathlib import Path

import numpy as np

from mrc_dist.tasks.multidoc import prior, yesno
from mrc_dist.tasks.multidoc.schema import MultidocModel, MultidocTrain

_RANKS_SHOWN = 10


class LabelAssets:
    def __init__(self, settings: MultidocModel) -> None:
        self._settings, self._ranks = settings, prior.RankCounts()
        self._opinions: list[tuple[str, str]] = []
        self._labels, self._bare_answers = np.zeros(len(yesno.LABELS)), Counter[str]()

    def add(self, example: MultidocTrain) -> MultidocTrain:
        """It passes the example on, so that one pass serves the vocabulary too."""
        self._opinions += example["opinions"]
        if self._settings.yesno_head:
            self._labels += example["yesno"][:-1]
        if "bare" in example:
            self._bare_answers[example["bare"]] += 1
        if self._settings.rank_prior:
            self._ranks.add(example)
        return example

    def save(self, folder: Path) -> dict[str, str]:
        """Returns figures to show to the user."""
        notes = {}
        yesno.fit_classifier(self._opinions, folder)  # for any member of an ensemble without a head
        if self._settings.yesno_head:
            yesno.save_wording(compress(yesno.LABELS, self._labels), self._bare_answers, folder)
            notes["yes/no head"] = f"{self._labels.sum():,.0f} labelled questions"
        else:
            notes["yes/no classifier"] = f"{len(self._opinions):,} labelled answers"
        if self._settings.rank_prior and (weights := self._ranks.save(folder)):
            notes["rank prior"] = ", ".join(f"{weight:.2f}" for weight in weights[:_RANKS_SHOWN])
        return notes


def inherit(model: Path, folder: Path) -> None:
    """Copy from the model those of which the new data said nothing."""
    if not json.loads((folder / yesno.FILE).read_bytes())["weights"]:
        shutil.copyfile(model / yesno.FILE, folder / yesno.FILE)
    old, new = model / prior.FILE, folder / prior.FILE
    if old.exists() and new.exists() and not json.loads(new.read_bytes()):
        shutil.copyfile(old, new)
    if (model / yesno.WORDING).exists() and (folder / yesno.WORDING).exists():
        yesno.inherit_wording(model, folder)
