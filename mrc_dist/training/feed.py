"""A rank's batches for each step, read and collated on another thread during earlier steps."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import tee

import numpy as np
import torch

from mrc_dist.nn.devices import as_tensors
from mrc_dist.shards import plan
from mrc_dist.shards.dataset import Dataset
from mrc_dist.tasks.interface import Collator
from mrc_dist.tasks.schema import Batch, Example
from mrc_dist.training.engine import MicroBatch, RankBatches
from mrc_dist.training.ranks import Ranks
from mrc_dist.training.run import Run
from mrc_dist.training.schedule import Schedule

_PREFETCH_STEPS = 3


def feed(
    run: Run, dataset: Dataset[Example], collator: Collator, ranks: Ranks, done: int
) -> Generator[RankBatches, None, None]:
    """The batches of the steps after the first `done`.

    Collating holds Python's lock. It begins once a step is launched, so that it holds up no launch.
    """
    steps = _read(run, dataset, collator, ranks, done)
    ready: deque[Future[RankBatches | None]] = deque()
    with ThreadPoolExecutor(1) as thread:

        def read_ahead() -> None:
            while len(ready) < _PREFETCH_STEPS:
                ready.append(thread.submit(next, steps, None))

        while True:
            read_ahead()
            if (batches := ready.popleft().result()) is None:
                return
            yield replace(batches, on_launched=read_ahead)


def _read(
    run: Run, dataset: Dataset[Example], collator: Collator, ranks: Ranks, done: int
) -> Iterator[RankBatches]:
    schedule = Schedule(run.config.train, len(dataset))
    count = ranks.size * run.config.resources.accumulation  # micro-batches in a step, on all ranks
    local = range(ranks.rank, count, ranks.size)
    batch_size = run.config.train.batch_size
    batches = plan.global_batches(dataset.bounds, run.seed, batch_size, done, schedule.steps)
    steps, to_read = tee(plan.split_by_length(batch, dataset.lengths, count) for batch in batches)
    # An empty micro-batch reads the step's shortest example as a filler, which has no weight.
    stream = dataset.stream(
        parts[index] if len(parts[index]) else np.concatenate(parts)[-1:]
        for parts in to_read
        for index in local
    )
    for step, parts in enumerate(steps, done):
        epoch, micro_batches = step // schedule.per_epoch, []
        for index in local:
            batch = _pinned(collator.collate(next(stream), _seed(run.seed, epoch)), ranks)
            # Dropout is seeded afresh at each step, so a checkpoint needs no generator's state.
            seed = _seed(run.seed, step, index)
            micro_batches.append(MicroBatch(batch, seed, filler=len(parts[index]) == 0))
        yield RankBatches(micro_batches, epoch, sum(map(len, parts)))


def _seed(*parts: int) -> int:
    return int(np.random.SeedSequence([len(parts), *parts]).generate_state(1)[0])


def _pinned(batch: Batch, ranks: Ranks) -> Batch:
    if ranks.device.type != "cuda":
        return batch
    with torch.cuda.device(ranks.device):  # this thread would otherwise use the first GPU
        items = as_tensors(batch).items()
        return {k: v.pin_memory() if isinstance(v, torch.Tensor) else v for k, v in items}
