"""Where work runs: on a Ray cluster, on a private Ray, or in this process."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from importlib.util import find_spec
from itertools import zip_longest

from mrc_dist.launch.base import Launcher, T
from mrc_dist.launch.ray.launcher import FROM_OUTSIDE, RayLauncher, connected, has_cluster

__all__ = ["Launcher", "cluster_at_hand", "has_cluster", "in_cluster", "launcher", "taking_turns"]


def launcher(inline: bool) -> Launcher:
    """Ray itself starts on first use."""
    return Launcher() if inline else RayLauncher()


def in_cluster() -> bool:
    """For work that needs no Ray: whether a cluster is at hand, as in a submitted job."""
    address = os.environ.get("RAY_ADDRESS")
    inside = address and not address.startswith(FROM_OUTSIDE)
    return connected() or bool(inside and find_spec("ray"))


@contextmanager
def cluster_at_hand() -> Iterator[Launcher | None]:
    with closing(launcher(inline=False)) if in_cluster() else nullcontext() as cluster:
        yield cluster


def taking_turns(queues: Iterable[Iterable[T]]) -> Iterator[T]:
    """Interleave several experiments' runs, so that no experiment waits for all of another."""
    return (run for turn in zip_longest(*queues) for run in turn if run is not None)
