"""What a launcher does, and how it is done in this process."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Protocol, TypeVar

from mrc_dist.launch.gpus import count_gpus, require_gpu
from mrc_dist.launch.placement import Node, ResourceRequest, ScaleRequest
from mrc_dist.tasks.schema import Map, Say, ThreadedWork
from mrc_dist.training.run import Ended, Progress, Run

T = TypeVar("T")
Item = TypeVar("Item")
SizedRun = tuple[Run, ResourceRequest]
OnEvent = Callable[[Progress | Ended], None]

# Importing DeepSpeed sets it. With it, torch calls a GPU available though its driver is too old.
_NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"


class Loadable(Protocol):
    """A model that a worker loads once, before its first item. It is pickled."""

    wants_gpu: bool

    def folders(self) -> Iterator[tuple[str, Path]]:
        """Its local folders, each with a name. One need not outlast the request for the next."""

    def load_in_worker(self, copies: Path | None, on_gpu: bool) -> None:
        """`copies` holds those folders by their names. It is None on the driver's own machine."""


class Launcher:
    """Works in this process, one run at a time. `RayLauncher` spreads the same work."""

    @property
    def one_machine(self) -> bool:
        """Whether no other node can ever join."""
        return True

    def nodes(self) -> list[Node]:
        """The nodes that are up."""
        return [Node("this machine", len(os.sched_getaffinity(0)), count_gpus())]

    def train(self, runs: Sequence[SizedRun], stop: Event, on_event: OnEvent) -> None:
        """Return when each run is done or has failed for good, or all have obeyed `stop`."""

        def report(progress: Progress) -> bool:
            on_event(progress)
            return stop.is_set()

        for run, request in runs:
            if stop.is_set():
                return
            import torch

            from mrc_dist.training.ranks import Ranks, join

            if request.gpus:
                require_gpu(0)
            ranks = Ranks(0, 1, torch.device("cuda:0" if request.gpus else "cpu"))
            nvml = {_NVML_CHECK: os.environ.get(_NVML_CHECK, "1")}
            with environment(GLOO_SOCKET_IFNAME="lo", **nvml, **ranks.variables):
                join(torch.distributed.HashStore(), ranks, request.cpus, request.timeout)
                from mrc_dist.training.worker import train  # DeepSpeed must load after `join`

                ended = train(run, ranks, report)
            # There is no fresh worker to retry on, so a crash is final.
            on_event(replace(ended, outcome="failed") if ended.outcome == "crashed" else ended)

    def capacity(self) -> list[Node]:
        """The nodes that are up, and those that an autoscaler could start."""
        return self.nodes()

    def request_nodes(self, requests: Iterable[ScaleRequest]) -> None:
        """Ask the autoscaler for room. This replaces all earlier requests."""

    def map(self, function: Callable[[Item], T], items: Iterable[Item]) -> Iterator[T]:
        """Results in order, with a bounded number of items in flight."""
        return map(function, items)

    def on_cores(self, job: ThreadedWork[T], folder: Path, most: int, say: Say) -> T:
        """Run the job on as many threads as a node has cores, up to `most`."""
        cpus = int(max(node.cpus for node in self.nodes())) if most > 1 else 1
        return job(folder, min(max(cpus, 1), most), say)

    @contextmanager
    def workers(self, *models: Loadable) -> Iterator[Map]:
        """A `map` for work that needs the models. Its workers keep their room until the end."""
        yield map

    def on_every_node(self, function: Callable[[], T]) -> dict[str, T | Exception]:
        """By the node's address, what `function` returned, or raised on another machine."""
        return {"this machine": function()}

    def close(self) -> None:
        """Release whatever the launcher started."""


@contextmanager
def environment(**values: str) -> Iterator[None]:
    """Set variables temporarily, so that processes which the caller starts later lack them."""
    before = {key: os.environ.get(key) for key in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for key, value in before.items():
            if value is None:
                os.environ.pop(key, None)
            else:
                os.environ[key] = value
