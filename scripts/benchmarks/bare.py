"""A model in a bare loop on batches in memory, alone or taking turns with the whole stack."""

import functools
import time

import numpy as np
import torch

from mrc_dist.config.loading import load_experiments
from mrc_dist.experiment.driver import run_experiments
from mrc_dist.experiment.watcher import Watcher
from mrc_dist.nn.devices import choose_device, to_device
from mrc_dist.shards import plan
from mrc_dist.shards.dataset import Dataset
from scripts.reader import Reader

ON_GPU = torch.cuda.is_available()


def prepared(recipe, cache, steps, overrides=None):
    """The config, the reader, and the examples of seed 1's first `steps` batches."""
    (assets,), (shards,) = cache.glob("assets-*"), cache.glob("train-*")
    config, dataset = load_experiments([recipe], overrides or {})[0].config, Dataset(str(shards))
    chosen = plan.global_batches(dataset.bounds, 1, config.train.batch_size, 0, steps)
    return config, Reader(config, assets), list(dataset.stream(chosen))


def stepper(model, loss_of):
    """A function that trains `model` on a batch on its device, and returns the seconds."""
    device, adam = choose_device(None), torch.optim.Adam(model.parameters(), fused=True)

    def step(batch):
        started = time.perf_counter()
        adam.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=ON_GPU):
            loss = loss_of(batch)
        loss.backward()
        adam.step()
        loss.item()
        return time.perf_counter() - started

    return step


class _Turns(Watcher):
    """After each step of the stack, the other side takes one. A busy machine slows both alike."""

    def __init__(self, other):
        self.other, self.ours, self.theirs, self.since = other, [], [], time.perf_counter()

    def run_changed(self, event):
        if getattr(event, "step", 0) > len(self.ours):
            self.ours.append(time.perf_counter() - self.since)
            self.theirs.append(self.other(len(self.theirs)))
            self.since = time.perf_counter()


def against_stack(recipe, overrides, other):
    """The seconds of each step of the whole stack, and those that `other(step)` returns."""
    turns = _Turns(other)
    run_experiments(load_experiments([recipe], overrides | {"train.log_every": 1}), True, turns)
    assert len(turns.ours) == overrides["train.max_steps"]
    return np.array(turns.ours), np.array(turns.theirs)


def stack_cost(recipe, overrides, cache, warm):
    """The share that the stack adds to the steps after the first `warm`, and its standard error.

    The bare loop gets the timed batches half a round apart, or it would reuse the stack's kernels.
    """
    _, reader, batches = prepared(recipe, cache, overrides["train.max_steps"])
    timed, device = np.arange(warm, len(batches)), choose_device(None)
    order = [*range(warm), *np.roll(timed, len(timed) // 2)]

    @functools.cache
    def bare():  # built once the stack has set up the process
        model = reader.build(True).to(device)
        return stepper(model, lambda batch: reader.losses(model, batch, 0)["loss"])

    def other(step):
        return bare()(to_device(reader.collate(batches[order[step]], 0), device))

    stack, alone = (seconds[warm:] for seconds in against_stack(recipe, overrides, other))
    return added_share(np.roll(alone, -(len(alone) // 2)), stack)


def added_share(before, after):
    """How much longer the same steps take `after`, as a share, and its standard error."""
    added = (after - before) / before.mean()
    return added.mean(), added.std(ddof=1) / len(added) ** 0.5
