"""Chooses each run's workers from what the cluster has or can start, and says what it chose."""

import functools
import time
from collections.abc import Sequence

from mrc_dist import storage
from mrc_dist.errors import NoRoom, UserError
from mrc_dist.experiment.watcher import Watcher
from mrc_dist.launch import Launcher
from mrc_dist.launch.placement import Node, ResourceRequest, ScaleRequest, gpus_for, resolve_request
from mrc_dist.launch.scheduler import MORE_NODES
from mrc_dist.layout import CHECKPOINTS
from mrc_dist.settings import Resources
from mrc_dist.training.run import Run

THREADS = "threads.json"  # in an output: the CPUs that `auto` gave each run that has no GPU
_PAUSE = 1.0


def size_workers(
    runs: Sequence[Run], total: int, inline: bool, launcher: Launcher, watcher: Watcher
) -> list[ResourceRequest]:
    """`total` counts the finished runs too."""
    asked = list(dict.fromkeys(run.config.resources for run in runs))
    nodes = _wait_until_possible(asked, inline, launcher, watcher)
    had = _threads_of_continued(runs)

    @functools.cache
    def demand(resources: Resources, cpus: int | None) -> ResourceRequest:
        on_cpus = not gpus_for(resources, nodes)
        return resolve_request(resources, nodes, total, inline, cpus if on_cpus else None)

    demands = [demand(run.config.resources, had.get(run.folder)) for run in runs]
    _store_threads(runs, demands)
    choices = (choice(r.config.resources, d, nodes) for r, d in zip(runs, demands, strict=True))
    for line in dict.fromkeys(choices):
        watcher.say(line)
    return demands


def choice(resources: Resources, demand: ResourceRequest, nodes: Sequence[Node]) -> str:
    line = f"Runs train on {'GPUs' if demand.gpus else 'CPUs'}, with workers of {demand}"
    if resources.gpus_per_worker != "auto":
        return f"{line}."
    if not demand.gpus:
        return f"{line}: there is no GPU, and no autoscaler offers one."
    if not any(node.gpus for node in nodes if node.up):
        return f"{line}: the autoscaler can start GPU nodes."
    return f"{line}."


def _wait_until_possible(
    asked: Sequence[Resources], inline: bool, launcher: Launcher, watcher: Watcher
) -> list[Node]:
    """The cluster at its largest, once that has room for any one run.

    Nodes that no autoscaler knows of may still be booting, and its limits may have been raised
    since it started, so room is asked for all the same.
    """
    started, said = time.monotonic(), False
    try:
        while True:
            nodes = launcher.capacity()
            misfits = {one: why for one in asked if (why := _misfit(one, nodes, inline))}
            if not misfits:
                return nodes
            resources, why = next(iter(misfits.items()))
            if launcher.one_machine:
                raise why
            if time.monotonic() - started > resources.timeout:
                raise UserError(f"Waited {resources.timeout} s for nodes. {why} {MORE_NODES}")
            if not said:
                said = True
                watcher.say(f"Waiting up to {resources.timeout} s for nodes. Without more: {why}")
            launcher.request(_smallest(one, nodes) for one in misfits)
            time.sleep(_PAUSE)
    finally:
        launcher.request([])


def _misfit(resources: Resources, nodes: list[Node], inline: bool) -> NoRoom | None:
    try:
        resolve_request(resources, nodes, 1, inline)
    except NoRoom as error:
        return error
    return None


def _smallest(resources: Resources, nodes: list[Node]) -> ScaleRequest:
    cpus = 1 if resources.cpus_per_worker == "auto" else resources.cpus_per_worker
    return ScaleRequest(resources.worker_range[0], cpus, gpus_for(resources, nodes))


def _stored_threads(output: str) -> dict[str, int]:
    return dict((storage.read_document(f"{output}/{THREADS}") or {}).get("runs", {}))


def _threads_of_continued(runs: Sequence[Run]) -> dict[str, int]:
    """By folder, for the runs that have a checkpoint."""
    stored = {
        f"{output}/{path}": cpus
        for output in {run.lease.output for run in runs}
        for path, cpus in _stored_threads(output).items()
    }
    return {
        run.folder: stored[run.folder]
        for run in runs
        if run.folder in stored and storage.names(f"{run.folder}/{CHECKPOINTS}")
    }


def _store_threads(runs: Sequence[Run], demands: Sequence[ResourceRequest]) -> None:
    by_output: dict[str, dict[str, int]] = {}
    for run, demand in zip(runs, demands, strict=True):
        if not demand.gpus and run.config.resources.cpus_per_worker == "auto":
            path = run.folder.removeprefix(f"{run.lease.output}/")
            by_output.setdefault(run.lease.output, {})[path] = demand.cpus
    for output, threads in by_output.items():
        storage.write_document(f"{output}/{THREADS}", {"runs": _stored_threads(output) | threads})
