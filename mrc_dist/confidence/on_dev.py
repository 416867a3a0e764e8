"""A cell's calibration, fitted on the answers that its runs have stored."""

from collections.abc import Iterable, Iterator

from mrc_dist.confidence.calibration import Calibration
from mrc_dist.confidence.counting import UNANSWERABLE_SHARE
from mrc_dist.confidence.evidence import FEWEST_WORDINGS, Evidence
from mrc_dist.confidence.features import Candidate, candidates
from mrc_dist.confidence.fitting import Fitting
from mrc_dist.retrieval.retriever import Retrieval
from mrc_dist.settings import Config
from mrc_dist.shards.asked import QuestionHashes, read_asked
from mrc_dist.shards.dataset import Dataset
from mrc_dist.store import schemas, storage
from mrc_dist.store.folders import RunFolder
from mrc_dist.store.schemas import UNANSWERABLE
from mrc_dist.tasks import task_named
from mrc_dist.tasks.interface import Decoder
from mrc_dist.tasks.schema import EvalExample, Probabilities


class DevFitting:
    """Is given dev's answers in the order of its shards."""

    def __init__(self, config: Config, data: schemas.Prepared, runs: list[RunFolder]) -> None:
        self._config, self._splits, self._runs = config, data.splits, runs
        self._fitting = Fitting(task_named(config.task).scorer.judges)
        self._trained = [read_asked(run.model) for run in runs]
        if config.needs_training_data:  # the models may not have been saved
            self._trained.append(read_asked(data.splits["train"]))
        self._evidence, self._asked = self._evidence_of("dev")

    def add(self, example: EvalExample, found: list[Candidate]) -> None:
        if self._evidence.admits(next(self._asked), example["reference"] is not None):
            self._fitting.add(example, found)

    def fit(
        self, decoder: Decoder, unanswerable: Iterable[tuple[EvalExample, list[Probabilities]]]
    ) -> Calibration | None:
        """`unanswerable` has each member's answers to that split, and is read if it is needed."""
        if self._evidence.wordings < FEWEST_WORDINGS:
            return None
        if self._config.data.corpus:
            if not (UNANSWERABLE in self._splits and all(map(_can_answer, self._runs))):
                return None
            evidence, asked = self._evidence_of(UNANSWERABLE)
            for example, members in unanswerable:
                if evidence.admits(next(asked), is_labelled=True):
                    self._fitting.add(example, candidates(decoder, example, members), made=True)
        by_words = {"passages": self._config.data.retrieved_passages}
        manifest = Dataset[EvalExample](self._splits["dev"]).manifest
        retrieval = Retrieval.model_validate(manifest.get("retrieval", by_words))
        left_out, chose_weights = self._evidence.left_out, self._config.chooses_on_dev
        return self._fitting.fit(UNANSWERABLE_SHARE, retrieval, left_out, chose_weights)

    def _evidence_of(self, split: str) -> tuple[Evidence, Iterator[QuestionHashes]]:
        return Evidence(self._trained), iter(read_asked(self._splits[split]).tolist())


def _can_answer(run: RunFolder) -> bool:
    """Whether it has answered the unanswerable questions, or still can."""
    return bool(storage.names(run.probabilities(UNANSWERABLE))) or run.has_model()
