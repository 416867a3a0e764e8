"""Checks the things that keep a job from starting, or make it fail after an hour."""

import os
import platform
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path
from threading import Event
from typing import NamedTuple
from uuid import uuid4

from mrc_dist.checks import trial
from mrc_dist.checks.dry_run import dry_run_on
from mrc_dist.config.loading import Experiment
from mrc_dist.errors import UserError
from mrc_dist.experiment import log_capture
from mrc_dist.experiment.sizing import describe
from mrc_dist.experiment.visibility import check_every_node_sees
from mrc_dist.launch import Launcher
from mrc_dist.launch.placement import Node, ResourceRequest, resolve_request, room
from mrc_dist.launch.ray.launcher import RayLauncher
from mrc_dist.launch.ray.warmup import missing_kinds, start_nodes
from mrc_dist.launch.scheduler import MORE_NODES
from mrc_dist.prepare.stages import cache_of
from mrc_dist.settings import Config, Resources
from mrc_dist.store import lease, storage
from mrc_dist.store.folders import RunFolder
from mrc_dist.training.run import Ended, Progress, Run

_LIBRARIES = ("torch", "ray", "deepspeed", "webdataset", "transformers", "numba", "jieba", "numpy")


class Finding(NamedTuple):
    subject: str
    good: bool
    detail: str


def examine(experiments: Sequence[Experiment]) -> Iterator[Finding]:
    with (
        storage.scratch() as scratch,
        log_capture.diverted(scratch, streams=True),
        closing(RayLauncher()) as launcher,
    ):
        capacity = launcher.capacity()
        total = sum(len(e.cells) * len(e.config.seeds) for e in experiments)
        settings = [e.config.resources for e in experiments] or [Resources(cpus_per_worker=1)]
        requests = [_resolve(resources, capacity, total) for resources in settings]
        yield from _nodes(launcher, [request for request in requests if request])
        yield from _software(launcher)
        folders = (f for e in experiments for f in (e.config.output, cache_of(e.config)))
        for folder in dict.fromkeys(map(storage.resolve, folders)):
            yield _check(f"storage {folder}", partial(_storage, launcher, folder))
        gpus = any(node.gpus for node in launcher.nodes())
        gpus &= any(request is None or request.gpus for request in requests)
        from mrc_dist.launch.ray.probe import try_all_reduce  # only once Ray has started

        yield _check("all-reduce", lambda: try_all_reduce(launcher.nodes(), gpus))
        if not experiments:
            return
        runs = _check("runs", partial(_runs, launcher, experiments))
        yield runs
        for experiment, request in zip(experiments, requests, strict=True):
            if runs.good and request:
                for model, config in trial.distinct_models(experiment).items():
                    yield from _trial_runs(launcher, f"training {model}", config, request)


def _resolve(resources: Resources, capacity: list[Node], runs: int) -> ResourceRequest | None:
    """None if it cannot fit. The check of the runs then says why."""
    with suppress(UserError):
        return resolve_request(resources, capacity, runs, inline=False)
    return None


def _nodes(launcher: RayLauncher, requests: list[ResourceRequest]) -> Iterator[Finding]:
    starting = missing_kinds(launcher, requests)
    for kind in launcher.kinds:
        detail = f"up to {kind.most} with {kind.node().size}"
        detail += "; starting one" if kind in starting else ""
        yield Finding(f"autoscaler's {kind.name} nodes", True, detail)
    if requests:
        start_nodes(launcher, requests)
    for kind in missing_kinds(launcher, requests):
        detail = (
            f"None came. {MORE_NODES} Kinds of one size need an accelerator_type:NAME resource "
            "each, or Ray cannot be asked for one of them."
        )
        yield Finding(f"a {kind.name} node", False, detail)
    for node in launcher.nodes():
        yield Finding(f"node {node.address}", True, node.size)


def _check(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, True, check())
    except (UserError, OSError) as error:
        return Finding(subject, False, str(error))


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version().rpartition(".")[0]}
    for library in _LIBRARIES:
        try:
            versions[library] = metadata.version(library)
        except metadata.PackageNotFoundError:
            versions[library] = "missing"
    return versions


def _software(launcher: Launcher) -> Iterator[Finding]:
    expected = _versions()
    for node, versions in launcher.on_every_node(_versions).items():
        if isinstance(versions, Exception):
            yield Finding(f"software on {node}", False, f"cannot run mrc_dist: {versions}")
            continue
        mismatches = [
            f"{name} is {version}, and {expected[name]} on the driver"
            for name, version in versions.items()
            # A CPU build on the head beside CUDA builds on the workers is fine.
            if version == "missing" or version.partition("+")[0] != expected[name].partition("+")[0]
        ]
        listed = ", ".join(f"{name} {version}" for name, version in versions.items())
        yield Finding(f"software on {node}", not mismatches, "; ".join(mismatches) or listed)


