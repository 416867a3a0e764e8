"""A cell's ensemble: its runs' stored probabilities averaged, then decoded and scored."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from tempfile import TemporaryFile

from mrc_dist.confidence.calibration import Calibration, ranked
from mrc_dist.confidence.features import Candidate, candidates, own_answers
from mrc_dist.confidence.on_dev import DevFitting
from mrc_dist.errors import Damaged, damaged
from mrc_dist.evaluation.analysis import Analysis
from mrc_dist.evaluation.rivals import Rivals
from mrc_dist.experiment import probabilities
from mrc_dist.saved_models.folder import weights_id
from mrc_dist.settings import Config
from mrc_dist.shards.dataset import Dataset
from mrc_dist.shards.verification import damage_in, naming_lost_assets
from mrc_dist.store import checksums, layout, schemas, storage
from mrc_dist.store.folders import CellFolder, RunFolder
from mrc_dist.store.lease import Lease
from mrc_dist.store.schemas import NO_CHECKSUM, SCORED_SPLITS, UNANSWERABLE
from mrc_dist.tasks import task_named
from mrc_dist.tasks.interface import Decoder
from mrc_dist.tasks.schema import EvalExample, Probabilities, Say


def outdate(run: RunFolder) -> None:
    """Have its cell averaged again if it has this member. Until then it loads as before."""
    cell, _, member = run.rpartition("/")
    file = CellFolder(cell).ensemble
    record = file.read_if_intact()
    if record and "scores" in record and member in record["members"]:
        file.write({"members": record["members"]})


@dataclass(frozen=True)
class Averaging:
    folder: CellFolder
    config: Config
    data: schemas.Prepared
    runs: list[RunFolder]
    lease: Lease

    @property
    def _members(self) -> list[str]:
        return [*map(storage.name, self.runs)]

    def stored(self, say: Say) -> schemas.EnsembleRecord | None:
        """Its record, if the folder holds an intact ensemble of these runs."""
        record = self.folder.ensemble.read_if_intact()
        if not record or record["members"] != self._members or "scores" not in record:
            return None
        if "weights" in record and record["weights"] != self._weights():
            return None
        lost = [f"{self.folder}/{path}" for path in checksums.damaged(self.folder, record["files"])]
        splits = [*SCORED_SPLITS, UNANSWERABLE] if "calibration" in record else SCORED_SPLITS
        for run, split in product(self.runs, (one for one in splits if one in self.data.splits)):
            if error := damage_in(run.probabilities(split)):
                if run.has_model():
                    lost.append(error.url)
                elif not lost:
                    remedy = f"Averaging again would need it. {run.train_again}"
                    say(str(damaged(error.url, remedy)))
        if lost:
            say(f"{lost[0]} is missing or damaged, so it is made again.")
            return None
        return record

    def _weights(self) -> list[str]:
        """As they were trained, whatever has become of the models' folders since."""
        results = ((run, run.result.read_if_intact()) for run in self.runs)
        return [weights_id(run.model, one.get("files") if one else None) for run, one in results]

    def make(self) -> schemas.EnsembleRecord | Damaged:
        """Its record, or the damage that prevents one. The cell loads meanwhile."""
        self.lease.check()
        old = self.folder.ensemble.read_if_intact()
        if old and NO_CHECKSUM in old.get("files", {}).values():  # their change would not show
            self.folder.ensemble.write({"members": old["members"]})
        storage.remove_partial_files(self.folder)
        try:
            with (
                storage.local_copy(self.data.assets) as assets,
                naming_lost_assets(self.data.assets, assets),
            ):
                decoder = task_named(self.config.task).decoder(self.config, assets)
                answered, files = {}, [*layout.ANALYSES, layout.predictions_name("dev")]
                answered["dev"], calibration = self._answer_dev(decoder)
                if "test" in self.data.splits:
                    suffix = task_named(self.config.task).files.submission_suffix
                    files += layout.predictions_name("test"), f"{layout.SUBMISSION}.{suffix}"
                    answered["test"] = self._answer_test(decoder, calibration, *files[-2:])
        except Damaged as error:
            return error
        record: schemas.EnsembleRecord = {
            "members": self._members,
            "scores": {split: own for split, one in answered.items() if (own := one.scores())},
            "files": checksums.of(self.folder, files),
        }
        against = {split: rivals for split, one in answered.items() if (rivals := one.against())}
        if against:
            record["against"] = against
        if calibration:
            record["calibration"] = calibration.model_dump(mode="json")
            record["weights"] = self._weights()
        self.lease.check()
        self.folder.ensemble.write(record)
        return record

    def _stored_answers(self, split: str) -> Iterator[tuple[EvalExample, list[Probabilities]]]:
        """One question at a time: members' probabilities are stored in the shards' order."""
        questions = Dataset[EvalExample](self.data.splits[split])
        members = [
            probabilities.usable(run, split, questions, self.data.assets) for run in self.runs
        ]
        for example, *stored in zip(questions, *members, strict=True):
            for run, member in zip(self.runs, stored, strict=True):
                if member.pop("id") != example["id"]:
                    raise damaged(run.probabilities(split), run.train_again)
            yield example, stored

    def _unreadable(self, split: str) -> int:
        return Dataset[EvalExample](self.data.splits[split]).manifest["skipped"]

    def _answer_dev(self, decoder: Decoder) -> tuple[Rivals, Calibration | None]:
        """Decoding is the cost, so the answers wait in a scratch file until they can be judged."""
        scorer, unreadable = task_named(self.config.task).scorer, self._unreadable("dev")
        rivals, fitting = Rivals(scorer, unreadable), DevFitting(self.config, self.data, self.runs)
        with (
            TemporaryFile() as waiting,
            storage.writing(f"{self.folder}/{layout.ANALYSIS_QUESTIONS}") as lines,
            storage.writing(f"{self.folder}/{layout.predictions_name('dev')}") as predictions,
        ):
            analysis = Analysis(decoder, scorer, lines)
            for example, stored in self._stored_answers("dev"):
                own = own_answers(decoder, example, stored)
                best, *_ = found = candidates(decoder, example, stored, own=own)
                fitting.add(example, found)
                rivals.add(example, own, best.answer)
                if example["reference"]:
                    analysis.add(example, stored, own or [best.answer], best.answer)
                waiting.write(storage.to_json(["retrieved" in example, *best]))
            analysis.finish(self.folder, unreadable)
            calibration = fitting.fit(decoder, self._stored_answers(UNANSWERABLE))
            waiting.seek(0)
            for retrieved, *fields in map(json.loads, waiting):
                best = Candidate(*fields)
                if calibration and calibration.holds(retrieved):
                    best.answer["confidence"] = calibration.confidence(best)
                predictions.write(storage.to_json(best.answer))
        return rivals, calibration

    def _answer_test(
        self, decoder: Decoder, calibration: Calibration | None, predictions: str, submission: str
    ) -> Rivals:
        task = task_named(self.config.task)
        rivals = Rivals(task.scorer, self._unreadable("test"))
        with (
            task.files.writing(f"{self.folder}/{predictions}", submission=False) as write,
            task.files.writing(f"{self.folder}/{submission}", submission=True) as submit,
        ):
            for example, stored in self._stored_answers("test"):
                (prediction,) = ranked(decoder, example, stored, 1, calibration)
                own = own_answers(decoder, example, stored) if "rule" in example else []
                rivals.add(example, own, prediction)
                write(example, prediction)
                submit(example, prediction)
        return rivals
