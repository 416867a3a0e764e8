"""`Model.ask` and `Model.predict`, for documents that are fixed and callers that take turns."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from starlette.exceptions import HTTPException

from mrc_dist.documents.passages import Passage
from mrc_dist.errors import UserError
from mrc_dist.inference.answering import Answering, Answers
from mrc_dist.inference.ensemble import Reading
from mrc_dist.inference.model import Answerer
from mrc_dist.inference.searching import TOP
from mrc_dist.retrieval.retriever import Retriever
from mrc_dist.serving.batching import Batcher, Pending
from mrc_dist.serving.bodies import MOST_QUESTIONS, Ask, Predict, Search
from mrc_dist.serving.feedback import FeedbackSheet
from mrc_dist.serving.metrics import Metrics
from mrc_dist.serving.watching import WatchedCorpus
from mrc_dist.store import storage

_SOON = {"Retry-After": "1"}
_BYTES = 1500  # of text, which are about as much work as an ordinary question


class Service:
    def __init__(
        self,
        model: Answerer,
        retriever: Retriever | None,
        precision: float | None,
        max_waiting: int,
        feedback: FeedbackSheet | None = None,
    ) -> None:
        self.model, self._retriever, self._max_waiting = model, retriever, max_waiting
        self.answering = model.answering(retriever, precision)  # unless a request names another
        self.documents = WatchedCorpus(retriever.corpus, retriever.fused) if retriever else None
        self.metrics, self.feedback = Metrics(), feedback
        self.batcher = Batcher(self.answering.ensemble, self.metrics.batches.observe)
        self.metrics.waiting.set_function(lambda: self.batcher.waiting)
        self.metrics.files.set_function(lambda: retriever.corpus.files if retriever else 0)

    @property
    def retriever(self) -> Retriever:
        if not self._retriever:
            raise UserError(
                "This server has no documents. Start it with `mrc serve MODEL PATH`, or send "
                "the question with its passage to /predict."
            )
        return self._retriever

    async def ask(self, body: Ask) -> Answers:
        answering = self._answering(body.precision, self._within(body.folders))
        answering = replace(answering, top=body.top, mark=body.mark)

        def finish(readings: list[Reading]) -> Answers:
            (reading,) = readings
            line = answering.line(reading)
            return answering.result(body.question, reading, line, body.min_probability)

        records = [self.model.asked(body.question)]
        job = Pending(_size([body.question]), lambda: answering.with_passages(records), finish)
        return cast(Answers, await self._in_turn(job))

    async def predict(self, body: Predict) -> object:
        if len(body.questions) > MOST_QUESTIONS:
            cause = f"The field questions has more than {MOST_QUESTIONS:,} records. Split it."
            raise HTTPException(413, cause)
        retriever = self._within(body.folders) if body.folders else self._retriever
        answering = replace(self._answering(body.precision, retriever), top=body.top)
        job = Pending(
            _size(body.questions),
            lambda: answering.with_passages(self.model.rows(body.questions, retriever)),
            lambda readings: [*map(answering.line, readings)],
        )
        return await self._in_turn(job)

    async def search(self, body: Search) -> list[Passage]:
        retriever = replace(self._within(body.folders), count=TOP)
        job = Pending(_size([body.question]), list, lambda _: retriever.passages(body.question))
        return cast(list[Passage], await self._in_turn(job))

    def _within(self, folders: list[str] | None) -> Retriever:
        return self.retriever.within(folders) if folders else self.retriever

    def _answering(self, precision: float | None, retriever: Retriever | None) -> Answering:
        policy = self.answering.policy
        try:
            if precision is not None:
                policy = self.model.policy(self._retriever, precision)
        except UserError as error:
            raise UserError(f"The field precision cannot be used. {error}") from None
        return replace(self.answering, retriever=retriever, policy=policy)

    async def _in_turn(self, job: Pending) -> object:
        if self.documents and self.documents.fault:
            raise HTTPException(503, self.documents.fault, _SOON)
        if self.batcher.waiting >= self._max_waiting:
            cause = f"The queue is full, with {self._max_waiting:,} (--max-waiting). Try again."
            raise HTTPException(503, cause, _SOON)
        try:
            return await asyncio.wrap_future(self.batcher.submit(job))
        except OSError as error:  # such as a lack of file descriptors
            raise HTTPException(503, str(error), _SOON) from None


def _size(questions: Sequence[object]) -> int:
    return sum(1 + len(storage.to_json(question)) // _BYTES for question in questions)
