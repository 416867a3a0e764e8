"""Opens the search that a user names: the corpus, its embedder and its reranker."""

import sys
import threading
from collections.abc import Sequence
from numbers import Integral
from typing import NoReturn

from mrc_dist.documents.passages import Shown
from mrc_dist.errors import UserError
from mrc_dist.inference.search_models import ModelEmbedder, ModelReranker
from mrc_dist.retrieval.corpus import ASKED, Corpus, Doing, silently
from mrc_dist.retrieval.meaning import FusedSearch
from mrc_dist.retrieval.reading import Cluster
from mrc_dist.retrieval.retriever import Retriever
from mrc_dist.saved_models.origins import NO_READER, Name
from mrc_dist.settings import AUTO, Config, is_auto
from mrc_dist.store import storage
from mrc_dist.text import hub

TOP, MOST_PASSAGES = 10, 100
# docs/results.md says how they were chosen. The second pair reads English too.
_ENGLISH = {"embedder": "intfloat/e5-small-v2", "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2"}
_CHINESE = {
    "embedder": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "reranker": "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
}
_SOME = 0.01  # of the passages; with so many in Chinese, the second pair is used


class Search:
    """It keeps indexes and models for the next call, and is safe from any thread."""

    def __init__(self, device: str | None = None, trust_code: bool = False) -> None:
        self._device, self._trust_code = device, trust_code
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
        own_embedder, own_reranker = self._own_models()
        corpus = self.corpus(paths, encoding)
        retriever = self.over(corpus, top, embedder or own_embedder, reranker or own_reranker)
        return [passage.shown() for passage in retriever.passages(question)]

    def _own_models(self) -> tuple[Name | None, Name | None]:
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
        reranker = _chosen(reranker, "reranker", corpus)
        embedder = _chosen(embedder, "embedder", corpus)
        with self._opening:
            if reranker and reranker not in self._rerankers:
                self._rerankers[reranker] = ModelReranker(reranker, self._device, self._trust_code)
            if embedder and embedder not in self._embedders:
                self._embedders[embedder] = ModelEmbedder(embedder, self._device, self._trust_code)
            if embedder and (corpus, embedder) not in self._fused:
                self._fused[corpus, embedder] = FusedSearch(corpus, self._embedders[embedder])
        if fused := self._fused[corpus, embedder] if embedder else None:
            fused.update(doing, cluster)
        return Retriever(corpus, count, self._rerankers[reranker] if reranker else None, fused)


class Auto(Search):
    """What `mrc_dist.load("auto")` returns."""

    def _own_models(self) -> tuple[Name, Name]:
        return AUTO, AUTO

    def ask(self, *arguments: object, **options: object) -> NoReturn:
        raise UserError(NO_READER)

    predict = retriever = ask


def for_training(
    config: Config, corpus: Corpus, doing: Doing, cluster: Cluster | None = None
) -> Retriever:
    data, device = config.data, "cpu" if config.resources.gpus_per_worker == 0 else None
    search = Search(device, config.train.trust_code)
    return search.over(
        corpus, data.retrieved_passages, data.embedder, data.reranker, doing, cluster
    )


def _chosen(name: Name | None, kind: str, corpus: Corpus) -> Name | None:
    if not is_auto(name):
        return name
    model = (_CHINESE if corpus.view.chinese_share >= _SOME else _ENGLISH)[kind]
    if not hub.is_downloaded(model):
        print(f"auto: downloading the {kind} {model} from Hugging Face.", file=sys.stderr)
    return model


def require_question(question: str, paths: Sequence[Name]) -> None:
    if not (question.strip() and paths):
        raise UserError("Give a question, and the files or folders that may answer it.")


def check_count(name: str, count: int | None, most: float = float("inf")) -> None:
    if count is not None and not (isinstance(count, Integral) and 1 <= int(count) <= most):
        limit = f"to {most}" if most < float("inf") else "up"
        raise UserError(f"{name} should be a whole number from 1 {limit}, not {count!r}.")
