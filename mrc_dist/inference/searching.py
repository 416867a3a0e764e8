"""Opens the search that a user names: the corpus, its embedder and its reranker."""

import threading
from collections.abc import Sequence
from numbers import Integral

from mrc_dist.documents.passages import Shown
from mrc_dist.errors import UserError
from mrc_dist.inference.search_models import ModelEmbedder, ModelReranker
from mrc_dist.retrieval.corpus import ASKED, Corpus, Doing, silently
from mrc_dist.retrieval.meaning import FusedSearch
from mrc_dist.retrieval.reading import Cluster
from mrc_dist.retrieval.retriever import Retriever
from mrc_dist.saved_models.auto import Parts, announced
from mrc_dist.saved_models.origins import Name
from mrc_dist.settings import Config, is_auto
from mrc_dist.store import storage

TOP, MOST_PASSAGES = 10, 100


class Search:
    """It keeps indexes and models for the next call, and is safe from any thread."""

    def __init__(self, device: str | None = None, trust_code: bool = False) -> None:
        self._device, self._trust_code = device, trust_code
        self.parts = Parts()  # what `auto` stands for, as an embedder or a reranker
        self._corpora: dict[tuple[str, ...], Corpus] = {}
        self._embedders: dict[Name, ModelEmbedder] = {}
        self._rerankers: dict[Name, ModelReranker] = {}
        self._fused: dict[tuple[Corpus, Name], FusedSearch] = {}
        self._opening = threading.Lock()

    def search(
        self,
        question: str,
        *paths: Name,
        top: int | None = None,
        embedder: Name | None = None,
        reranker: Name | None = None,
        encoding: str = "utf-8",
    ) -> list[Shown]:
        """What `mrc passages --question --json` prints: the best passages, the best first."""
        require_question(question, paths)
        check_count("top", top := TOP if top is None else top, MOST_PASSAGES)
        corpus = self.corpus(paths, encoding)
        own_embedder, own_reranker = self._own_models(corpus)
        retriever = self.over(corpus, top, embedder or own_embedder, reranker or own_reranker)
        return [passage.shown() for passage in retriever.passages(question)]

    def _own_models(self, corpus: Corpus) -> tuple[Name | None, Name | None]:
        """The embedder and the reranker that `search` uses unless it is given others."""
        return None, None

    def corpus(
        self,
        paths: Sequence[Name],
        encoding: str,
        questions: Sequence[str] = (),
        doing: Doing = silently,
        cluster: Cluster | None = None,
    ) -> Corpus:
        """Up to date, and without the files `questions`."""
        urls = [storage.resolve(path) for path in paths]
        key = (encoding, *urls, "", *questions)
        with self._opening:
            if key not in self._corpora:
                self._corpora[key] = Corpus(urls, encoding, dict.fromkeys(questions, ASKED))
        self._corpora[key].update(doing, cluster)
        return self._corpora[key]

    def over(
        self,
        corpus: Corpus,
        count: int,
        embedder: Name | None,
        reranker: Name | None,
        doing: Doing = silently,
        cluster: Cluster | None = None,
    ) -> Retriever:
        """Both models are loaded before the passages are embedded, which may take long."""
        reranker = self._chosen(reranker, "reranker", corpus)
        loaded = self.reranker(reranker) if reranker else None
        embedder = self._chosen(embedder, "embedder", corpus)
        with self._opening:
            if embedder and embedder not in self._embedders:
                self._embedders[embedder] = ModelEmbedder(
                    announced(embedder), self._device, self._trust_code
                )
            if embedder and (corpus, embedder) not in self._fused:
                self._fused[corpus, embedder] = FusedSearch(corpus, self._embedders[embedder])
        if fused := self._fused[corpus, embedder] if embedder else None:
            fused.update(doing, cluster)
        return Retriever(corpus, count, loaded, fused)

    def reranker(self, name: Name) -> ModelReranker:
        with self._opening:
            if name not in self._rerankers:
                self._rerankers[name] = ModelReranker(
                    announced(name), self._device, self._trust_code
                )
        return self._rerankers[name]

    def _chosen(self, name: Name | None, kind: str, corpus: Corpus) -> Name | None:
        return self.parts.for_search(kind, corpus.view.chinese_share) if is_auto(name) else name


def for_training(
    config: Config, corpus: Corpus, doing: Doing, cluster: Cluster | None = None
) -> Retriever:
    data, device = config.data, "cpu" if config.resources.gpus_per_worker == 0 else None
    search = Search(device, config.train.trust_code)
    return search.over(
        corpus, data.retrieved_passages, data.embedder, data.reranker, doing, cluster
    )


def require_question(question: str, paths: Sequence[Name]) -> None:
    if not (question.strip() and paths):
        raise UserError("Give a question, and the files or folders that may answer it.")


def check_count(name: str, count: int | None, most: float = float("inf")) -> None:
    if count is not None and not (isinstance(count, Integral) and 1 <= int(count) <= most):
        limit = f"to {most}" if most < float("inf") else "up"
        raise UserError(f"{name} should be a whole number from 1 {limit}, not {count!r}.")
