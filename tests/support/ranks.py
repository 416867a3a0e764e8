"""Real ranks in processes that stay warm, without the seconds that Ray takes to start them."""

import gc
import multiprocessing.forkserver
import os

import pytest

from mrc_dist.launch.base import Launcher, environment
from mrc_dist.training.run import Ended

_PRELOADED = [
    "mrc_dist.training.worker",
    "mrc_dist.nn.kernels.recurrence",
    "transformers.models.auto.modeling_auto",
    "transformers.models.bert.modeling_bert",
]


def forkserver():
    """A context whose processes start with the libraries loaded, which saves seconds each."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    with environment(DS_ACCELERATOR="cpu"):
        multiprocessing.forkserver.ensure_running()
    return context


def slow_except(quick, cases):
    """Parameters of which only those in `quick` are part of the default run."""
    return [
        pytest.param(
            *(case if isinstance(case, tuple) else [case]),
            marks=() if case in quick else pytest.mark.slow,
        )
        for case in cases
    ]


def _serve(rank, size, store, pipe):
    import torch

    from mrc_dist.training.ranks import Ranks, join

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    ranks = Ranks(rank, size, torch.device("cpu"))
    join(torch.distributed.FileStore(store, size), ranks, threads=1, timeout=600)
    from mrc_dist.training.worker import train

    gc.freeze()  # as a Ray worker does
    while True:
        run, stop_at = pipe.recv()
        pipe.send(train(run, ranks, lambda progress, at=stop_at: progress.step >= at))


class WorkerGroup(Launcher):
    """With `stop_at`, a run is asked to stop once it has reported that step."""

    def __init__(self, size, folder):
        self.stop_at = float("inf")
        self._pipes, self._processes = [], []
        context = forkserver()
        for rank in range(size):
            ours, theirs = context.Pipe()
            arguments = (rank, size, str(folder / "store"), theirs)
            self._pipes.append(ours)
            self._processes.append(context.Process(target=_serve, args=arguments, daemon=True))
            self._processes[-1].start()

    def train(self, runs, stop, on_event):
        for run, _ in runs:
            for pipe in self._pipes:
                pipe.send((run, self.stop_at))
            ends = [pipe.recv() for pipe in self._pipes]
            assert {end.outcome for end in ends} in ({"done"}, {"stopped"}), ends
            on_event(Ended(run.name, ends[0].outcome))

    def shutdown(self):
        for process in self._processes:
            process.kill()
            process.join()
