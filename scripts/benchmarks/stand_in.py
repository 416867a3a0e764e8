"""The bytes in tensors on one rank of many, whose collectives are stand-ins that move nothing."""

import gc
import os
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Self

import numpy as np
import torch
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore

from mrc_dist.nn.encoder import Encoder
from mrc_dist.tasks.multidoc.models.transformer import Transformer
from mrc_dist.tasks.network import Network
from mrc_dist.tasks.schema import Batch
from mrc_dist.training.ranks import Ranks
from scripts.runs import Overrides, config_of

TOKENS = 4  # so that activations are next to nothing


class Alike(Ranks):
    """Every other rank is taken to say the same as this one."""

    def sum(self, values: torch.Tensor) -> list[float]:
        return (values * self.size).tolist()


class TinyInputs(Network):
    """A reader of one short sequence."""

    batch = {
        "tokens": torch.tensor([[5, 0, 1]] * TOKENS),
        "token_lengths": np.array([TOKENS]),
        "in_passage": torch.arange(TOKENS),
    }

    def losses(self, model: torch.nn.Module, batch: Batch, epoch: int) -> dict[str, torch.Tensor]:
        return {"loss": self.outputs(model, batch).float().square().sum()}

    def outputs(self, model: torch.nn.Module, batch: Batch) -> torch.Tensor:
        return model(batch)[0]


class Allocations:
    """The peak of torch's CPU allocator within each named phase, and its level at the start."""

    def __init__(self) -> None:
        self.peaks: dict[str, int] = {}
        self.before: dict[str, int] = {}
        self._profile = torch.profiler.profile(profile_memory=True)

    def __enter__(self) -> Self:
        gc.collect()  # what an earlier measurement left must not be freed within this one
        self._profile.start()
        return self

    def phase(self, name: str) -> AbstractContextManager[object]:
        gc.collect()
        return torch.profiler.record_function(f"phase {name}")

    def __exit__(self, *_: object) -> None:
        self._profile.stop()
        assert self._profile.profiler and self._profile.profiler.kineto_results
        events = sorted(self._profile.profiler.kineto_results.events(), key=lambda e: e.start_ns())
        changes = [event for event in events if event.name() == "[memory]"]
        times = [event.start_ns() for event in changes]
        sizes = (event.nbytes() for event in changes)  # type: ignore[attr-defined]
        levels = list(accumulate(sizes, initial=0))
        for event in (event for event in events if event.name().startswith("phase ")):
            first, last = np.searchsorted(times, [event.start_ns(), event.end_ns()])
            name = event.name().removeprefix("phase ")
            self.peaks[name], self.before[name] = max(levels[first : last + 1]), levels[first]


@contextmanager
def one_of(size: int, rank: int) -> Iterator[Ranks]:
    ranks = Alike(rank, size, torch.device("cpu"))
    os.environ.update(ranks.variables)
    dist.init_process_group("fake", rank=rank, world_size=size, store=FakeStore())
    try:
        yield ranks
    finally:
        dist.destroy_process_group()


def measure(
    bert: dict[str, int], resources: Overrides, size: int, rank: int = 0
) -> dict[str, float]:
    """In fp32 model sizes: the peaks of training and scoring, and what saving and resuming add.

    `bert` holds the arguments of a BertConfig. Call this in a process with no process group.
    """
    with one_of(size, rank) as ranks, tempfile.TemporaryDirectory() as folder:
        from transformers import BertConfig, BertModel

        from mrc_dist.training import checkpoints, fragments, sparse_embeddings
        from mrc_dist.training.engine import Engine, MicroBatch, RankBatches

        sparse_embeddings.MIN_SIZE = sys.maxsize  # embeddings are dense, as on a GPU
        config = config_of("demo", resources)
        reader = TinyInputs(config, Path(folder))
        batches = RankBatches(
            [MicroBatch(reader.batch, 0)] * config.resources.accumulation, 0, size
        )
        with Allocations() as allocations:
            model = Transformer(Encoder(BertModel(BertConfig(**bert), add_pooling_layer=False)))
            model_size = 4 * sum(weight.numel() for weight in model.parameters())
            engine = Engine(model, reader, config, ranks)
            with allocations.phase("training"):
                for _ in range(3):  # ZeRO-3 prefetches from the second
                    engine.step(batches, 1e-5)
            with allocations.phase("scoring"):
                engine.infer(lambda: model(reader.batch))
            parts = engine.adam.counters, engine.weights(), engine.moments()
            saved = checkpoints.Checkpoint(checkpoints.State(), *parts)
            tracemalloc.start()  # for bytes outside tensors
            with allocations.phase("saving"):
                if ranks.leader:
                    checkpoints.draft(folder, saved, keep=1)()
                else:
                    fragments.send_to_leader(saved.tensors())
            with allocations.phase("resuming"), checkpoints.newest_valid(folder, print) as found:
                found = found or checkpoints.Checkpoint(saved.state, saved.counters)
                engine.set_weights(found.weights)
                engine.set_optimizer(found.moments, found.counters)
            _, in_python = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            engine.close()
    sizes = {name: allocations.peaks[name] for name in ("training", "scoring")}
    for name in ("saving", "resuming"):
        sizes[name] = allocations.peaks[name] - allocations.before[name] + in_python
    return {name: found / model_size for name, found in sizes.items()}
