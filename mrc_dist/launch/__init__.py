"""Where work runs: on a Ray cluster, on a private Ray, or in this process."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from threading import Event
from typing import Any, Protocol, TypeVar

from mrc_dist.launch.placement import Node, ResourceRequest, ScaleRequest
from mrc_dist.training.run import Ended, Progress, Run

T = TypeVar("T")


class Launcher(Protocol):
    @property
    def one_machine(self) -> bool:
        """Whether no other node can ever join."""

    def nodes(self) -> list[Node]:
        """Those that are up."""

    def capacity(self) -> list[Node]:
        """Those that are up, and those that an autoscaler could start."""

    def request(self, requests: Iterable[ScaleRequest]) -> None:
        """Ask the autoscaler for room, in place of what was asked before."""

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """Results in order, with a bounded number of items in flight."""

    def on_every_node(self, function: Callable[[], T]) -> dict[str, T | Exception]:
        """What `function` returned or raised, by the node's address."""

    def train(
        self, runs: Sequence[tuple[Run, ResourceRequest]], stop: Event, tell: "OnEvent"
    ) -> None:
        """Return when each run is done or has failed for good, or all have heeded `stop`."""

    def close(self) -> None: ...


OnEvent = Callable[[Progress | Ended], None]


def connected() -> bool:
    """Whether the calling program has a connection to Ray of its own."""
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def has_cluster() -> bool:
    return connected() or bool(os.environ.get("RAY_ADDRESS"))


def taking_turns(queues: Iterable[Iterable[T]]) -> Iterator[T]:
    """One queue of several experiments' runs, so that none waits for all of another."""
    return (run for turn in zip_longest(*queues) for run in turn if run is not None)


def launcher(inline: bool) -> Launcher:
    """Ray itself starts on first use."""
    if inline:
        from mrc_dist.launch.inline import InlineLauncher

        return InlineLauncher()
    from mrc_dist.launch.ray.launcher import RayLauncher

    return RayLauncher()
