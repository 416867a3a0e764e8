"""The processes of one run, and the few collectives that they need besides DeepSpeed's."""

import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as dist

from mrc_dist.nn.devices import tune_cpu, tune_gpu

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    rank: int
    size: int
    device: torch.device

    @property
    def leader(self) -> bool:
        """Rank 0, the only one that writes files."""
        return self.rank == 0

    @property
    def variables(self) -> dict[str, str]:
        """DeepSpeed reads its device from these. It reads DS_ACCELERATOR when it is imported."""
        return {"DS_ACCELERATOR": self.device.type, "LOCAL_RANK": str(self.device.index or 0)}

    def sum(self, values: torch.Tensor) -> list[float]:
        if self.size > 1:
            dist.all_reduce(values)
        return values.tolist()

    def gather(self, items: list[T]) -> list[T]:
        """All ranks' items on the leader; nothing elsewhere."""
        if self.size == 1:
            return items
        parts: list[list[T]] = [[] for _ in range(self.size)]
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
        tune_gpu()
    os.environ.update(ranks.variables)
    if dist.is_initialized():  # by an earlier inline run; DeepSpeed still refers to that group
        return
    if ranks.size > 1 and not on_gpu:
        # Gloo's thread spins while another holds its lock, so it must not preempt that one when it
        # wakes. Threads started from here inherit the policy, which some sandboxes refuse.
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    dist.init_process_group(
        "cpu:gloo,cuda:nccl" if on_gpu else "gloo",
        store=store,
        rank=ranks.rank,
        world_size=ranks.size,
        timeout=timedelta(seconds=timeout),
    )
