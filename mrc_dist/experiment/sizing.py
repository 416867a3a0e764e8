"""Chooses each run's workers from what the cluster has or can start, and says what it chose."""

import functools
import time
from collections.abc import Sequence

from mrc_dist.errors import NoRoom, UserError
from mrc_dist.experiment.watcher import Watcher
from mrc_dist.launch import Launcher
from mrc_dist.launch.placement import Node, ResourceRequest, ScaleRequest, gpus_for, resolve_request
from mrc_dist.launch.scheduler import MORE_NODES
from mrc_dist.settings import Resources
from mrc_dist.store.folders import OutputFolder
from mrc_dist.training.run import Run

_POLL_SECONDS = 1.0


def size_workers(
    runs: Sequence[Run], total: int, inline: bool, launcher: Launcher, watcher: Watcher
) -> list[ResourceRequest]:
    """`total` counts the finished runs too."""
    settings = list(dict.fromkeys(run.config.resources for run in runs))
    nodes = _wait_for_capacity(settings, inline, launcher, watcher)
    old_threads = _threads_of_continued(runs)

    @functools.cache
    def resolve(resources: Resources, threads: int) -> ResourceRequest:
        on_gpus = gpus_for(resources, nodes)
        return resolve_request(resources, nodes, total, inline, 0 if on_gpus else threads)

    requests = [resolve(run.config.resources, old_threads.get(run.folder, 0)) for run in runs]
    _store_threads(runs, requests)
    pairs = zip(runs, requests, strict=True)
    for line in dict.fromkeys(describe(run.config.resources, size, nodes) for run, size in pairs):
        watcher.say(line)
    return requests


def describe(resources: Resources, request: ResourceRequest, nodes: Sequence[Node]) -> str:
    line = f"Runs train on {'GPUs' if request.gpus else 'CPUs'}, with workers of {request}"
    if resources.gpus_per_worker == "auto":
        if not request.gpus:
            line += ": there is no GPU, and no autoscaler offers one"
        elif not any(node.gpus for node in nodes if node.up):
            line += ": the autoscaler can start GPU nodes"
    return f"{line}."


def _wait_for_capacity(
    settings: Sequence[Resources], inline: bool, launcher: Launcher, watcher: Watcher
) -> list[Node]:
    """The cluster at its largest, once that has room for each run on its own.

    Nodes that no autoscaler knows of may still be booting, and its limits may have been raised
    since it started, so room is requested even where none seems possible.
    """
    started, announced = time.monotonic(), False
    try:
        while True:
            nodes, errors = launcher.capacity(), {}
            for resources in settings:
                try:
                    resolve_request(resources, nodes, 1, inline)
                except NoRoom as no_room:
                    errors[resources] = no_room
            if not errors:
                return nodes
            resources, error = next(iter(errors.items()))
            if launcher.one_machine:
                raise error
            if time.monotonic() - started > resources.timeout:
                raise UserError(f"Waited {resources.timeout} s for nodes. {error} {MORE_NODES}")
            if not announced:
                announced = True
                watcher.say(f"Waiting up to {resources.timeout} s for nodes. Without more: {error}")
            launcher.request_nodes(_smallest_request(resources, nodes) for resources in errors)
            time.sleep(_POLL_SECONDS)
    finally:
        launcher.request_nodes([])


def _smallest_request(resources: Resources, nodes: list[Node]) -> ScaleRequest:
    cpus = 1 if resources.cpus_per_worker == "auto" else resources.cpus_per_worker
    return ScaleRequest(resources.worker_range[0], cpus, gpus_for(resources, nodes))


def _stored_threads(output: OutputFolder) -> dict[str, int]:
    stored = output.threads.read_if_intact()
    return stored["runs"] if stored else {}


def _threads_of_continued(runs: Sequence[Run]) -> dict[str, int]:
    """By folder, for the runs that have a checkpoint."""
    stored: dict[str, int] = {
        f"{output}/{path}": cpus
        for output in {run.lease.output for run in runs}
        for path, cpus in _stored_threads(output).items()
    }
    return {
        run.folder: stored[run.folder]
        for run in runs
        if run.folder in stored and run.folder.has_checkpoint()
    }


def _store_threads(runs: Sequence[Run], requests: Sequence[ResourceRequest]) -> None:
    by_output: dict[OutputFolder, dict[str, int]] = {}
    for run, request in zip(runs, requests, strict=True):
        if not request.gpus and run.config.resources.cpus_per_worker == "auto":
            path = run.folder.removeprefix(f"{run.lease.output}/")
            by_output.setdefault(run.lease.output, {})[path] = request.cpus
    for output, threads in by_output.items():
        output.threads.write({"runs": _stored_threads(output) | threads})