@contextmanager
def _temporary_folder(parent: str) -> Iterator[str]:
    """A temporary folder. It is removed at the end, with any local parents created for it."""
    folder = f"{parent}/doctor-{uuid4().hex[:8]}"
    parents = Path(folder).parents if storage.is_local(folder) else ()
    created = [path for path in parents if not path.exists()]
    try:
        yield folder
    finally:
        storage.remove(folder)
        with suppress(OSError):  # something else has been put there since
            for path in created:
                os.rmdir(path)


def _storage(launcher: Launcher, folder: str) -> str:
    with _temporary_folder(folder) as probes:
        storage.write(f"{probes}/driver", uuid4().bytes)
        check_every_node_sees(launcher, [f"{probes}/driver"])
        errors = launcher.on_every_node(lambda: storage.write(f"{probes}/{uuid4()}", b""))
        for node, error in errors.items():
            if error:
                raise UserError(f"Node {node} cannot write to {folder}: {error}")
    return "every node reads and writes it"


def _runs(launcher: Launcher, experiments: Sequence[Experiment]) -> str:
    capacity = launcher.capacity()
    plans = dry_run_on(capacity, experiments, inline=False)
    for planned in plans:
        if planned.missing:
            raise UserError(planned.missing[0])
        if planned.free_bytes is not None and planned.peak_bytes > planned.free_bytes:
            raise UserError(
                f"{planned.output} needs about {planned.peak_bytes / 1e9:.1f} GB, "
                f"and has {planned.free_bytes / 1e9:.1f} GB free."
            )
    runs = [run for planned in plans for run in planned.runs if not run.done]
    pairs = zip(experiments, plans, strict=True)
    choices = (describe(e.config.resources, p.runs[0].request, capacity) for e, p in pairs)
    counts = f"{len(runs)} to train, {sum(bool(run.addresses) for run in runs)} at a time."
    return " ".join([counts, *dict.fromkeys(choices)])


def _trial_runs(
    launcher: RayLauncher, subject: str, config: Config, request: ResourceRequest
) -> Iterator[Finding]:
    try:
        with (
            _temporary_folder(storage.resolve(config.output)) as folder,
            lease.hold(folder, print) as held_lease,
        ):
            config = trial.shortened(config, folder)
            data = trial.prepare(config)
            by_kind = _request_by_kind(launcher.nodes(), request)
            if not by_kind:
                raise UserError(f"The nodes that are up have no room for {request}. {MORE_NODES}")
            for number, (name, pinned) in enumerate(by_kind.items()):
                run = Run(
                    name, RunFolder(f"{folder}/{number}"), config, config.seeds[0], data, held_lease
                )
                yield _check(f"{subject} on {name}", partial(_trial_run, launcher, run, pinned))
    except (UserError, OSError) as error:
        yield Finding(subject, False, str(error))


def _request_by_kind(nodes: list[Node], request: ResourceRequest) -> dict[str, ResourceRequest]:
    """The request, pinned to each kind of node in turn. A range tries at least two workers."""
    kinds = defaultdict(list)
    for node in nodes:
        if room([node], request):
            kinds[f"{node.group} nodes" if node.group else f"nodes of {node.size}"].append(node)
    by_kind = {}
    for name, same_kind in kinds.items():
        workers = min(max(request.fewest, 2), request.most, room(same_kind, request))
        ids = tuple(node.id for node in same_kind)
        by_kind[name] = replace(request, fewest=workers, most=workers, nodes=ids)
    return by_kind


def _trial_run(launcher: RayLauncher, run: Run, request: ResourceRequest) -> str:
    events: list[Progress | Ended] = []
    launcher.train([(run, request)], Event(), events.append)
    ended = next(event for event in events if isinstance(event, Ended))
    if ended.outcome != "done":
        raise UserError(ended.message)
    losses = [e.loss for e in events if isinstance(e, Progress) and e.loss is not None]
    outcome = f"the loss is {losses[-1]:.4g}" if losses else "it predicts"
    resources = run.config.resources
    return (
        f"{outcome} on {request}, with precision {resources.precision} and "
        f"ZeRO stage {resources.zero_stage}"
    )
