"""Runs on two real ranks: NCCL between two GPUs, or gloo between two CPU processes."""

from collections.abc import Collection, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import cache, partial
from pathlib import Path

import torch

import mrc_dist
from mrc_dist.prepare.files import Inputs
from mrc_dist.prepare.identity import provenance
from mrc_dist.prepare.preparation import Preparation
from mrc_dist.store import lease
from mrc_dist.store.folders import RunFolder
from mrc_dist.training.ranks import Ranks, join
from mrc_dist.training.run import Run
from scripts.gpu_check import agreement
from scripts.gpu_check.models import STAGES, Case
from scripts.gpu_check.report import Failed
from scripts.gpu_check.runs import metrics
from scripts.gpu_check.workers import Limits, Pool
from scripts.runs import config_of

_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
_PARTING_SECONDS = 3  # for a rank to give its own cause, once the other has failed


def cases(
    folder: Path, models: Collection[str], device: str, precisions: Sequence[str], small: bool
) -> list[Case]:
    """An LSTM reader, an encoder, one with gradient checkpointing, and the generative models."""
    label = "two ranks over " + ("NCCL" if device == "cuda" else "gloo")
    kinds = [
        ("mixed", False),
        ("reader", False),
        ("bert_lstm", True),
        ("bart", False),
        ("llama", True),
    ]
    return [
        Case(folder, model, device, precision, stage, checkpointing, label)
        for stage in STAGES
        for model, checkpointing in (kinds[1:2] if small else kinds)
        for precision in precisions[: 1 if small else 2]
        if model in models
    ]


class Pair:
    def __init__(self, folder: Path, variables: dict[str, str], modules: Sequence[str]) -> None:
        self._pool = Pool(2, folder / "logs" / "rank", variables | _LOOPBACK, modules)
        self._folder = folder
        self._groups = 0

    def check(
        self, case: Case, reference: agreement.Reference, limits: Limits
    ) -> agreement.Agreement:
        config = config_of(case.recipe, case.settings)
        files = Inputs({}).files(config, 1)
        data = Preparation(config, files, 1).target  # the reference made it
        if not all(worker.running for worker in self._pool.workers):
            self._disband()
        store = str(self._folder / f"rendezvous-{self._groups}")
        with lease.hold(str(case.output), print) as held:
            run = Run(
                case.model, RunFolder(case.run_folder), config, 1, data, held, provenance(files)
            )
            with ThreadPoolExecutor(2) as threads:
                calls = [
                    threads.submit(one.call, partial(_train, run, rank, store), limits)
                    for rank, one in enumerate(self._pool.workers)
                ]
                wait(calls, return_when=FIRST_EXCEPTION)
                wait(calls, timeout=_PARTING_SECONDS)
                if not all(call.done() and not call.exception() for call in calls):
                    self._disband()  # the other rank may be left inside a collective
        if errors := [f"rank {n}: {c.exception()}" for n, c in enumerate(calls) if c.exception()]:
            raise Failed("\n".join(errors))
        return self._pool.workers[0].call(partial(_compare, case, reference), limits)

    def _disband(self) -> None:
        """The next check starts two new processes, which meet anew."""
        for worker in self._pool.workers:
            worker.kill()
        self._groups += 1

    def close(self) -> None:
        self._pool.close()


@cache
def _joined(rank: int, store: str, on_gpu: bool) -> Ranks:
    ranks = Ranks(rank, 2, torch.device(f"cuda:{rank}" if on_gpu else "cpu"))
    join(torch.distributed.FileStore(store, 2), ranks, threads=1, timeout=600)
    return ranks


def _train(run: Run, rank: int, store: str) -> None:
    ranks = _joined(rank, store, bool(run.config.resources.gpus_per_worker))
    from mrc_dist.training.worker import train  # DeepSpeed reads its device when it is imported

    ended = train(run, ranks, lambda progress: False)
    if ended.outcome != "done":
        raise Failed(ended.message)


def _compare(case: Case, reference: agreement.Reference) -> agreement.Agreement:
    mrc_dist.run(case.recipe, case.settings, inline=True)  # the run is done, so this only decodes
    lines = metrics(case.output, case.device == "cuda", workers=2)
    return agreement.compare(case, lines, reference)
