"""A model in a bare loop on batches in memory, alone or taking turns with the whole stack."""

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


def stepper(reader, textbook=None):
    """A function that trains on some examples and returns the seconds. By default on our model."""
    device = choose_device(None)
    model = (textbook or reader.build(True)).to(device)
    adam = torch.optim.Adam(model.parameters(), fused=not textbook or None)

    def step(examples):
        batch, started = to_device(reader.collate(examples, 0), device), time.perf_counter()
        adam.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=ON_GPU):
            loss = model(batch) if textbook else reader.losses(model, batch, 0)["loss"]
        loss.backward()
        adam.step()
        loss.item()
        return time.perf_counter() - started

    return step


class _Turns(Watcher):
    """After each step of the stack, the bare loop takes one. A busy machine so slows both alike.

    It is given the timed batches half a round apart, or it would reuse the stack's kernels.
    """

    def __init__(self, reader, batches, warm):
        self.reader, timed = reader, np.arange(warm, len(batches))
        order = [*range(warm), *np.roll(timed, len(timed) // 2)]
        self.batches, self.stack, self.bare = [batches[step] for step in order], [], []
        self.step, self.since = None, time.perf_counter()

    def run_changed(self, event):
        if getattr(event, "step", 0) > len(self.stack):
            self.stack.append(time.perf_counter() - self.since)
            self.step = self.step or stepper(self.reader)  # once the stack has set up the process
            self.bare.append(self.step(self.batches[len(self.bare)]))
            self.since = time.perf_counter()


def stack_cost(recipe, overrides, cache, warm):
    """The share that the stack adds to the steps after the first `warm`, and its standard error."""
    _, reader, batches = prepared(recipe, cache, overrides["train.max_steps"])
    turns = _Turns(reader, batches, warm)
    run_experiments(load_experiments([recipe], overrides), True, turns)
    stack, bare = np.array(turns.stack[warm:]), np.array(turns.bare[warm:])
    added = (stack - np.roll(bare, -(len(bare) // 2))) / bare.mean()
    return added.mean(), added.std(ddof=1) / len(added) ** 0.5
