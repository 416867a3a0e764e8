"""The passages that a reader sees: BM25's best, or a reranker's choice among more of them."""

from dataclasses import dataclass

from mrc_dist.confidence.calibration import Retrieval
from mrc_dist.documents.passages import Passage
from mrc_dist.errors import UserError
from mrc_dist.formats.records import Record, Retrieved
from mrc_dist.inference.handle import EnsembleHandle
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.retrieval.questions import as_retrieved
from mrc_dist.saved_models.origins import Name, identified, pinned
from mrc_dist.saved_models.roles import RERANKER
from mrc_dist.tasks.interface import Explainer

_RERANKED = 20  # passages at least, and twice as many as are kept


class Reranker:
    def __init__(self, name: Name, device: str | None, trust_code: bool) -> None:
        name = pinned(name)
        self.model = EnsembleHandle([name], device, trust_code, RERANKER)
        if (task := self.model.ensemble.config.task) != RERANKER.task:
            raise UserError(f"A reranker is a {RERANKER.task} model, but {name}'s task is {task}.")
        self.name, self.identity = identified(name)

    def reranked(self, question: str, passages: list[Passage]) -> list[Retrieved]:
        """The best first. BM25 breaks ties, and orders passages that the model cannot read."""
        ensemble = self.model.ensemble
        decoder, texts = ensemble.decoder, [passage.text for passage in passages]
        assert isinstance(decoder, Explainer)
        if ensemble.foreign_script(" ".join(texts)):
            return [*map(as_retrieved, passages)]
        fields = {"question": question} | ensemble.task.files.passage_fields(texts)
        (reading,) = ensemble.read([Record("reranker", "a question", fields)]).readings
        located = decoder.locate(reading.example, reading.average, len(texts))
        return [
            {**as_retrieved(passages[one.passage]), "reranked": one.probability}
            for one in sorted(located, key=lambda one: (-one.probability, one.passage))
        ]


@dataclass(frozen=True)
class Retriever:
    corpus: Corpus  # up to date
    count: int
    reranker: Reranker | None = None

    @property
    def pool(self) -> int:
        """How many passages BM25 offers."""
        return max(_RERANKED, 2 * self.count) if self.reranker else self.count

    @property
    def retrieval(self) -> Retrieval:
        if not self.reranker:
            return Retrieval(passages=self.count)
        name, identity = self.reranker.name, self.reranker.identity
        return Retrieval(passages=self.count, reranker=identity, reranker_name=name)

    def search(self, question: str) -> list[Retrieved]:
        return self.choose(question, self.corpus.search(question, self.pool))

    def choose(self, question: str, found: list[Passage]) -> list[Retrieved]:
        if not self.reranker:
            return [*map(as_retrieved, found)]
        return self.reranker.reranked(question, found)[: self.count]
