"""Worker groups on Ray Train: each `fit` trains a whole queue of runs."""

import logging
import os
import queue
import tempfile
import uuid
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import fields
from functools import partial
from threading import Thread

import ray
from ray.train import ControllerError, FailureConfig, RunConfig, ScalingConfig, WorkerGroupError
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer

from mrc_dist.errors import Halted
from mrc_dist.launch.placement import ResourceRequest
from mrc_dist.launch.ray.mailbox import Mailbox
from mrc_dist.launch.ray.private import RAY_STOPPED
from mrc_dist.launch.ray.requests import NODE_ID, one_of
from mrc_dist.launch.ray.worker import serve
from mrc_dist.launch.scheduler import GroupEvent, GroupExited, WorkerGroups
from mrc_dist.store import storage
from mrc_dist.training.run import Run

_EXIT_SECONDS = 20
# Ray would retry any exception, and on workers of the same size for ever. Older Rays lack a limit.
_RETRY_LIMITS = {"max_failures", "controller_failure_limit", "max_preemption_failures"}


class _SharedDevices(Backend):
    share_cuda_visible_devices = True  # NCCL needs a node's ranks to see each other's GPUs


class _OwnRendezvous(TorchConfig):
    """The usual backend opens a store on every interface.

    Our workers rendezvous on their node's own address instead; see `worker.rendezvous`.
    """

    backend_cls = _SharedDevices
    # The usual one starts CUDA, before a worker could say why that fails.
    train_func_context = nullcontext


class RayWorkerGroups(WorkerGroups):
    def __init__(self) -> None:
        os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.5")
        os.environ.setdefault("RAY_TRAIN_COLLECTIVE_TIMEOUT_S", "600")
        os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")
        self.mailbox = ray.remote(
            num_cpus=0,
            label_selector={NODE_ID: ray.get_runtime_context().get_node_id()},
            max_concurrency=1 << 20,  # every worker may be waiting for a run
            enable_task_events=False,  # its many calls would crowd the dashboard
        )(Mailbox).remote()
        self._exited: queue.SimpleQueue[tuple[int, GroupExited]] = queue.SimpleQueue()
        self._threads: dict[int, Thread] = {}
        # Ray Train wants a place for checkpoints, though ours are stored with their runs.
        self._scratch = os.path.join(tempfile.gettempdir(), f"mrc-{uuid.uuid4().hex}")

    def start(self, group_id: int, request: ResourceRequest, workers: int) -> None:
        self.launch(group_id, partial(serve, self.mailbox, group_id, request), request, workers)

    def launch(
        self,
        group_id: int,
        work: Callable[[], None],
        request: ResourceRequest,
        workers: int,
        strategy: str = "PACK",
    ) -> None:
        resources = {"CPU": request.cpus} | ({"GPU": request.gpus} if request.gpus else {})
        # Training runs off the main thread, but glibc keeps large blocks only in its main arena.
        variables = {"MALLOC_ARENA_MAX": "1"}
        # Ray may import torch in a worker before it imports this package.
        variables["TORCH_DISABLE_NATIVE_JIT"] = os.environ.get("TORCH_DISABLE_NATIVE_JIT", "1")
        limits = {field.name: 0 for field in fields(FailureConfig) if field.name in _RETRY_LIMITS}
        trainer = TorchTrainer(
            lambda: work(),  # Ray would pass a config to a function with any parameter
            torch_config=_OwnRendezvous(),
            scaling_config=ScalingConfig(
                num_workers=workers,
                use_gpu=bool(request.gpus),
                resources_per_worker=resources,
                placement_strategy=strategy,
                label_selector=one_of(request.nodes) if request.nodes else None,
            ),
            run_config=RunConfig(
                name=_name(group_id),
                storage_path=self._scratch,
                worker_runtime_env={"env_vars": variables},
                failure_config=FailureConfig(**limits),
            ),
        )
        self._threads[group_id] = Thread(target=self._fit, args=(group_id, trainer), daemon=True)
        self._threads[group_id].start()

    def _fit(self, group_id: int, trainer: TorchTrainer) -> None:
        exited = GroupExited()
        try:
            trainer.fit()
        except Exception as error:
            logging.getLogger(__name__).exception("worker group %d", group_id)
            exited = _explain(error)
        self._exited.put((group_id, exited))

    def submit(self, group_id: int, run: Run | None) -> None:
        name = f"{_name(group_id)} trains {run.name}" if run else f"{_name(group_id)} ends"
        self.mailbox.submit.options(name=name, enable_task_events=bool(run)).remote(group_id, run)

    def poll(self, stopping: set[int]) -> list[tuple[int, GroupEvent]]:
        # Read first, so that a group's exit comes after every event that it posted.
        exited = [self._exited.get() for _ in range(self._exited.qsize())]
        for group_id, _ in exited:
            self.submit(group_id, None)  # or the dashboard would go on showing its run
        try:
            return [*ray.get(self.mailbox.poll.remote(stopping)), *exited]
        except ray.exceptions.RayError as error:
            raise Halted(RAY_STOPPED) from error

    def close(self, ray_died: bool = False) -> None:
        try:
            if not ray_died:  # or each call would wait for it
                submit = self.mailbox.submit.remote
                ray.get([submit(group_id, None) for group_id in self._threads], timeout=5)
                for thread in self._threads.values():
                    thread.join(_EXIT_SECONDS / len(self._threads))
                ray.kill(self.mailbox)  # any worker that is left fails at its next report
        except ray.exceptions.RayError:
            logging.getLogger(__name__).exception("shutting down the workers")
        storage.remove(self._scratch)


def _name(group_id: int) -> str:
    return f"mrc-group-{group_id}"


def _explain(error: Exception) -> GroupExited:
    if isinstance(error, WorkerGroupError):  # a worker that lives posts its own errors
        return GroupExited("A worker was lost, or was stuck for resources.timeout.")
    if isinstance(error, ControllerError) and "startup timed out" in str(error):
        return GroupExited(unplaced=True)
    lines = str(error).strip().splitlines()
    return GroupExited(lines[-1] if lines else repr(error))
