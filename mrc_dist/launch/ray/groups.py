"""Teams as Ray Train worker groups: each `fit` trains a whole queue of runs."""

import logging
import os
import queue
import tempfile
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.backend import Backend, BackendConfig

# Private parts, which is why pyproject.toml admits only the Ray that the tests ran with.
from ray.train.v2._internal.callbacks import DatasetsCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2._internal.exceptions import (
    WorkerGroupStartupTimeoutError,
    WorkerHealthCheckFailedError,
)
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from mrc_dist import storage
from mrc_dist.errors import Halted
from mrc_dist.launch.placement import ResourceRequest
from mrc_dist.launch.ray.mailbox import Board
from mrc_dist.launch.ray.requests import NODE_ID
from mrc_dist.launch.ray.worker import serve
from mrc_dist.launch.scheduler import Gone, Teams
from mrc_dist.training.run import Ended, Progress, Run

_LEAVING_SECONDS = 20


class _SharedDevices(Backend):
    share_cuda_visible_devices = True  # NCCL needs a node's ranks to see each other's GPUs


@dataclass
class _OwnRendezvous(BackendConfig):
    """TorchTrainer's backend opens a store on every interface, and loads torch in the controller.

    Our workers meet on their node's own address instead; see `member.meet`.
    """

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedDevices


class _Trainer(DataParallelTrainer):
    """Without Ray Data's actor, which would cost a process a team: our workers read shards."""

    unwanted: tuple[type, ...] = (DatasetsCallback,)

    def _create_default_callbacks(self) -> list[Any]:
        callbacks = super()._create_default_callbacks()
        return [c for c in callbacks if not isinstance(c, self.unwanted)]


class _PrivateTrainer(_Trainer):
    """Without the actor that frees a dead driver's resources: a private Ray dies with its driver.

    It would cost a process a team, and log a failure each second for want of a dashboard.
    """

    unwanted = (*_Trainer.unwanted, PlacementGroupCleanerCallback)


class RayTeams(Teams):
    def __init__(self, private: bool) -> None:
        self._trainer_type = _PrivateTrainer if private else _Trainer
        os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.5")
        os.environ.setdefault("RAY_TRAIN_COLLECTIVE_TIMEOUT_S", "600")
        os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")
        os.environ.setdefault("RAY_TRAIN_METRICS_ENABLED", "0")
        here = {NODE_ID: ray.get_runtime_context().get_node_id()}
        self.board = ray.remote(num_cpus=0, label_selector=here)(Board).remote()
        self._gone: queue.SimpleQueue[tuple[int, Gone]] = queue.SimpleQueue()
        self._threads: dict[int, threading.Thread] = {}
        # Ray Train wants a place for checkpoints, though ours are stored with their runs.
        self._scratch = os.path.join(tempfile.gettempdir(), f"mrc-{uuid.uuid4().hex}")

    def start(self, team: int, demand: ResourceRequest, workers: int) -> None:
        self.launch(team, partial(serve, self.board, team, demand), demand, workers)

    def launch(
        self,
        team: int,
        work: Callable[[], None],
        demand: ResourceRequest,
        workers: int,
        spread: bool = False,
    ) -> None:
        resources = {"CPU": demand.cpus} | ({"GPU": demand.gpus} if demand.gpus else {})
        selector = {NODE_ID: f"in({','.join(demand.nodes)})"} if demand.nodes else None
        # Training runs off the main thread, and only the main heap can keep large blocks.
        variables = {"MALLOC_ARENA_MAX": "1"}
        # Ray may import torch in a worker before it imports this package.
        variables["TORCH_DISABLE_NATIVE_JIT"] = os.environ.get("TORCH_DISABLE_NATIVE_JIT", "1")
        trainer = self._trainer_type(
            lambda: work(),  # Ray would pass a config to a function with any parameter
            backend_config=_OwnRendezvous(),
            scaling_config=ScalingConfig(
                num_workers=workers,
                use_gpu=bool(demand.gpus),
                resources_per_worker=resources,
                placement_strategy="SPREAD" if spread else "PACK",
                label_selector=selector,
            ),
            run_config=RunConfig(
                name=f"team-{team}",
                storage_path=self._scratch,
                worker_runtime_env={"env_vars": variables},
                # Ray would retry any exception, and on workers of the same size for ever.
                failure_config=FailureConfig(
                    max_failures=0, controller_failure_limit=0, max_preemption_failures=0
                ),
            ),
        )
        self._threads[team] = threading.Thread(target=self._fit, args=(team, trainer), daemon=True)
        self._threads[team].start()

    def _fit(self, team: int, trainer: DataParallelTrainer) -> None:
        gone = Gone()
        try:
            trainer.fit()
        except Exception as error:
            logging.getLogger(__name__).exception("team %d", team)
            gone = _why(error)
        self._gone.put((team, gone))

    def give(self, team: int, run: Run | None) -> None:
        self.board.give.remote(team, run)

    def news(self, stopping: set[int]) -> list[tuple[int, Progress | Ended | Gone]]:
        # Taken first, so that all that a team posted is heard before its end is.
        gone = [self._gone.get() for _ in range(self._gone.qsize())]
        try:
            return [*ray.get(self.board.collect.remote(stopping)), *gone]
        except ray.exceptions.RayError as error:
            raise Halted("Ray has stopped. The same command continues the work.") from error

    def close(self) -> None:
        try:
            ray.get([self.board.give.remote(team, None) for team in self._threads], timeout=5)
            for thread in self._threads.values():
                thread.join(_LEAVING_SECONDS / len(self._threads))
            ray.kill(self.board)  # any worker that is left fails at its next report
        except ray.exceptions.RayError:
            logging.getLogger(__name__).exception("dismissing the workers")
        storage.remove(self._scratch)


def _why(error: Exception) -> Gone:
    failure = getattr(error, "controller_failure", error)
    if isinstance(failure, WorkerGroupStartupTimeoutError):
        return Gone(unplaced=True)
    failure = next(iter(getattr(error, "worker_failures", {}).values()), failure)
    if isinstance(failure, WorkerHealthCheckFailedError):
        return Gone("A worker was lost, or was stuck for resources.timeout.")
    return Gone(str(failure).strip().splitlines()[-1] if str(failure).strip() else repr(failure))
