"""Work on Ray: the cluster that RAY_ADDRESS names, as in a submitted job, or a private one."""

import logging
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

import psutil

from mrc_dist import libraries
from mrc_dist.errors import Halted, UserError
from mrc_dist.launch.base import Item, Launcher, Loadable, OnEvent, SizedRun, T
from mrc_dist.launch.placement import Node, ScaleRequest
from mrc_dist.launch.ray.kinds import Kind, accelerator_of, read_kinds, with_startable
from mrc_dist.launch.ray.private import RAY_STOPPED, private_ray
from mrc_dist.launch.scheduler import Scheduler
from mrc_dist.tasks.schema import Map, Say, ThreadedWork
from mrc_dist.training.run import Ended, Progress

if TYPE_CHECKING:
    from mrc_dist.launch.ray.requests import ScaleRequests

FROM_OUTSIDE = ("http://", "https://", "ray://")  # addresses that are no part of a cluster
_HEAD = "node:__internal_head__"
_DRIVER_ONLY_SECONDS = 20  # work that the driver finishes by then is not worth a node
_REPLY_SECONDS = 1800 + 600  # a node may first install cluster/runtime_env.yaml's libraries


def connected() -> bool:
    """Whether the calling program has its own connection to Ray."""
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def has_cluster() -> bool:
    return connected() or bool(os.environ.get("RAY_ADDRESS"))


