"""A finished multidoc cell's answers, decoded again from its runs' stored probabilities."""

import numpy as np

from mrc_dist import layout
from mrc_dist.experiment.probabilities import folder_of
from mrc_dist.inference.member import stored_folder
from mrc_dist.reports.analysis import first_metric
from mrc_dist.reports.comparison import paired
from mrc_dist.shards.dataset import Dataset
from mrc_dist.tasks import task_named
from mrc_dist.tasks.multidoc.positions import DOCUMENT

TASK = task_named("multidoc")


class Cell:
    def __init__(self, output, cell, cache, split="test"):
        runs = [f"{output}/{run['path']}" for run in cell["runs"]]
        with stored_folder(f"{runs[0]}/{layout.MODEL}", trust_code=False) as (config, folder):
            self.decoder = TASK.decoder(config, folder)
        stored = [Dataset(folder_of(run, split)) for run in runs]
        prepared = (Dataset(str(folder)) for folder in cache.glob("questions-*"))
        asked = stored[0].manifest["answers"]
        examples = next(one for one in prepared if one.manifest["index_sha256"] == asked)
        self._questions = list(zip(examples, zip(*stored, strict=True), strict=True))

    def measured(self, ways):
        """(questions, ways, totals). `ways` makes several probabilities of the members'."""
        return np.array(
            [
                [
                    TASK.scorer.measure(self.decoder.decode(example, one), example["reference"])
                    for one in ways(members)
                ]
                for example, members in self._questions
            ]
        )

    def members(self):
        return self.measured(lambda members: members)

    def ensemble(self):
        return self.measured(lambda members: [self.decoder.average(members)])

    def whole_spans(self):
        return self.measured(lambda members: [best_whole_span(members, self.decoder.longest)])


def best_whole_span(members, longest):
    """Probabilities that are sure of the span whose p(start)·p(end) has the greatest mean."""
    starts, ends = (np.array([one[key] for one in members], float) for key in ("start", "end"))
    positions = members[0]["positions"]
    places, documents = np.arange(len(positions)), positions[:, DOCUMENT]
    width = places - places[:, None]
    allowed = (width >= 0) & (width < longest) & (documents == documents[:, None])
    first, last = divmod(np.where(allowed, starts.T @ ends, -1).argmax(), len(places))
    return {"positions": positions, "start": 1.0 * (places == first), "end": 1.0 * (places == last)}


def scores(measured, metric="rouge_l"):
    """Each run's."""
    totals = measured.sum(0)
    return np.array([TASK.scorer.summarise(one, len(measured))[metric] for one in totals])


def gain(a, b):
    """B's ROUGE-L minus A's. Runs of different models share no luck, so each side draws its own."""
    mean_a, mean_b, interval = paired(first_metric(TASK.scorer), a, b, same_seeds=False)
    return {"difference": mean_b - mean_a, "interval": interval}
