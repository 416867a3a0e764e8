"""A finished multidoc cell's answers, decoded again from its runs' stored probabilities."""

import numpy as np

from mrc_dist import layout
from mrc_dist.comparing.pairs import paired
from mrc_dist.experiment.probabilities import folder_of
from mrc_dist.inference.member import stored_folder
from mrc_dist.reports.analysis import first_metric
from mrc_dist.shards.dataset import Dataset
from mrc_dist.tasks import task_named

TASK = task_named("multidoc")


class Cell:
    def __init__(self, output, cell, cache, split="test"):
        runs = [f"{output}/{run['path']}" for run in cell["runs"]]
        with stored_folder(f"{runs[0]}/{layout.MODEL}", trust_code=False) as (config, folder):
            self._decoders = {
                way: TASK.decoder(config.from_flat(config.flat() | {"model.average": way}), folder)
                for way in ("boundaries", "spans")
            }
        stored = [Dataset(folder_of(run, split)) for run in runs]
        prepared = (Dataset(str(folder)) for folder in cache.glob("questions-*"))
        asked = stored[0].manifest["answers"]
        examples = next(one for one in prepared if one.manifest["index_sha256"] == asked)
        self._questions = list(zip(examples, zip(*stored, strict=True), strict=True))

    def members(self):
        return self._measured(self._decoders["boundaries"], lambda members: members)

    def ensemble(self, average):
        decoder = self._decoders[average]
        return self._measured(decoder, lambda members: [decoder.average(members)])

    def _measured(self, decoder, models):
        """(questions, models, totals). `models` gives their probabilities, from the members'."""
        return np.array(
            [
                [
                    TASK.scorer.measure(decoder.decode(example, one), example["reference"])
                    for one in models(members)
                ]
                for example, members in self._questions
            ]
        )


def scores(measured, metric="rouge_l"):
    """Each run's."""
    totals = measured.sum(0)
    return np.array([TASK.scorer.summarise(one, len(measured))[metric] for one in totals])


def gain(a, b):
    """B's ROUGE-L minus A's. Runs of different models share no luck, so each side draws its own."""
    mean_a, mean_b, interval = paired(first_metric(TASK.scorer), a, b, same_seeds=False)
    return {"difference": mean_b - mean_a, "interval": interval}
