"""`mrc predict`: questions to a file of answers, a part at a time, here or on a launcher's workers.

The workers convert, rerank and read. This process searches the corpus, decodes and writes.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, tee
from typing import TypeVar, cast

from mrc_dist.confidence.withholding import Policy
from mrc_dist.documents.passages import Passage
from mrc_dist.formats.records import Record, Retrieved
from mrc_dist.inference.ensemble import Converted, Reading
from mrc_dist.inference.handle import EnsembleHandle, Workers
from mrc_dist.inference.lines import Line, line_of
from mrc_dist.inference.member import Advance
from mrc_dist.inference.parts import Parts, code_version, kept_beside
from mrc_dist.inference.retriever import Reranker, Retriever
from mrc_dist.prepare.conversion import Conversion
from mrc_dist.retrieval.questions import with_found, without_passages
from mrc_dist.shards import plan
from mrc_dist.store import storage
from mrc_dist.tasks.schema import Prediction

T = TypeVar("T")

_RERANKED_TOGETHER = 64  # questions


def is_large(questions: int) -> bool:
    """Whether there are several parts, to keep and to spread."""
    return questions > plan.EVALUATION_ROUND


@dataclass(frozen=True)
class Predicting:
    model: EnsembleHandle
    retriever: Retriever | None
    judge: Policy
    top: int | None
    submission: bool
    skip_bad_records: bool

    def write(
        self,
        records: Iterable[Record],
        count: int,
        output: str,
        workers: Workers | None,
        advance: Advance,
    ) -> tuple[Conversion, int]:
        """Returns what reading the `count` records found, and how many answers were withheld."""
        if not is_large(count):
            return self._write(records, output, Parts(map), advance)
        reranker = self.retriever and self.retriever.reranker
        models = [self.model, reranker.model] if reranker else [self.model]
        corpus = self.retriever and self.retriever.corpus.version
        setup = [code_version(), corpus, repr(self.judge), self.top, self.submission]
        setup += [model.identity() for model in models]
        with ExitStack() as stack:
            is_kept = not storage.is_stream(output)
            folder, draft = stack.enter_context(kept_beside(output)) if is_kept else (None, output)
            spread = stack.enter_context(workers(*models)) if workers else map
            return self._write(records, draft, Parts(spread, folder, setup), advance)

    def _write(
        self, records: Iterable[Record], output: str, parts: Parts, advance: Advance
    ) -> tuple[Conversion, int]:
        ensemble, is_here, withheld = self.model.ensemble, parts.map is map, 0
        records = self._with_passages(records, parts)
        questions, conversion = ensemble.convert(records, self.skip_bad_records, parts.map)
        read = partial(_read, self.model, advance if is_here else lambda questions: None)
        rounds = parts.results(read, _batched(questions, plan.EVALUATION_ROUND), self._lines)
        with ensemble.task.files.writing(output, self.submission) as write:
            for batch, lines, is_new in rounds:
                for question, line in zip(batch, lines, strict=True):
                    withheld += line["answer"] is None
                    write(ensemble.decoder.merge([*question.values()]), cast(Prediction, line))
                if not (is_here and is_new):
                    advance(len(batch))
        return conversion, withheld

    def _lines(self, readings: list[Reading]) -> list[Line]:
        corpus = self.retriever.corpus if self.retriever and not self.submission else None
        ensemble = self.model.ensemble
        return [line_of(reading, ensemble, corpus, self.top, self.judge) for reading in readings]

    def _with_passages(self, records: Iterable[Record], parts: Parts) -> Iterable[Record]:
        retriever, files = self.retriever, self.model.ensemble.task.files
        if not (retriever and retriever.reranker):
            return with_found(records, retriever.search, files) if retriever else records

        def searched(batch: list[Record]) -> list[tuple[str, list[Passage]]]:
            asked = (str(row["question"]) for row in filter(None, map(without_passages, batch)))
            return [(one, retriever.corpus.search(one, retriever.pool)) for one in asked]

        def given(batch: list[Record], chosen: list[list[Retrieved]]) -> Iterator[Record]:
            in_turn = iter(chosen)
            return with_found(batch, lambda _: next(in_turn)[: retriever.count], files)

        batches, ahead = tee(_batched(records, _RERANKED_TOGETHER))
        reranked = parts.results(partial(_rerank, retriever.reranker), map(searched, ahead), list)
        return chain.from_iterable(map(given, batches, (chosen for _, chosen, _ in reranked)))


def _read(model: EnsembleHandle, advance: Advance, questions: list[Converted]) -> list[Reading]:
    """Each part starts afresh, so that no rounding depends on who read the parts before it."""
    return list(model.ensemble.readings(iter(questions), advance))


def _rerank(reranker: Reranker, found: list[tuple[str, list[Passage]]]) -> list[list[Retrieved]]:
    return [reranker.reranked(question, passages) for question, passages in found]


def _batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
