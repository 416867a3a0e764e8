"""A selection model as the retriever's reranker."""

from mrc_dist.documents.passages import Passage
from mrc_dist.errors import UserError
from mrc_dist.formats.records import Record, Retrieved
from mrc_dist.inference.handle import EnsembleHandle
from mrc_dist.retrieval.questions import as_retrieved
from mrc_dist.saved_models.origins import Name, identified, pinned
from mrc_dist.saved_models.roles import RERANKER
from mrc_dist.tasks.interface import Explainer


class ModelReranker:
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
        (reading,) = ensemble.read([Record("reranker", "a question", fields)])
        located = decoder.locate(reading.example, reading.average, len(texts))
        return [
            {**as_retrieved(passages[one.passage]), "reranked": one.probability}
            for one in sorted(located, key=lambda one: (-one.probability, one.passage))
        ]
