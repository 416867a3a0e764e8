"""What `mrc_dist.load` returns, and what `mrc predict` and `mrc ask` call."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from mrc_dist.confidence.withholding import ModelCalibration, Policy
from mrc_dist.errors import UserError
from mrc_dist.formats.records import Record
from mrc_dist.inference.answering import Answering, Answers, Line
from mrc_dist.inference.handle import EnsembleHandle, Loaded
from mrc_dist.inference.searching import MOST_PASSAGES, Search, check_count, require_question
from mrc_dist.retrieval.corpus import Corpus, Doing, silently
from mrc_dist.retrieval.reading import Cluster
from mrc_dist.retrieval.retriever import Retriever
from mrc_dist.saved_models.origins import Name
from mrc_dist.saved_models.roles import RERANKER
from mrc_dist.settings import Config
from mrc_dist.store import patterns
from mrc_dist.tasks import task_named
from mrc_dist.tasks.interface import Explainer


class Answerer(Search, ABC):
    """`predict`, `ask` and `search` are public, and thread-safe."""

    quotes = True  # whether its answers come from documents

    def __init__(self, config: Config, device: str | None, trust_code: bool) -> None:
        super().__init__(device, trust_code)
        self._data, self.files = config.data, task_named(config.task).files

    def answering(
        self, retriever: Retriever | None, precision: float | None, top: int | None = None
    ) -> Answering:
        policy = self.policy(retriever, precision)
        return Answering(self._loaded(retriever), retriever, policy, top)

    @abstractmethod
    def policy(self, retriever: Retriever | None, precision: float | None) -> Policy: ...

    @abstractmethod
    def _loaded(self, retriever: Retriever | None) -> Loaded: ...

    def _with_answers(self, corpus: Corpus) -> tuple[Name | None, Name | None]:
        """The embedder and the reranker that it answers with, unless it is given others."""
        return None, None

    def predict(
        self,
        questions: Name | Iterable[Mapping[str, Any] | str],
        *,
        encoding: str = "utf-8",
        corpus: Name | Sequence[Name] | None = None,
        top: int | None = None,
        precision: float | None = None,
        passages: int | None = None,
        embedder: Name | None = None,
        reranker: Name | None = None,
        text_encoding: str = "utf-8",
    ) -> list[Line]:
        """The lines that `mrc predict` writes, for a file or for records such as a file holds.

        With a `corpus`, a record may be just its question.
        """
        check_count("top", top)
        paths = [corpus] if isinstance(corpus, str | os.PathLike) else corpus or []
        named = [os.fspath(questions)] if isinstance(questions, str | os.PathLike) else []
        urls = patterns.matching(named)
        retriever = self.retriever(paths, text_encoding, passages, embedder, reranker, urls)
        answering = _warning(self.answering(retriever, precision, top))
        if isinstance(questions, str | os.PathLike):
            records = self.records(urls, encoding, None)
        else:
            items = [questions] if isinstance(questions, Mapping) else questions
            records = self.rows(items, retriever)
        return [line for _, line in answering.lines(records)]

    def ask(
        self,
        question: str,
        *paths: Name,
        top: int = 3,
        min_probability: float | None = None,
        precision: float | None = None,
        encoding: str = "utf-8",
        passages: int | None = None,
        embedder: Name | None = None,
        reranker: Name | None = None,
    ) -> Answers:
        """What `mrc ask --json` prints."""
        require_question(question, paths)
        record = self.asked(question)
        check_count("top", top)
        retriever = self.retriever(paths, encoding, passages, embedder, reranker)
        return _warning(self.answering(retriever, precision, top)).ask(record, min_probability)

    def asked(self, question: str) -> Record:
        if not self.quotes:
            raise UserError("This task's answers do not come from documents. Use `mrc predict`.")
        return Record("ask", "the question", {"question": question})

    def rows(self, items: Iterable[object], retriever: Retriever | None) -> Iterator[Record]:
        """With a retriever, an item may be just its question."""
        return self.files.from_rows(
            Record("questions", f"item {n}", _fields(item, bare=bool(retriever)))
            for n, item in enumerate(items, 1)
        )

    def records(
        self, urls: list[str], encoding: str, columns: Mapping[str, str] | None
    ) -> Iterator[Record]:
        """Without `columns`, those that the model was trained with."""
        columns = self._data.columns if columns is None else columns
        data = self._data.model_copy(update={"encoding": encoding, "columns": columns})
        return self.files.all_records(urls, data)

    def retriever(
        self,
        paths: Sequence[Name],
        encoding: str,
        passages: int | None,
        embedder: Name | None,
        reranker: Name | None,
        questions: Sequence[str] = (),
        doing: Doing = silently,
        cluster: Cluster | None = None,
    ) -> Retriever | None:
        """None without `paths`."""
        check_count("passages", passages, MOST_PASSAGES)
        if not paths:
            if passages or embedder or reranker:
                raise UserError("Passages are chosen from a corpus. Name one (--corpus, corpus=).")
            return None
        corpus = self.corpus(paths, encoding, questions, doing, cluster)
        count, own = passages or self._data.retrieved_passages, self._with_answers(corpus)
        return self.over(corpus, count, embedder or own[0], reranker or own[1], doing, cluster)


class Model(Answerer):
    """One model, or an ensemble."""

    def __init__(
        self, names: Sequence[Name], device: str | None = None, trust_code: bool = False
    ) -> None:
        self._name, self._handle = names[0], EnsembleHandle(names, device, trust_code)
        self.ensemble = self._handle.ensemble
        super().__init__(self.ensemble.config, device, trust_code)
        self.quotes = isinstance(self.ensemble.decoder, Explainer)
        weights = [member.weights for member in self.ensemble.members]
        self._calibration = ModelCalibration.of(names, weights)

    def policy(self, retriever: Retriever | None, precision: float | None) -> Policy:
        return self._calibration.policy(retriever.retrieval if retriever else None, precision)

    def _loaded(self, retriever: Retriever | None) -> Loaded:
        return self._handle

    def _own_models(self, corpus: Corpus) -> tuple[Name | None, Name | None]:
        """A selection model searches with itself."""
        if self.ensemble.config.task != RERANKER.task:
            return None, None
        embeds = all(member.collator.way_of_embedding for member in self.ensemble.members)
        return (self._name, None) if embeds else (None, self._name)


def _warning(answering: Answering) -> Answering:
    """Warns the caller of `predict` or `ask` if the precision may be missed."""
    if answering.policy.promise and answering.policy.caveat:
        warnings.warn(answering.policy.caveat, stacklevel=3)
    return answering


def _fields(item: object, bare: bool) -> object:
    if bare and isinstance(item, str):
        return {"question": item}
    return dict(item) if isinstance(item, Mapping) else item
