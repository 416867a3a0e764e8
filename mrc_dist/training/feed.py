"""A rank's share of each step, read and collated on another thread while the last one trains."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count, tee

import numpy as np
import torch

from mrc_dist.shards import plan
from mrc_dist.shards.dataset import Dataset
from mrc_dist.tasks.protocol import Batch, Reader
from mrc_dist.training.engine import Share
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
    batches, to_read = tee(
        plan.global_batches(
            dataset.bounds, run.seed, run.config.train.batch_size, done, schedule.steps
        )
    )
    dealt = (plan.deal(batch, dataset.lengths, hands) for batch in to_read)
    stream = dataset.stream(every[hand] for every in dealt for hand in mine)
    for step, batch in zip(count(done), batches):
        epoch = step // schedule.per_epoch
        collated = [
            _pinned(reader.collate(examples, _seed(run.seed, epoch)), ranks) if examples else None
            for examples in (next(stream) for _ in mine)
        ]
        # Dropout is seeded afresh at each step, so a checkpoint needs no generator's state.
        yield Share(collated, [_seed(run.seed, step, hand) for hand in mine], epoch, len(batch))


def _seed(*parts: int) -> int:
    return int(np.random.SeedSequence([len(parts), *parts]).generate_state(1)[0])


def _pinned(batch: Batch, ranks: Ranks) -> Batch:
    if ranks.device.type != "cuda":
        return batch
    with torch.cuda.device(ranks.device):  # this thread would otherwise use the first GPU
        return {k: v.pin_memory() if isinstance(v, torch.Tensor) else v for k, v in batch.items()}
