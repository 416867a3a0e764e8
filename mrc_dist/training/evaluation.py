"""Scores a split, each question exactly once, on the model that is being trained, in fp32.

A round of batches is dealt out to the ranks, and the leader puts the answers back in order. So
memory stays flat, and stored probabilities line up with the shards whatever the worker count.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, islice
from operator import call
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mrc_dist.evaluation.tally import Tally
from mrc_dist.settings import Config
from mrc_dist.shards import plan
from mrc_dist.shards.dataset import Dataset
from mrc_dist.shards.writer import ShardWriter
from mrc_dist.store.schemas import Scores
from mrc_dist.tasks import task_named
from mrc_dist.tasks.interface import Collator, Forward
from mrc_dist.tasks.schema import EvalExample, Probabilities, Reference, T, U
from mrc_dist.training.ranks import Ranks

SAMPLES = 5  # answers shown in TensorBoard


class Evaluation(NamedTuple):
    scores: Scores | None
    samples: str


class _Answered(NamedTuple):
    position: int
    stored: Mapping[str, object] | None
    measured: tuple[np.ndarray, Reference] | None = None  # None for an unlabelled question
    sample: str = ""


class Evaluator:
    """`infer` runs each round, and may prepare the model for it."""

    def __init__(
        self,
        config: Config,
        collator: Collator,
        assets: Path,
        forward: Forward,
        ranks: Ranks,
        infer: Callable[[Callable[[], Any]], Any] = call,
    ) -> None:
        task = task_named(config.task)
        self.scorer = task.scorer
        self._decoder = task.decoder(config, assets)
        self._collator, self._forward, self._infer = collator, forward, infer
        self._batch_size = config.train.eval_batch_size
        self._ranks = ranks

    def __call__(
        self, dataset: Dataset[EvalExample], heartbeat: Callable[[], None], store: str | None = None
    ) -> Evaluation:
        """Scores on every rank. With `store`, the probabilities are written there as shards."""
        ranks = self._ranks
        predict = self._collator.predictor(self._forward, partial(self._shared, heartbeat))
        rounds = self._local_batches_by_round(dataset.lengths)
        stream = dataset.stream(chain.from_iterable(rounds))
        tally = Tally(self.scorer, dataset.manifest["skipped"])
        writer = ShardWriter(store) if store and ranks.leader else None
        samples = ""

        def answer(batches: list[np.ndarray]) -> list[_Answered]:
            local = []
            for positions, examples in zip(batches, stream, strict=False):
                for row in zip(positions, examples, predict(examples), strict=True):
                    local.append(self._answer(*row, storing=store is not None))
                heartbeat()
            return local

        for batches in rounds:
            local = self._infer(partial(answer, batches))
            for answered in sorted(ranks.gather(local), key=lambda answered: answered.position):
                if answered.measured:
                    tally.add_measured(*answered.measured)
                else:
                    tally.add(None, None)
                if writer and answered.stored:
                    writer.add(answered.stored)
                samples += answered.sample
        if writer:
            writer.finish(answers=dataset.manifest["index_sha256"])
        return Evaluation(ranks.broadcast(tally.scores()), samples)

    def _shared(
        self, heartbeat: Callable[[], None], work: Callable[[T], U], items: Iterable[T]
    ) -> Iterator[U]:
        def own() -> list[tuple[int, U]]:
            results = []
            for number, item in islice(enumerate(items), self._ranks.rank, None, self._ranks.size):
                results.append((number, work(item)))
                heartbeat()
            return results

        results = self._ranks.broadcast(self._ranks.gather(self._infer(own)))
        return (result for _, result in sorted(results, key=lambda one: one[0]))

    def _local_batches_by_round(self, lengths: np.ndarray) -> list[list[np.ndarray]]:
        rounds = []
        for start in range(0, len(lengths), plan.EVALUATION_ROUND):
            in_round = lengths[start : start + plan.EVALUATION_ROUND]
            batches = plan.evaluation_batches(in_round, self._batch_size)
            rounds.append([start + b for b in batches[self._ranks.rank :: self._ranks.size]])
        return rounds

    def _answer(
        self, position: int, example: EvalExample, probabilities: Probabilities, storing: bool
    ) -> _Answered:
        stored = {"id": example["id"], **probabilities} if storing else None
        reference = example["reference"]
        if reference is None:
            return _Answered(position, stored)
        prediction = self._decoder.decode(example, probabilities)
        sample = ""
        if position < SAMPLES:
            sample = (
                f"question:  {example['question_text']}\n"
                f"answer:    {prediction['answer']}\n"
                f"reference: {' | '.join(reference['answers'])}\n\n"
            )
        measured = self.scorer.measure(prediction, reference)
        return _Answered(position, stored, (measured, reference), sample)
