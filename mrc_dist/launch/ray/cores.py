"""Runs one job that needs many threads on the cluster's node with the most cores."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from mrc_dist.errors import Halted
from mrc_dist.launch.base import Launcher, T
from mrc_dist.launch.placement import BOOT_SECONDS, Node, cpus_to_ask
from mrc_dist.launch.ray.calls import LOST, MAX_LOSSES, Pieces, received, result, send
from mrc_dist.launch.ray.requests import one_of
from mrc_dist.tasks.schema import Say, ThreadedWork

_START_SECONDS = 60  # that CPUs which seemed free are waited for
_POLL_SECONDS = 1


class _Worker:
    _news = ""

    def news(self) -> str:
        return self._news

    def say(self, text: str) -> None:
        self._news = text

    def run(self, job: ThreadedWork[T], files: Pieces, threads: int) -> T:
        with received(files) as folder:
            return job(folder, threads, self.say)


def run_on_a_node(launcher: Launcher, job: ThreadedWork[T], folder: Path, most: int, say: Say) -> T:
    """If no node has a CPU to spare, the driver does the work."""
    files = send([("", folder)])
    for _ in range(MAX_LOSSES + 1):
        with suppress(*LOST), ExitStack() as held:
            threads, group = min(_free_cpus(launcher.nodes()), most), None
            if larger := cpus_to_ask(launcher.capacity(), threads, most, job.core_seconds):
                say(f"waiting up to {BOOT_SECONDS} s for a node with {larger} free CPUs")
                group = _reserved(held, larger, BOOT_SECONDS)
                threads = larger if group else min(_free_cpus(launcher.nodes()), most)
            if threads and not group:
                group = _reserved(held, threads, _START_SECONDS)
            if not group:
                say("no node has a free CPU, so the driver works alone")
                return job(folder, 1, say)
            # Only the wait for CPUs has a limit. The node may yet have to install the libraries.
            actor = ray.remote(max_concurrency=2)(_Worker)
            place = PlacementGroupSchedulingStrategy(group)
            worker = actor.options(num_cpus=threads, scheduling_strategy=place).remote()
            reply = worker.run.remote(job, files, threads)
            while not ray.wait([reply], timeout=_POLL_SECONDS)[0]:
                if news := ray.get(worker.news.remote()):
                    say(news)
            return result(reply)
    raise Halted(
        "The worker that prepares the model's assets keeps dying, perhaps for lack of memory. "
        "The same command continues the work."
    )


def _free_cpus(nodes: Sequence[Node]) -> int:
    """On any one node. Ray tells only their sum, so fewer are tried until a node has them."""
    time.sleep(_POLL_SECONDS)  # until Ray has heard that our own tasks have ended
    cpus = int(min(max(node.cpus for node in nodes), ray.available_resources().get("CPU", 0)))
    while cpus:
        with ExitStack() as held:
            if _reserved(held, cpus, _POLL_SECONDS, among=nodes):
                break
        cpus = cpus * 3 // 4
    return cpus


def _reserved(held: ExitStack, cpus: int, seconds: float, among: Sequence[Node] = ()) -> Any:
    """A placement group until `held` closes, or None. Without `among`, a node may start for it."""
    selectors = [one_of(node.id for node in among)] if among else None
    group = ray.util.placement_group([{"CPU": cpus}], bundle_label_selector=selectors)
    if not group.wait(seconds):
        ray.util.remove_placement_group(group)
        return None
    held.callback(ray.util.remove_placement_group, group)  # which ends its worker
    return group
