"""Work on Ray: the cluster that RAY_ADDRESS names, as in a submitted job, or a private one."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from threading import Event
from typing import Any, TypeVar

from mrc_dist.errors import Halted, UserError
from mrc_dist.launch import Launcher, Tell, connected, has_cluster
from mrc_dist.launch.placement import Demand, Node
from mrc_dist.launch.private import private_ray
from mrc_dist.launch.scheduler import Scheduler
from mrc_dist.training.run import Run

T = TypeVar("T")


class RayLauncher(Launcher):
    def __init__(self) -> None:
        self._cleanup = ExitStack()
        self._private = not has_cluster()

    @cached_property
    def _ray(self) -> Any:
        if connected():
            return sys.modules["ray"]
        address = os.environ.get("RAY_ADDRESS")
        if not address:
            self._cleanup.enter_context(private_ray())
            return sys.modules["ray"]
        if address.startswith(("http://", "https://", "ray://")):
            raise UserError(
                f"RAY_ADDRESS={address} is a way in from outside the cluster. Use `ray job submit "
                "-- python -m mrc_dist ...`, or unset it to work on this machine."
            )
        import ray

        try:
            ray.init(address)
        except ConnectionError as error:
            raise UserError(f"No Ray cluster answers at RAY_ADDRESS={address}: {error}") from None
        self._cleanup.callback(ray.shutdown)
        return ray

    def _alive(self) -> list[dict[str, Any]]:
        return [node for node in self._ray.nodes() if node["Alive"]]

    def nodes(self) -> list[Node]:
        return [
            Node(node["NodeManagerAddress"], *(node["Resources"].get(k, 0) for k in ("CPU", "GPU")))
            for node in self._alive()
        ]

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        remote, shared = self._ray.remote(_apply), self._ray.put(function)
        limit = 2 * int(sum(node.cpus for node in self.nodes()))
        if not limit:
            raise UserError("No node of the cluster has a CPU for Ray. Start a worker node.")
        flying: deque[Any] = deque()
        for item in items:
            flying.append(remote.remote(shared, item))
            if len(flying) > limit:
                yield self._result(flying.popleft())
        while flying:
            yield self._result(flying.popleft())

    def on_every_node(self, function: Callable[[], T]) -> dict[str, T | Exception]:
        remote = self._ray.remote(num_cpus=0)(_apply)
        calls = [
            (
                node,
                remote.options(label_selector={"ray.io/node-id": node["NodeID"]}).remote(function),
            )
            for node in self._alive()
        ]
        answers: dict[str, T | Exception] = {}
        for node, call in calls:
            name = f"{node['NodeManagerAddress']} ({node['NodeID'][:6]})"
            try:
                answers[name] = self._result(call, timeout=600)
            except (self._ray.exceptions.RayError, OSError, UserError) as error:
                if any(other["NodeID"] == node["NodeID"] for other in self._alive()):
                    answers[name] = error
        return answers

    def _result(self, call: Any, timeout: float | None = None) -> Any:
        try:
            return self._ray.get(call, timeout=timeout)
        except self._ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, UserError | OSError | Halted):
                raise error.cause from None
            raise

    def train(self, runs: Sequence[tuple[Run, Demand]], stop: Event, tell: Tell) -> None:
        self.nodes()  # Ray must be started before it is imported anywhere else
        from mrc_dist.launch.teams import RayTeams

        teams = RayTeams(self._private)
        try:
            Scheduler(runs, teams, self.nodes, stop, tell).run()
        finally:
            teams.close()

    def try_all_reduce(self) -> str:
        nodes = self.nodes()
        from mrc_dist.launch.probe import try_all_reduce

        return try_all_reduce(nodes, self._private)

    def close(self) -> None:
        self._cleanup.close()


def _apply(function: Callable[..., T], *arguments: Any) -> T:
    return function(*arguments)