class RayLauncher(Launcher):
    """Ray must be started before it is imported anywhere else. `nodes` starts it."""

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        self._private = not has_cluster()
        self._died: Callable[[], bool] = lambda: False  # known only of a private Ray

    @cached_property
    def ray(self) -> Any:
        libraries.require_versions(with_ray=True)
        if connected():
            return sys.modules["ray"]
        address = os.environ.get("RAY_ADDRESS")
        if not address:
            self._died = self._cleanup.enter_context(private_ray())
            return sys.modules["ray"]
        if address.startswith(FROM_OUTSIDE):
            raise UserError(
                f"RAY_ADDRESS={address} is a way in from outside the cluster. Use `ray job submit "
                "-- python -m mrc_dist ...`, or unset it to work on this machine."
            )
        import ray

        try:
            ray.init(address)
        except ConnectionError as error:
            raise UserError(f"No Ray cluster answers at RAY_ADDRESS={address}: {error}") from None
        except RuntimeError as error:  # the cluster's Ray or Python differs from ours
            raise UserError(
                f"The cluster at RAY_ADDRESS={address} refuses this program. Use `ray job submit`, "
                f"which runs it on the cluster's own Ray and Python. {error}"
            ) from None
        self._cleanup.callback(ray.shutdown)
        return ray

    def _require_ray(self) -> None:
        if self._died():
            raise Halted(RAY_STOPPED)

    def _alive(self) -> list[dict[str, Any]]:
        ray = self.ray
        self._require_ray()
        return [node for node in ray.nodes() if node["Alive"]]

    @cached_property
    def one_machine(self) -> bool:
        """True also for a Ray that the caller's own `ray.init()` started."""
        if self._private:
            return True
        with suppress(psutil.Error):
            return any(child.name() == "gcs_server" for child in psutil.Process().children())
        return False

    def nodes(self) -> list[Node]:
        return [
            Node(
                node["NodeManagerAddress"],
                node["Resources"].get("CPU", 0),
                node["Resources"].get("GPU", 0),
                id=node["NodeID"],
                group=node["Labels"].get("ray.io/node-group", ""),
                accelerator=accelerator_of(node["Resources"]),
            )
            for node in self._alive()
        ]

    @cached_property
    def kinds(self) -> list[Kind]:
        """What the autoscaler may start. It is only a hint: without it, nodes are waited for."""
        if self.one_machine:
            return []
        nodes = self._alive()
        try:
            head = next(node for node in nodes if _HEAD in node["Resources"])
            logs = str(Path(head["RayletSocketName"]).parents[1] / "logs")
            if head["NodeID"] == self.ray.get_runtime_context().get_node_id():
                return read_kinds(logs)
            on_head = self.ray.remote(num_cpus=0, resources={_HEAD: 0.001})(read_kinds)
            return self.ray.get(on_head.remote(logs), timeout=_REPLY_SECONDS)
        except Exception:  # no version of Ray promises this log, its place or its form
            logging.getLogger(__name__).exception("reading the autoscaler's config")
            return []

    def capacity(self) -> list[Node]:
        return with_startable(self.nodes(), self.kinds)

    def _new_requests(self) -> "ScaleRequests":
        self.nodes()
        from mrc_dist.launch.ray.requests import ScaleRequests

        requests = ScaleRequests()
        self._cleanup.callback(requests.set, [])  # the caller's own connection outlives us
        return requests

    @cached_property
    def _requests(self) -> "ScaleRequests":
        return self._new_requests()

    def keep_nodes_up(self) -> None:
        """Until the launcher closes, keep the autoscaler from removing these nodes as idle."""
        if self.kinds:
            nodes = (node for node in self.nodes() if node.cpus)
            self._new_requests().set(ScaleRequest(1, 0, 0, node=node.id) for node in nodes)

    def request_nodes(self, requests: Iterable[ScaleRequest]) -> None:
        if not self.one_machine:
            self._requests.set(requests)

    def map(self, function: Callable[[Item], T], items: Iterable[Item]) -> Iterator[T]:
        """While no node has a CPU, the driver does the work itself."""
        remaining, started = iter(items), time.monotonic()
        try:
            while not (cpus := int(sum(node.cpus for node in self.nodes()))):
                if time.monotonic() - started > _DRIVER_ONLY_SECONDS:
                    self.request_nodes([ScaleRequest(1, 1, 0)])
                try:
                    item = next(remaining)
                except StopIteration:
                    return
                yield function(item)
        finally:
            self.request_nodes([])
        from mrc_dist.launch.ray.calls import result

        remote, shared = self.ray.remote(_apply), self.ray.put(function)
        in_flight: deque[Any] = deque()
        for item in remaining:
            in_flight.append(remote.remote(shared, item))
            if len(in_flight) > 2 * cpus:
                yield result(in_flight.popleft())
        while in_flight:
            yield result(in_flight.popleft())

    def on_cores(self, job: ThreadedWork[T], folder: Path, most: int, say: Say) -> T:
        if self.one_machine:
            return super().on_cores(job, folder, most, say)
        if job.core_seconds < _DRIVER_ONLY_SECONDS:
            return job(folder, 1, say)
        self.nodes()
        from mrc_dist.launch.ray.cores import run_on_a_node

        return run_on_a_node(self, job, folder, most, say)

    @contextmanager
    def workers(self, *models: Loadable) -> Iterator[Map]:
        self.nodes()
        from mrc_dist.launch.ray.pool import Pool

        with closing(Pool(self, models)) as pool:
            yield pool.map

    def on_every_node(self, function: Callable[[], T]) -> dict[str, T | Exception]:
        remote = self.ray.remote(num_cpus=0)(_apply)
        from mrc_dist.launch.ray.calls import result

        calls = {
            node: remote.options(label_selector={"ray.io/node-id": node.id}).remote(function)
            for node in self.nodes()
        }
        replies: dict[str, T | Exception] = {}
        deadline = time.monotonic() + _REPLY_SECONDS
        for node, call in calls.items():
            name = f"{node.address} ({node.id[-6:]})"
            try:
                replies[name] = result(call, timeout=max(deadline - time.monotonic(), 1))
            except (self.ray.exceptions.RayError, OSError, UserError) as error:
                if any(other.id == node.id for other in self.nodes()):  # unless it has left
                    replies[name] = error
        return replies

    def train(self, runs: Sequence[SizedRun], stop: Event, on_event: OnEvent) -> None:
        self.nodes()
        from mrc_dist.launch.ray.groups import RayWorkerGroups

        def report(event: Progress | Ended) -> None:
            self._require_ray()  # a run that dies with Ray has not failed
            on_event(event)

        if not self._private:  # so that the cluster's dashboard lists the groups
            os.environ.setdefault("RAY_TRAIN_ENABLE_STATE_TRACKING", "1")
        groups = RayWorkerGroups()
        try:
            request_nodes = None if self.one_machine else self.request_nodes
            Scheduler(runs, groups, self.nodes, stop, report, request_nodes).run()
        finally:
            self.request_nodes([])
            groups.close(self._died())

    def close(self) -> None:
        with self._cleanup:
            if isinstance(sys.exception(), Exception):  # a dead Ray fails a call in many ways
                self._require_ray()


def _apply(function: Callable[..., T], *arguments: Any) -> T:
    return function(*arguments)
