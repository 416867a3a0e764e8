"""What `mrc_dist.load` returns, and what `mrc predict` and `mrc ask` call."""

import os
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

from mrc_dist.confidence.withholding import ModelCalibration
from mrc_dist.errors import UserError
from mrc_dist.formats.records import Record
from mrc_dist.inference.answering import Answering, Answers, Line
from mrc_dist.inference.handle import EnsembleHandle
from mrc_dist.inference.reranking import ModelReranker
from mrc_dist.retrieval.corpus import ASKED, Corpus, Doing
from mrc_dist.retrieval.retriever import Retriever
from mrc_dist.saved_models.origins import Name
from mrc_dist.store import patterns, storage
from mrc_dist.tasks.interface import Explainer

_MOST_PASSAGES = 100


class Model:
    """One model, or an ensemble. `predict` and `ask` are public, and safe from any thread."""

    def __init__(
        self, names: Sequence[Name], device: str | None = None, trust_code: bool = False
    ) -> None:
        self.handle = EnsembleHandle(names, device, trust_code)
        self.ensemble = self.handle.ensemble
        self._files = self.ensemble.task.files
        self._calibration = ModelCalibration(names, [one.weights for one in self.ensemble.members])
        self._device, self._trust_code = device, trust_code
        self._corpora: dict[tuple[str, ...], Corpus] = {}
        self._rerankers: dict[Name, ModelReranker] = {}
        self._opening = threading.Lock()

    def predict(
        self,
        questions: Name | Iterable[Mapping[str, Any] | str],
        *,
        encoding: str = "utf-8",
        corpus: Name | Sequence[Name] | None = None,
        top: int | None = None,
        precision: float | None = None,
        passages: int | None = None,
        reranker: Name | None = None,
        text_encoding: str = "utf-8",
    ) -> list[Line]:
        """The lines that `mrc predict` writes, for a file or for records such as a file holds.

        With a `corpus`, a record may be just its question.
        """
        _check_count("top", top)
        paths = [corpus] if isinstance(corpus, str | os.PathLike) else corpus or []
        named = [os.fspath(questions)] if isinstance(questions, str | os.PathLike) else []
        urls = patterns.matching(named)
        retriever = self.retriever(paths, text_encoding, passages, reranker, urls)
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
        min_probability: float = 0.0,
        precision: float | None = None,
        encoding: str = "utf-8",
        passages: int | None = None,
        reranker: Name | None = None,
    ) -> Answers:
        """What `mrc ask --json` prints."""
        if not (question.strip() and paths):
            raise UserError("Give a question, and the files or folders that may answer it.")
        record = self.asked(question)
        _check_count("top", top)
        retriever = self.retriever(paths, encoding, passages, reranker)
        answering = _warning(self.answering(retriever, precision, top))
        ((reading, line),) = answering.lines([record])
        return answering.result(question, reading, line, min_probability)

    def answering(
        self, retriever: Retriever | None, precision: float | None, top: int | None = None
    ) -> Answering:
        policy = self._calibration.policy(retriever.retrieval if retriever else None, precision)
        return Answering(self.ensemble, retriever, policy, top)

    def asked(self, question: str) -> Record:
        if not isinstance(self.ensemble.decoder, Explainer):
            raise UserError("This task's answers do not come from documents. Use `mrc predict`.")
        return Record("ask", "the question", {"question": question})

    def rows(self, items: Iterable[object], retriever: Retriever | None) -> Iterator[Record]:
        """With a retriever, an item may be just its question."""
        return self._files.from_rows(
            Record("questions", f"item {n}", _fields(item, bare=bool(retriever)))
            for n, item in enumerate(items, 1)
        )

    def records(
        self, urls: list[str], encoding: str, columns: Mapping[str, str] | None
    ) -> Iterator[Record]:
        """Without `columns`, those that the model was trained with."""
        data = self.ensemble.config.data
        columns = data.columns if columns is None else columns
        data = data.model_copy(update={"encoding": encoding, "columns": columns})
        return self._files.all_records(urls, data)

    def retriever(
        self,
        paths: Sequence[Name],
        encoding: str,
        passages: int | None,
        reranker: Name | None,
        questions: Sequence[str] = (),
        doing: Doing | None = None,
    ) -> Retriever | None:
        """None without `paths`. Indexes and rerankers are kept for the next call."""
        _check_count("passages", passages, _MOST_PASSAGES)
        if not paths:
            if passages or reranker:
                raise UserError("Passages are chosen from a corpus. Name one (--corpus, corpus=).")
            return None
        urls = [storage.resolve(path) for path in paths]
        with self._opening:
            key = (encoding, *urls, "", *questions)
            corpus = self._corpora.setdefault(
                key, Corpus(urls, encoding, dict.fromkeys(questions, ASKED))
            )
            if reranker and reranker not in self._rerankers:
                self._rerankers[reranker] = ModelReranker(reranker, self._device, self._trust_code)
        corpus.update(doing)
        count = passages or self.ensemble.config.data.retrieved_passages
        return Retriever(corpus, count, self._rerankers[reranker] if reranker else None)


def _warning(answering: Answering) -> Answering:
    """Warns the caller of `predict` or `ask` if the precision may be missed."""
    if answering.policy.promise and answering.policy.caveat:
        warnings.warn(answering.policy.caveat, stacklevel=3)
    return answering


def _fields(item: object, bare: bool) -> object:
    if bare and isinstance(item, str):
        return {"question": item}
    return dict(item) if isinstance(item, Mapping) else item


def _check_count(name: str, count: int | None, most: float = float("inf")) -> None:
    if count is not None and not (isinstance(count, Integral) and 1 <= int(count) <= most):
        limit = f"to {most}" if most < float("inf") else "up"
        raise UserError(f"{name} should be a whole number from 1 {limit}, not {count!r}.")
