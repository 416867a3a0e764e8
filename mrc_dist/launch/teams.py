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
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from mrc_dist import storage
from mrc_dist.errors import Halted
from mrc_dist.launch.board import Board
from mrc_dist.launch.member import serve
from mrc_dist.launch.placement import Demand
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

    unwanted: tuple[str, ...] = ("DatasetsCallback",)

    def _create_default_callbacks(self) -> list[Any]:
        callbacks = super()._create_default_callbacks()
        return [c for c in callbacks if type(c).__name__ not in self.unwanted]


class _PrivateTrainer(_Trainer):
    """Without the actor that frees a dead driver's resources: a private Ray dies with its driver.

    It would cost a process a team, and log a failure each second for want of a dashboard.
    """

    unwanted = (*_Trainer.unwanted, "PlacementGroupCleanerCallback")


class RayTeams(Teams):
    def __init__(self, private: bool) -> None:
        self._trainer_type = _PrivateTrainer if private else _Trainer
        os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.5")
        os.environ.setdefault("RAY_TRAIN_COLLECTIVE_TIMEOUT_S", "600")
        os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")
        os.environ.setdefault("RAY_TRAIN_METRICS_ENABLED", "0")
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        self.board = ray.remote(num_cpus=0, label_selector=here)(Board).remote()
        self._gone: queue.SimpleQueue[tuple[int, Gone]] = queue.SimpleQueue()
        self._threads: dict[int, threading.Thread] = {}
        # Ray Train wants a place for checkpoints, though ours are stored with their runs.
        self._scratch = os.path.join(tempfile.gettempdir(), f"mrc-{uuid.uuid4().hex}")

    def start(self, team: int, demand: Demand, workers: int) -> None:
        self.launch(team, partial(serve, self.board, team, demand), demand, workers)

    def launch(
        self,
        team: int,
        work: Callable[[], None],
        demand: Demand,
        workers: int,
        spread: bool = False,
    ) -> None:
        resources = {"CPU": demand.cpus} | ({"GPU": demand.gpus} if demand.gpus else {})
        trainer = self._trainer_type(
            lambda: work(),  # Ray would pass a config to a function with any parameter
            backend_config=_OwnRendezvous(),
            scaling_config=ScalingConfig(
                num_workers=workers,
                use_gpu=bool(demand.gpus),
                resources_per_worker=resources,
                placement_strategy="SPREAD" if spread else "PACK",
            ),
            run_config=RunConfig(
                name=f"team-{team}",
                storage_path=self._scratch,
                # Training runs off the main thread, and only the main heap can keep large blocks.
                worker_runtime_env={"env_vars": {"MALLOC_ARENA_MAX": "1"}},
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
    if type(failure).__name__ == "WorkerGroupStartupTimeoutError":
        return Gone(unplaced=True)
    failure = next(iter(getattr(error, "worker_failures", {}).values()), failure)
    if type(failure).__name__ == "WorkerHealthCheckFailedError":
        return Gone("A worker was lost, or was stuck for resources.timeout.")
    return Gone(str(failure).strip().splitlines()[-1] if str(failure).strip() else repr(failure))
