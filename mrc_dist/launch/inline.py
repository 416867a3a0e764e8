"""The workers' own code in this process, one run at a time, without Ray."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from threading import Event
from typing import Any, TypeVar

from mrc_dist.launch import Launcher, OnEvent
from mrc_dist.launch.environment import environment
from mrc_dist.launch.gpus import count_gpus
from mrc_dist.launch.placement import Node, ResourceRequest, ScaleRequest
from mrc_dist.launch.preflight import require_gpu
from mrc_dist.training.run import Progress, Run

T = TypeVar("T")


class InlineLauncher(Launcher):
    @property
    def one_machine(self) -> bool:
        return True

    def nodes(self) -> list[Node]:
        return [Node("this process", len(os.sched_getaffinity(0)), count_gpus())]

    def capacity(self) -> list[Node]:
        return self.nodes()

    def request(self, requests: Iterable[ScaleRequest]) -> None:
        pass

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        return map(function, items)

    def on_every_node(self, function: Callable[[], T]) -> dict[str, T | Exception]:
        try:
            return {"this process": function()}
        except Exception as error:
            return {"this process": error}

    def train(
        self, runs: Sequence[tuple[Run, ResourceRequest]], stop: Event, tell: OnEvent
    ) -> None:
        def report(progress: Progress) -> bool:
            tell(progress)
            return stop.is_set()

        for run, demand in runs:
            if stop.is_set():
                return
            self._train(run, demand, report, tell)

    def _train(
        self, run: Run, demand: ResourceRequest, report: Callable[[Progress], bool], tell: OnEvent
    ) -> None:
        import torch
        import torch.distributed as dist

        from mrc_dist.training.ranks import Ranks, join

        if demand.gpus:
            require_gpu(0)
        ranks = Ranks(0, 1, torch.device("cuda:0" if demand.gpus else "cpu"))
        with environment(GLOO_SOCKET_IFNAME="lo", **ranks.variables):
            join(dist.HashStore(), ranks, demand.cpus, demand.timeout)

            from mrc_dist.training.worker import train

            ended = train(run, ranks, report)
        tell(replace(ended, outcome="failed") if ended.outcome == "crashed" else ended)

    def close(self) -> None:
        pass
