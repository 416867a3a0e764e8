"""A rank's share of each step, read and collated on another thread while the last one trains."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import tee

import numpy as np
import torch

from mrc_dist.shards import plan
from mrc_dist.shards.dataset import Dataset
from mrc_dist.tasks.protocol import Batch, Reader
from mrc_dist.training.engine import MicroBatch, Share
from mrc_dist.training.ranks import Ranks
from mrc_dist.training.run import Run
from mrc_dist.training.schedule import Schedule

_AHEAD = 3


def feed(
    run: Run, dataset: Dataset, reader: Reader, ranks: Ranks, done: int
) -> Generator[Share, None, None]:
    """The shares of the steps after the first `done`."""
    shares = _shares(run, dataset, reader, ranks, done)
    with ThreadPoolExecutor(1) as thread:
        ready = deque(thread.submit(next, shares, None) for _ in range(_AHEAD))
        while (share := ready.popleft().result()) is not None:
            ready.append(thread.submit(next, shares, None))
            yield share


def _shares(run: Run, dataset: Dataset, reader: Reader, ranks: Ranks, done: int) -> Iterator[Share]:
    schedule = Schedule(run.config.train, len(dataset))
    hands = ranks.size * run.config.resources.accumulation
    mine = range(ranks.rank, hands, ranks.size)
    batches = plan.global_batches(
        dataset.bounds, run.seed, run.config.train.batch_size, done, schedule.steps
    )
    dealt, to_read = tee(plan.split_by_length(batch, dataset.lengths, hands) for batch in batches)
    # With fewer examples than hands, an empty hand reads the shortest one, which then counts once.
    stream = dataset.stream(
        every[hand] if len(every[hand]) else np.concatenate(every)[-1:]
        for every in to_read
        for hand in mine
    )
    for step, every in enumerate(dealt, done):
        epoch = step // schedule.per_epoch
        micro_batches = [
            MicroBatch(
                _pinned(reader.collate(next(stream), _seed(run.seed, epoch)), ranks),
                # Dropout is seeded afresh at each step, so a checkpoint needs no generator's state.
                _seed(run.seed, step, hand),
                counts=len(every[hand]) > 0,
            )
            for hand in mine
        ]
        yield Share(micro_batches, epoch, sum(map(len, every)))


def _seed(*parts: int) -> int:
    return int(np.random.SeedSequence([len(parts), *parts]).generate_state(1)[0])


def _pinned(batch: Batch, ranks: Ranks) -> Batch:
    if ranks.device.type != "cuda":
        return batch
    with torch.cuda.device(ranks.device):  # this thread would otherwise use the first GPU
        return {k: v.pin_memory() if isinstance(v, torch.Tensor) else v for k, v in batch.items()}
