"""`mrc predict`: questions to a file of answers, a part at a time, here or on a launcher's workers.

The workers convert, rerank and read. This process searches the corpus, decodes and writes.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TypeVar, cast

from mrc_dist import source_code
from mrc_dist.formats.records import Record, Retrieved
from mrc_dist.inference.answering import Answering
from mrc_dist.inference.destination import kept_beside
from mrc_dist.inference.ensemble import Converted, Reading
from mrc_dist.inference.handle import EnsembleHandle, Loaded, Workers
from mrc_dist.inference.member import Advance
from mrc_dist.prepare.conversion import Conversion
from mrc_dist.prepare.parts import Parts
from mrc_dist.retrieval.retriever import Choose, Found
from mrc_dist.shards import plan
from mrc_dist.store import storage
from mrc_dist.tasks.schema import Map, Prediction

T = TypeVar("T")

_RERANKED_TOGETHER = 64  # questions


@dataclass(frozen=True)
class Predicting:
    answering: Answering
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
        if count <= plan.EVALUATION_ROUND:  # one part, which is neither kept nor spread
            return self._write(records, output, Parts(None, repr), map, advance)
        models, retriever = [*self.answering.model.handles], self.answering.retriever
        if retriever and retriever.reranker and retriever.reranker.model not in models:
            models.append(retriever.reranker.model)
        setup = self._setup(models)
        with ExitStack() as stack:
            is_kept = not storage.is_stream(output)
            folder, draft = stack.enter_context(kept_beside(output)) if is_kept else (None, output)
            spread = stack.enter_context(workers(*models)) if workers else map
            parts = Parts(folder, lambda item: [setup, item])
            return self._write(records, draft, parts, spread, advance)

    def _setup(self, models: list[EnsembleHandle]) -> list[object]:
        """All that an answer depends on, besides its question."""
        answering, retriever = self.answering, self.answering.retriever
        setup = [source_code.of_package(), *(model.identity() for model in models)]
        search = retriever and [retriever.corpus.version, repr(retriever.retrieval)]
        vectors = retriever and retriever.fused and retriever.fused.embedder.version
        return [*setup, search, vectors, repr(answering.policy), answering.top, self.submission]

    def _write(
        self, records: Iterable[Record], output: str, parts: Parts, spread: Map, advance: Advance
    ) -> tuple[Conversion, int]:
        answering, ensemble = self.answering, self.answering.ensemble
        files, is_here, withheld = ensemble.task.files, spread is map, 0
        if answering.retriever:
            rerank = partial(_rerank_in_parts, parts, spread)
            records = answering.retriever.with_passages(records, files, rerank)
        if self.submission:  # it cites nothing
            answering = replace(answering, retriever=None)
        questions, conversion = ensemble.convert(records, self.skip_bad_records, spread)
        rounds = parts.results(
            spread,
            partial(_read, answering.model, advance if is_here else lambda questions: None),
            _batched(questions, plan.EVALUATION_ROUND),
            lambda readings: [*map(answering.line, readings)],
        )
        with files.writing(output, self.submission) as write:
            for batch, lines, is_new in rounds:
                for question, line in zip(batch, lines, strict=True):
                    withheld += line["answer"] is None
                    write(ensemble.decoder.merge([*question.values()]), cast(Prediction, line))
                if not (is_here and is_new):
                    advance(len(batch))
        return conversion, withheld


def _read(model: Loaded, advance: Advance, questions: list[Converted]) -> list[Reading]:
    """Each part starts afresh, so that no rounding depends on who read the parts before it."""
    return list(model.ensemble.readings(iter(questions), advance))


def _rerank_in_parts(
    parts: Parts, spread: Map, choose: Choose, found: Iterable[Found]
) -> Iterator[list[Retrieved]]:
    batches = _batched(found, _RERANKED_TOGETHER)
    for _, chosen, _ in parts.results(spread, partial(_rerank, choose), batches, list):
        yield from chosen


def _rerank(choose: Choose, found: list[Found]) -> list[list[Retrieved]]:
    return [*map(choose, found)]


def _batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
