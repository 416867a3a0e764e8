"""Runs the workers' code in this process, one run at a time, without Ray."""

import os
from collections.abc import Sequence
from dataclasses import replace
from threading import Event

from mrc_dist.launch import Launcher, OnEvent, SizedRun, environment
from mrc_dist.launch.gpus import count_gpus, require_gpu
from mrc_dist.launch.placement import Node
from mrc_dist.training.run import Progress

# Importing DeepSpeed sets it. With it, torch calls a GPU available though its driver is too old.
_NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"


class InlineLauncher(Launcher):
    def nodes(self) -> list[Node]:
        return [Node("this machine", len(os.sched_getaffinity(0)), count_gpus())]

    def train(self, runs: Sequence[SizedRun], stop: Event, on_event: OnEvent) -> None:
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
