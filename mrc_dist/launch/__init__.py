"""Where work runs: on a Ray cluster, on a private Ray, or in this process."""

import os
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path
from threading import Event
from typing import Protocol, TypeVar

from mrc_dist.launch.placement import Node, ResourceRequest, ScaleRequest
from mrc_dist.tasks.schema import Map, Say, ThreadedWork
from mrc_dist.training.run import Ended, Progress, Run

T = TypeVar("T")
Item = TypeVar("Item")
SizedRun = tuple[Run, ResourceRequest]
OnEvent = Callable[[Progress | Ended], None]

FROM_OUTSIDE = ("http://", "https://", "ray://")  # addresses that are no part of a cluster
RAY_STOPPED = "Ray has stopped. The same command continues the work."
# Training runs off the main thread, but glibc keeps large blocks only in its main arena.
ONE_ARENA = {"MALLOC_ARENA_MAX": "1"}
# The descriptor that still reaches the user, while descriptor 2 is diverted to the log.
USER_STDERR = ContextVar("USER_STDERR", default=2)


class Loadable(Protocol):
    """A model that a worker loads once, before its first item. It is pickled."""

    wants_gpu: bool

    def folders(self) -> Iterator[tuple[str, Path]]:
        """Its local folders, each with a name. One need not outlast the request for the next."""

    def load_in_worker(self, copies: Path | None, on_gpu: bool) -> None:
        """`copies` holds those folders by their names. It is None on the driver's own machine."""


class Launcher:
    """The defaults do the work in this process."""

    @property
    def one_machine(self) -> bool:
        """Whether no other node can ever join."""
        return True

    @abstractmethod
    def nodes(self) -> list[Node]:
        """The nodes that are up."""

    @abstractmethod
    def train(self, runs: Sequence[SizedRun], stop: Event, on_event: OnEvent) -> None:
        """Return when each run is done or has failed for good, or all have obeyed `stop`."""

    def capacity(self) -> list[Node]:
        """The nodes that are up, and those that an autoscaler could start."""
        return self.nodes()

    def request_nodes(self, requests: Iterable[ScaleRequest]) -> None:
        """Ask the autoscaler for room. This replaces all earlier requests."""

    def map(self, function: Callable[[Item], T], items: Iterable[Item]) -> Iterator[T]:
        """Results in order, with a bounded number of items in flight."""
        return map(function, items)

    def on_cores(self, job: ThreadedWork[T], folder: Path, most: int, say: Say) -> T:
        """Run the job on as many threads as a node has cores, up to `most`."""
        cpus = int(max(node.cpus for node in self.nodes())) if most > 1 else 1
        return job(folder, min(max(cpus, 1), most), say)

    @contextmanager
    def workers(self, *models: Loadable) -> Iterator[Map]:
        """A `map` for work that needs the models. Its workers keep their room until the end."""
        yield map

    def on_every_node(self, function: Callable[[], T]) -> dict[str, T | Exception]:
        """What `function` returned or raised, by the node's address."""
        try:
            return {"this machine": function()}
        except Exception as error:
            return {"this machine": error}

    def close(self) -> None:
        """Release whatever the launcher started."""


def connected() -> bool:
    """Whether the calling program has its own connection to Ray."""
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def has_cluster() -> bool:
    return connected() or bool(os.environ.get("RAY_ADDRESS"))


def in_cluster() -> bool:
    """For work that needs no Ray: whether a cluster is at hand, as in a submitted job."""
    outside = os.environ.get("RAY_ADDRESS", "").startswith(FROM_OUTSIDE)
    return connected() or (has_cluster() and not outside and bool(find_spec("ray")))


def taking_turns(queues: Iterable[Iterable[T]]) -> Iterator[T]:
    """Interleave several experiments' runs, so that no experiment waits for all of another."""
    return (run for turn in zip_longest(*queues) for run in turn if run is not None)


def launcher(inline: bool) -> Launcher:
    """Ray itself starts on first use."""
    from mrc_dist.launch.inline import InlineLauncher
    from mrc_dist.launch.ray.launcher import RayLauncher

    return InlineLauncher() if inline else RayLauncher()


@contextmanager
def environment(**values: str) -> Iterator[None]:
    """Set variables temporarily, so that processes which the caller starts later lack them."""
    before = {key: os.environ.get(key) for key in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for key, value in before.items():
            if value is None:
                os.environ.pop(key, None)
            else:
                os.environ[key] = value
