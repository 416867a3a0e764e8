"""Selection models in the search: as its embedder, and as its reranker."""

import math
from functools import partial

import numpy as np

from mrc_dist.documents.passages import Passage
from mrc_dist.errors import UserError
from mrc_dist.formats.records import Record, Retrieved
from mrc_dist.inference.handle import EnsembleHandle
from mrc_dist.inference.member import ALONE, Turns
from mrc_dist.retrieval.meaning import TO_LOGITS
from mrc_dist.retrieval.questions import as_retrieved
from mrc_dist.saved_models.origins import Name, identified, pinned
from mrc_dist.saved_models.roles import EMBEDDER, RERANKER, Role
from mrc_dist.store import storage
from mrc_dist.tasks.interface import Explainer

_TINY = 1e-300


class _SearchModel:
    role: Role
    called: str

    def __init__(self, name: Name, device: str | None, trust_code: bool) -> None:
        name = pinned(name)
        self.model = EnsembleHandle([name], device, trust_code, self.role)
        if (task := self.model.ensemble.config.task) != self.role.task:
            raise UserError(
                f"{self.called} is a {self.role.task} model, but {name}'s task is {task}."
            )
        self.name, self.identity = identified(name)


class ModelEmbedder(_SearchModel):
    """An ensemble's vectors lie end to end, so its cosine is the mean of its members'."""

    role, called = EMBEDDER, "An embedder"

    def __init__(self, name: Name, device: str | None, trust_code: bool) -> None:
        super().__init__(name, device, trust_code)
        members = self.model.ensemble.members
        if not all(ways := [member.collator.way_of_embedding for member in members]):
            raise UserError(
                f"{name} cannot be an embedder, since it reads passages with the question. "
                "Name it as the reranker, or train the recipe `search`."
            )
        self.word_weight = float(str(members[0].config.flat()["model.word_weight"]))
        self.version = storage.fingerprint([self.identity, ways, [one.weights for one in members]])

    def of_passages(self, texts: list[str]) -> np.ndarray:
        return self._vectors(texts, are_questions=False)

    def of_question(self, text: str) -> np.ndarray | None:
        is_foreign = self.model.ensemble.foreign_script(text)
        return None if is_foreign else self._vectors([text], are_questions=True)[0]

    def _vectors(self, texts: list[str], are_questions: bool) -> np.ndarray:
        members = self.model.ensemble.members
        vectors = [one.collator.vectors(texts, are_questions, one.forward) for one in members]
        return np.concatenate(vectors, axis=1) / math.sqrt(len(members))


class ModelReranker(_SearchModel):
    role, called = RERANKER, "A reranker"

    def logits(self, question: str, texts: list[str], turns: Turns = ALONE) -> np.ndarray:
        """The mean of its members'."""
        members = self.model.ensemble.members
        forwards = (partial(turns.through, one.forward) for one in members)
        pairs = zip(members, forwards, strict=True)
        return np.mean([one.collator.logits(question, texts, go) for one, go in pairs], axis=0)

    def reranked(self, question: str, passages: list[Passage]) -> list[Retrieved]:
        """The best first. The search breaks ties, and orders passages that the model cannot read.

        A fused search knows much that a reranker does not, so its score is added to the logit.
        """
        ensemble = self.model.ensemble
        decoder, texts = ensemble.decoder, [passage.text for passage in passages]
        assert isinstance(decoder, Explainer)
        if ensemble.foreign_script(" ".join(texts)):
            return [*map(as_retrieved, passages)]
        fields = {"question": question} | ensemble.task.files.passage_fields(texts)
        (reading,) = ensemble.read([Record("reranker", "a question", fields)])
        located = decoder.locate(reading.example, reading.average, len(texts))
        shares = {one.passage: one.probability for one in located}

        def rank(n: int) -> tuple[float, int]:
            return -math.log(shares[n] + _TINY) - TO_LOGITS * (passages[n].fused or 0.0), n

        return [
            {**as_retrieved(passages[n]), "reranked": shares[n]} for n in sorted(shares, key=rank)
        ]
