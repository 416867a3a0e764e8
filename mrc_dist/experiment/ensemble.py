"""A cell's ensemble: its runs' stored probabilities averaged, then decoded and scored."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mrc_dist import storage
from mrc_dist.layout import ENSEMBLE, PROBABILITIES, Prepared
from mrc_dist.lease import Lease
from mrc_dist.reports.analysis import QUESTIONS, Analysis
from mrc_dist.settings import Config
from mrc_dist.shards.dataset import Dataset
from mrc_dist.tasks import Task
from mrc_dist.tasks.scores import Tally
from mrc_dist.tasks.submission import prediction_file


@dataclass(frozen=True)
class Ensemble:
    folder: str
    config: Config
    data: Prepared
    members: list[str]  # run folders within `folder`
    lease: Lease

    def stored(self) -> dict[str, Any] | None:
        """The scores, if the folder already holds this very ensemble."""
        stored = storage.read_document(f"{self.folder}/{ENSEMBLE}")
        return stored["scores"] if stored and stored["members"] == self.members else None

    def make(self) -> dict[str, Any]:
        self.lease.check()
        storage.remove(f"{self.folder}/{ENSEMBLE}")
        storage.remove_partial_files(self.folder)
        with storage.local_copy(self.data.assets) as assets:
            found = {s: self._answer(s, assets) for s in self.data.splits if s != "train"}
        scores = {split: scores for split, scores in found.items() if scores}
        self.lease.check()
        storage.write_document(
            f"{self.folder}/{ENSEMBLE}", {"members": self.members, "scores": scores}
        )
        return scores

    def _answer(self, split: str, assets: Path) -> dict[str, Any] | None:
        """One question at a time: members' probabilities are stored in the shards' order."""
        task = Task(self.config.task)
        decoder, tally = task.decoder(self.config, assets), Tally(task.scorer())
        questions = Dataset(self.data.splits[split])
        tally.add_unreadable(questions.manifest["skipped"])
        members = [Dataset(f"{self.folder}/{m}/{PROBABILITIES}/{split}") for m in self.members]
        with ExitStack() as files:
            official = {f"predictions.{split}.jsonl": False}
            if split == "test":
                official[f"submission.test.{decoder.submission_suffix}"] = True
            writers = [
                files.enter_context(prediction_file(f"{self.folder}/{name}", decoder, form))
                for name, form in official.items()
            ]
            analysis = None
            if split == "dev":
                lines = files.enter_context(storage.writing(f"{self.folder}/{QUESTIONS}"))
                analysis = Analysis(decoder, task.scorer(), lines)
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
