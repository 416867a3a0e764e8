"""A cell's ensemble: its runs' stored probabilities averaged, then decoded and scored."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from mrc_dist import layout, storage
from mrc_dist.lease import Lease
from mrc_dist.reports.analysis import Analysis
from mrc_dist.settings import Config
from mrc_dist.shards.dataset import Dataset
from mrc_dist.shards.format import Example
from mrc_dist.tasks import Task
from mrc_dist.tasks.protocol import Probabilities
from mrc_dist.tasks.scores import Tally
from mrc_dist.tasks.submission import prediction_file


@dataclass(frozen=True)
class Ensemble:
    folder: str
    config: Config
    data: layout.Prepared
    members: list[str]  # run folders within `folder`
    lease: Lease

    def stored(self) -> dict[str, layout.Scores] | None:
        """The scores by split, if the folder already holds an ensemble of these members."""
        stored = storage.read_document(f"{self.folder}/{layout.ENSEMBLE}", layout.EnsembleRecord)
        return stored["scores"] if stored and stored["members"] == self.members else None

    def make(self) -> dict[str, layout.Scores]:
        self.lease.check()
        storage.remove(f"{self.folder}/{layout.ENSEMBLE}")
        storage.remove_partial_files(self.folder)
        by_split = {}
        with storage.local_copy(self.data.assets) as assets:
            for split in self.data.splits:
                if split != "train" and (scores := self._answer(split, assets)):
                    by_split[split] = scores
        self.lease.check()
        record = layout.EnsembleRecord(members=self.members, scores=by_split)
        storage.write_document(f"{self.folder}/{layout.ENSEMBLE}", record)
        return by_split

    def _answer(self, split: str, assets: Path) -> layout.Scores | None:
        """One question at a time: members' probabilities are stored in the shards' order."""
        task = Task(self.config.task)
        decoder, tally = task.decoder(self.config, assets), Tally(task.scorer())
        questions = Dataset[Example](self.data.splits[split])
        tally.add_unreadable(questions.manifest["skipped"])
        urls = [f"{self.folder}/{run}/{layout.PROBABILITIES}/{split}" for run in self.members]
        members = [Dataset[Probabilities](url) for url in urls]
        with ExitStack() as files:
            url = f"{self.folder}/{layout.predictions_name(split)}"
            writers = [files.enter_context(prediction_file(url, decoder, official=False))]
            if split == "test":
                url = f"{self.folder}/{layout.SUBMISSION}.{decoder.submission_suffix}"
                writers.append(files.enter_context(prediction_file(url, decoder, official=True)))
            analysis = None
            if split == "dev":
                lines = storage.writing(f"{self.folder}/{layout.ANALYSIS_QUESTIONS}")
                analysis = Analysis(decoder, task.scorer(), files.enter_context(lines))
            for example, *stored in zip(questions, *members, strict=True):
                if any(member.pop("id") != example["id"] for member in stored):
                    raise ValueError(f"{self.folder} holds probabilities of other questions")
                prediction = decoder.decode(example, decoder.average(stored))
                tally.add(prediction, example.get("reference"))
                for write in writers:
                    write(example, prediction)
                if analysis and example["reference"]:
                    analysis.add(example, stored, prediction)
            if analysis:
                analysis.finish(self.folder, questions.manifest["skipped"])
        return tally.scores()
