"""A cell's ensemble: its runs' stored probabilities averaged, then decoded and scored."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from tempfile import TemporaryFile

from mrc_dist.confidence.answering import ranked
from mrc_dist.confidence.calibration import Calibration, Retrieval
from mrc_dist.confidence.counting import UNANSWERABLE_SHARE
from mrc_dist.confidence.evidence import FEWEST_WORDINGS, Evidence
from mrc_dist.confidence.features import Candidate, candidates, own_answers
from mrc_dist.confidence.fitting import Fitting
from mrc_dist.errors import Damaged, damaged
from mrc_dist.evaluation.analysis import Analysis
from mrc_dist.evaluation.rivals import Rivals
from mrc_dist.evaluation.tally import Tally
from mrc_dist.experiment import probabilities
from mrc_dist.saved_models.folder import weights_at, weights_in
from mrc_dist.settings import Config
from mrc_dist.shards.asked import Asked, read_asked
from mrc_dist.shards.dataset import Dataset
from mrc_dist.shards.verification import damage_in, naming_lost_assets
from mrc_dist.store import checksums, layout, schemas, storage
from mrc_dist.store.lease import Lease
from mrc_dist.tasks import task_named
from mrc_dist.tasks.interface import Decoder
from mrc_dist.tasks.schema import EvalExample, Probabilities

_Scored = tuple[schemas.Scores | None, schemas.Against]


def outdate(folder: str, member: str) -> None:
    """Have a cell averaged again if it has this member. Until then it loads as before."""
    url = f"{folder}/{layout.ENSEMBLE}"
    record = storage.read_if_intact(url, schemas.EnsembleRecord)
    if record and "scores" in record and member in record["members"]:
        storage.write_document(url, schemas.EnsembleRecord(members=record["members"]))


@dataclass(frozen=True)
class Averaging:
    folder: str
    config: Config
    data: schemas.Prepared
    members: list[str]  # run folders within `folder`
    lease: Lease

    @property
    def _runs(self) -> list[str]:
        return [f"{self.folder}/{member}" for member in self.members]

    @property
    def _splits(self) -> list[str]:
        return [split for split in self.data.splits if split in schemas.SCORED_SPLITS]

    @property
    def _withholds(self) -> bool:
        return schemas.UNANSWERABLE in self.data.splits

    @property
    def _submission(self) -> str:
        return f"{layout.SUBMISSION}.{task_named(self.config.task).files.submission_suffix}"

    def _files(self) -> list[str]:
        files = [layout.ANALYSIS, layout.ANALYSIS_QUESTIONS, layout.ANALYSIS_TOTALS]
        files += map(layout.predictions_name, self._splits)
        return [*files, self._submission] if "test" in self._splits else files

    def stored(self, say: Callable[[str], None]) -> schemas.EnsembleRecord | None:
        """Its record, if the folder holds an intact ensemble of these members."""
        record = storage.read_if_intact(f"{self.folder}/{layout.ENSEMBLE}", schemas.EnsembleRecord)
        if not record or record["members"] != self.members or "scores" not in record:
            return None
        if "weights" in record and record["weights"] != self._weights():
            return None
        lost = [f"{self.folder}/{path}" for path in self._lost_files(record)]
        withheld = [schemas.UNANSWERABLE] if "calibration" in record and self._withholds else []
        for run, split in product(self._runs, self._splits + withheld):
            if error := damage_in(probabilities.folder_of(run, split)):
                if probabilities.has_model(run):
                    lost.append(error.url)
                elif not lost:
                    remedy = f"Averaging again would need it. {layout.train_again(run)}"
                    say(str(damaged(error.url, remedy)))
        if lost:
            say(f"{lost[0]} is missing or damaged, so it is made again.")
            return None
        return record

    def _weights(self) -> list[str]:
        """As they were trained, whatever has become of the models' folders since."""
        weights = []
        for run in self._runs:
            result = storage.read_if_intact(f"{run}/{layout.RESULT}", schemas.RunResult)
            files = result.get("files") if result else None
            weights.append(weights_in(files) if files else weights_at(f"{run}/{layout.MODEL}"))
        return weights

    def _evidence(self, split: str) -> tuple[Evidence, Iterator[Asked]]:
        """For that split's questions, with their hashes."""
        trained = [read_asked(f"{run}/{layout.MODEL}") for run in self._runs]
        if self.config.needs_training_data:  # the models may not have been saved
            trained.append(read_asked(self.data.splits["train"]))
        return Evidence(trained), iter(read_asked(self.data.splits[split]).tolist())

    def _lost_files(self, record: schemas.EnsembleRecord) -> list[str]:
        if "files" in record:
            return checksums.damaged(self.folder, record["files"])
        return checksums.unreadable(self.folder, self._files())

    def make(self) -> schemas.EnsembleRecord | Damaged:
        """Its record, or the damage that prevents one. The cell loads meanwhile."""
        self.lease.check()
        url = f"{self.folder}/{layout.ENSEMBLE}"
        old = storage.read_if_intact(url, schemas.EnsembleRecord)
        if old and "files" not in old:  # no checksum would show that its files are being replaced
            storage.write_document(url, schemas.EnsembleRecord(members=old["members"]))
        storage.remove_partial_files(self.folder)
        try:
            with (
                storage.local_copy(self.data.assets) as assets,
                naming_lost_assets(self.data.assets, assets),
            ):
                decoder = task_named(self.config.task).decoder(self.config, assets)
                answered = {}
                answered["dev"], calibration = self._answer_dev(decoder)
                if "test" in self._splits:
                    answered["test"] = self._answer_test(decoder, calibration)
        except Damaged as error:
            return error
        by_split = {split: scores for split, (scores, _) in answered.items() if scores}
        files = checksums.of(self.folder, self._files())
        record = schemas.EnsembleRecord(members=self.members, scores=by_split, files=files)
        if against := {split: rivals for split, (_, rivals) in answered.items() if rivals}:
            record["against"] = against
        if calibration:
            record["calibration"] = calibration.model_dump(mode="json")
            record["weights"] = self._weights()
        self.lease.check()
        storage.write_document(url, record)
        return record

    def _stored_answers(
        self, split: str, questions: Dataset[EvalExample]
    ) -> Iterator[tuple[EvalExample, list[Probabilities]]]:
        """One question at a time: members' probabilities are stored in the shards' order."""
        members = [probabilities.usable(run, split, questions) for run in self._runs]
        for example, *stored in zip(questions, *members, strict=True):
            for run, member in zip(self._runs, stored, strict=True):
                if member.pop("id") != example["id"]:
                    raise damaged(probabilities.folder_of(run, split), layout.train_again(run))
            yield example, stored

    def _answer_dev(self, decoder: Decoder) -> tuple[_Scored, Calibration | None]:
        """Decoding is the cost, so the answers wait in a scratch file until they can be judged."""
        scorer = task_named(self.config.task).scorer
        questions, tally = Dataset[EvalExample](self.data.splits["dev"]), Tally(scorer)
        tally.add_unreadable(questions.manifest["skipped"])
        rivals = Rivals(scorer, questions.manifest["skipped"])
        with (
            TemporaryFile() as waiting,
            storage.writing(f"{self.folder}/{layout.ANALYSIS_QUESTIONS}") as lines,
            storage.writing(f"{self.folder}/{layout.predictions_name('dev')}") as predictions,
        ):
            analysis, fitting = Analysis(decoder, scorer, lines), Fitting(scorer)
            evidence, asked = self._evidence("dev")
            for example, stored in self._stored_answers("dev", questions):
                own = own_answers(decoder, example, stored)
                best, *_ = found = candidates(decoder, example, stored, own=own)
                if evidence.admits(next(asked), example["reference"] is not None):
                    fitting.add(example, found)
                tally.add(best.answer, example["reference"])
                rivals.add(example, own, best.answer)
                if example["reference"]:
                    analysis.add(example, stored, own or [best.answer], best.answer)
                waiting.write(storage.to_json(["retrieved" in example, *best]))
            analysis.finish(self.folder, questions.manifest["skipped"])
            calibration = self._calibrate(decoder, fitting, evidence)
            waiting.seek(0)
            for retrieved, *fields in map(json.loads, waiting):
                best = Candidate(*fields)
                if calibration and calibration.holds(retrieved):
                    best.answer["confidence"] = calibration.confidence(best)
                predictions.write(storage.to_json(best.answer))
        return (tally.scores(), rivals.against()), calibration

    def _calibrate(
        self, decoder: Decoder, fitting: Fitting, of_dev: Evidence
    ) -> Calibration | None:
        """`fitting` has dev's answers. With a corpus it needs the withheld questions' too."""
        if of_dev.wordings < FEWEST_WORDINGS:
            return None
        if self.config.data.corpus:
            if not (self._withholds and all(map(_has_withheld, self._runs))):
                return None  # an earlier release prepared the data, or trained a run
            withheld = Dataset[EvalExample](self.data.splits[schemas.UNANSWERABLE])
            evidence, asked = self._evidence(schemas.UNANSWERABLE)
            for example, stored in self._stored_answers(schemas.UNANSWERABLE, withheld):
                if evidence.admits(next(asked), is_labelled=True):
                    fitting.add(example, candidates(decoder, example, stored), made=True)
        retrieval = Retrieval(passages=self.config.data.retrieved_passages)
        return fitting.fit(
            UNANSWERABLE_SHARE, retrieval, of_dev.left_out, self.config.chooses_on_dev
        )

    def _answer_test(self, decoder: Decoder, calibration: Calibration | None) -> _Scored:
        task = task_named(self.config.task)
        questions, tally = Dataset[EvalExample](self.data.splits["test"]), Tally(task.scorer)
        tally.add_unreadable(questions.manifest["skipped"])
        rivals = Rivals(task.scorer, questions.manifest["skipped"])
        with (
            task.files.writing(
                f"{self.folder}/{layout.predictions_name('test')}", submission=False
            ) as write,
            task.files.writing(f"{self.folder}/{self._submission}", submission=True) as submit,
        ):
            for example, stored in self._stored_answers("test", questions):
                (prediction,) = ranked(decoder, example, stored, 1, calibration)
                tally.add(prediction, example["reference"])
                if "rule" in example:
                    rivals.add(example, own_answers(decoder, example, stored), prediction)
                write(example, prediction)
                submit(example, prediction)
        return tally.scores(), rivals.against()


def _has_withheld(run: str) -> bool:
    """Whether it has answered the withheld questions, or still can."""
    stored = storage.names(probabilities.folder_of(run, schemas.UNANSWERABLE))
    return bool(stored) or probabilities.has_model(run)
