"""The passages that a reader sees: those that a search finds, or a reranker's choice of them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, Self

from mrc_dist.documents.passages import Passage
from mrc_dist.formats.records import Record, Retrieved
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.retrieval.meaning import FusedSearch
from mrc_dist.retrieval.questions import PassageForm, as_passage, as_retrieved, with_found
from mrc_dist.settings import Settings

_RERANKED = 20  # passages at least, and twice as many as are kept

Found = tuple[str, list[Passage]]  # a question, and what the search gave for it
Choose = Callable[[Found], list[Retrieved]]


class Reranker(Protocol):
    name: str
    identity: str  # of its weights
    model: Any  # what a cluster's workers load

    def reranked(self, question: str, passages: list[Passage]) -> list[Retrieved]:
        """The best first."""


class Retrieval(Settings):
    """How passages are chosen. A calibration holds for any corpus, but only for one of these."""

    passages: int
    reranker: str | None = None  # its identity
    reranker_name: str | None = None
    embedder: str | None = None
    embedder_name: str | None = None


@dataclass(frozen=True)
class Retriever:
    corpus: Corpus  # up to date
    count: int
    reranker: Reranker | None = None
    fused: FusedSearch | None = None  # of that corpus

    @property
    def pool(self) -> int:
        """How many passages the search offers."""
        return max(_RERANKED, 2 * self.count) if self.reranker else self.count

    @property
    def retrieval(self) -> Retrieval:
        reranker, embedder = self.reranker, self.fused.embedder if self.fused else None
        return Retrieval(
            passages=self.count,
            reranker=reranker.identity if reranker else None,
            reranker_name=reranker.name if reranker else None,
            embedder=embedder.identity if embedder else None,
            embedder_name=embedder.name if embedder else None,
        )

    @property
    def models(self) -> list[Any]:
        """The `model` of its reranker and of its embedder."""
        return [
            one.model for one in (self.reranker, self.fused.embedder if self.fused else None) if one
        ]

    def within(self, folders: Sequence[str]) -> Self:
        part = self.corpus.within(folders)
        return replace(self, corpus=part, fused=self.fused and self.fused.within(part))

    def search(self, question: str, count: int, without: Collection[str] = ()) -> list[Passage]:
        """Before any reranking."""
        return (self.fused or self.corpus).search(question, count, without)

    @property
    def choose(self) -> Choose:
        """It holds no corpus, and so can be sent to a worker."""
        return partial(_choose, self.reranker, self.count)

    def passages(self, question: str) -> list[Passage]:
        return [*map(as_passage, self.choose((question, self.search(question, self.pool))))]

    def with_passages(
        self,
        records: Iterable[Record],
        form: PassageForm,
        spread: Callable[[Choose, Iterable[Found]], Iterator[list[Retrieved]]] = map,
    ) -> Iterator[Record]:
        """Search and rerank for the records that have no passages. `spread` maps the reranking."""

        def retrieve(questions: Iterable[str]) -> Iterator[list[Retrieved]]:
            found = ((question, self.search(question, self.pool)) for question in questions)
            return (spread if self.reranker else map)(self.choose, found)

        return with_found(records, retrieve, form)


def _choose(reranker: Reranker | None, count: int, found: Found) -> list[Retrieved]:
    question, passages = found
    if not (reranker and passages):
        return [*map(as_retrieved, passages)]
    return reranker.reranked(question, passages)[:count]
