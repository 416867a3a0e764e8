"""The processes of one run, and the little that they say to each other besides gradients."""

import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from mrc_dist.nn.devices import tune_cpu

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    rank: int
    size: int
    device: torch.device

    @property
    def leader(self) -> bool:
        """The one rank that writes."""
        return self.rank == 0

    @property
    def variables(self) -> dict[str, str]:
        """DeepSpeed reads its device from these, the first of them when it is imported."""
        return {"DS_ACCELERATOR": self.device.type, "LOCAL_RANK": str(self.device.index or 0)}

    def sum(self, values: torch.Tensor) -> list[float]:
        if self.size > 1:
            dist.all_reduce(values)
        return values.tolist()

    def gather(self, items: list[T]) -> list[T]:
        """All ranks' items on the leader; nothing elsewhere."""
        if self.size == 1:
            return items
        parts: list[Any] = [[] for _ in range(self.size)]
        dist.gather_object(items, parts if self.leader else None)
        return [item for part in parts for item in part]

    def broadcast(self, value: T) -> T:
        """The leader's `value`, on every rank."""
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box)
        return box[0]


def join(store: dist.Store, ranks: Ranks, threads: int, timeout: int) -> None:
    """Make this process one of the ranks. Call it before the first tensor operation."""
    tune_cpu()
    torch.set_num_threads(threads)
    on_gpu = ranks.device.type == "cuda"
    if on_gpu:
        torch.cuda.set_device(ranks.device)
        # cuDNN's attention plans each new shape, and nearly every batch has one.
        torch.backends.cuda.enable_cudnn_sdp(False)
    os.environ.update(ranks.variables)
    if dist.is_initialized():  # an earlier inline run's, which DeepSpeed remembers
        return
    dist.init_process_group(
        "cpu:gloo,cuda:nccl" if on_gpu else "gloo",
        store=store,
        rank=ranks.rank,
        world_size=ranks.size,
        timeout=timedelta(seconds=timeout),
    )
