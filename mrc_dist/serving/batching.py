"""Answers requests in turn.

Small ones that wait go through the network together, on one thread. Large ones have threads of
their own, and take turns a few passages at a time. Work that nobody waits for ends after its batch.
"""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice, takewhile

import numpy as np

from mrc_dist.errors import UserError
from mrc_dist.formats.records import Record
from mrc_dist.inference.ensemble import Converted, Ensemble, Reading
from mrc_dist.inference.member import Turns
from mrc_dist.tasks.interface import Forward
from mrc_dist.tasks.schema import Batch

_SMALL, _TOGETHER = 4, 64  # the largest size of a small job, and of those that go together
_LARGE_AT_ONCE = 32
_ONE_TURN = 16  # short questions, which are read as they would be alone
_TURN = 4  # windows or questions, for any job that is longer


@dataclass(eq=False)
class Pending:
    size: int  # about as much work as so many ordinary questions
    records: Callable[[], Iterable[Record]]  # an answering thread calls it, and so searches
    finish: Callable[[list[Reading]], object]
    result: Future[object] = field(default_factory=Future)  # it can be cancelled until it is set
    questions: list[Converted] = field(default_factory=list)

    def end(self, outcome: object) -> None:
        with suppress(InvalidStateError):  # it was cancelled
            if isinstance(outcome, Exception):
                self.result.set_exception(outcome)
            else:
                self.result.set_result(outcome)


class Batcher:
    """No job waits for others to come."""

    def __init__(self, ensemble: Ensemble, count_batch: Callable[[int], None]) -> None:
        self._ensemble, self._count_batch = ensemble, count_batch
        self._small, self._large = deque[Pending](), deque[Pending]()
        self._small_thread = ThreadPoolExecutor(1, "answering")
        self._large_threads = ThreadPoolExecutor(_LARGE_AT_ONCE, "large")
        self._large_batches = ThreadPoolExecutor(1, "batches")

    @property
    def waiting(self) -> int:
        return sum(not job.result.done() for job in [*self._small.copy(), *self._large.copy()])

    def submit(self, job: Pending) -> Future[object]:
        if job.size <= _SMALL:
            self._small.append(job)
            self._small_thread.submit(self._next_small)
        else:
            self._large.append(job)
            self._large_threads.submit(self._next_large)
        return job.result

    def drain(self) -> None:
        """Wait for the threads to end."""
        for threads in (self._small_thread, self._large_threads, self._large_batches):
            threads.shutdown()

    def _next_small(self) -> None:
        jobs, size = list[Pending](), 0
        while self._small and size + self._small[0].size <= _TOGETHER:
            if self._convert(job := self._small.popleft()):
                jobs.append(job)
                size += job.size
        self._answer(jobs)

    def _next_large(self) -> None:
        if self._convert(job := self._large.popleft()):
            self._answer([job])

    def _convert(self, job: Pending) -> bool:
        """Each job apart, since two may use the same ids."""
        if job.result.cancelled():
            return False
        try:
            records = takewhile(lambda _: not job.result.cancelled(), job.records())
            questions, conversion = self._ensemble.convert(records, skip_bad_records=True)
            job.questions = list(questions)
            if conversion.first_skipped:
                raise UserError(f"{conversion.first_skipped[0]}.")
        except Exception as error:
            job.end(error)
        return not job.result.done()

    def _answer(self, jobs: list[Pending]) -> None:
        def if_wanted(forward: Forward, batch: Batch) -> np.ndarray:
            if all(job.result.cancelled() for job in jobs):
                raise CancelledError
            return forward(batch)

        def in_turn(forward: Forward, batch: Batch) -> np.ndarray:
            return self._large_batches.submit(if_wanted, forward, batch).result()

        if not (jobs := [job for job in jobs if not job.result.cancelled()]):
            return
        is_small = jobs[0].size <= _SMALL
        try:
            questions = chain(*(job.questions for job in jobs))
            is_brief = is_small or jobs[0].size <= min(len(jobs[0].questions), _ONE_TURN)
            turns = Turns(if_wanted if is_small else in_turn, None if is_brief else _TURN)
            readings = self._ensemble.readings(questions, turns=turns)
            results = [job.finish(list(islice(readings, len(job.questions)))) for job in jobs]
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].end(error)
            else:  # one by one, so that only the one at fault fails
                for job in jobs:
                    self._answer([job])
            return
        if count := sum(len(job.questions) for job in jobs):
            self._count_batch(count)
        for job, result in zip(jobs, results, strict=True):
            job.end(result)
