"""Checks the things that keep a job from starting, or make it fail after an hour."""

import os
import platform
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path
from threading import Event
from typing import NamedTuple

from mrc_dist import lease, storage
from mrc_dist.checks import trial
from mrc_dist.checks.dry_run import dry_run_on
from mrc_dist.config.loading import Experiment
from mrc_dist.errors import UserError
from mrc_dist.experiment import log_capture
from mrc_dist.experiment.sizing import choice
from mrc_dist.experiment.visibility import check_every_node_sees
from mrc_dist.launch import Launcher
from mrc_dist.launch.placement import Node, ResourceRequest, resolve_request, room
from mrc_dist.launch.ray.launcher import RayLauncher
from mrc_dist.launch.ray.warmup import missing_kinds, start_nodes
from mrc_dist.launch.scheduler import MORE_NODES
from mrc_dist.prepare.preparation import cache_of
from mrc_dist.settings import Config, Resources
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
        asked = [e.config.resources for e in experiments] or [Resources(cpus_per_worker=1)]
        demands = [_demand(resources, capacity, total) for resources in asked]
        yield from _nodes(launcher, [demand for demand in demands if demand])
        yield from _software(launcher)
        folders = (f for e in experiments for f in (e.config.output, cache_of(e.config)))
        for folder in dict.fromkeys(map(storage.resolve, folders)):
            yield _tried(f"storage {folder}", partial(_storage, launcher, folder))
        gpus = any(node.gpus for node in launcher.nodes())
        gpus &= any(demand is None or demand.gpus for demand in demands)
        yield _tried("all-reduce", partial(launcher.try_all_reduce, gpus))
        if not experiments:
            return
        yield (runs := _tried("runs", partial(_runs, launcher, experiments)))
        for experiment, demand in zip(experiments, demands, strict=True):
            if runs.good and demand:
                for config in trial.distinct_models(experiment):
                    yield from _steps(launcher, config, demand)


def _demand(resources: Resources, capacity: list[Node], runs: int) -> ResourceRequest | None:
    """None if it cannot fit, which the check of the runs explains."""
    with suppress(UserError):
        return resolve_request(resources, capacity, runs, inline=False)
    return None


def _nodes(launcher: RayLauncher, demands: list[ResourceRequest]) -> Iterator[Finding]:
    starting = missing_kinds(launcher, demands)
    for kind in launcher.kinds:
        detail = f"up to {kind.most} with {kind.node().size}"
        detail += "; starting one" if kind in starting else ""
        yield Finding(f"autoscaler's {kind.name} nodes", True, detail)
    if demands:
        start_nodes(launcher, demands)
    for kind in missing_kinds(launcher, demands):
        detail = (
            f"None came. {MORE_NODES} Kinds of one size need an accelerator_type:NAME resource "
            "each, or Ray cannot be asked for one of them."
        )
        yield Finding(f"a {kind.name} node", False, detail)
    for node in launcher.nodes():
        yield Finding(f"node {node.address}", True, node.size)


def _tried(subject: str, check: Callable[[], str]) -> Finding:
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
    ours = _versions()
    for node, theirs in launcher.on_every_node(_versions).items():
        if isinstance(theirs, Exception):
            yield Finding(f"software on {node}", False, f"cannot run mrc_dist: {theirs}")
            continue
        faults = [
            f"{name} is {version}, and {ours[name]} on the driver"
            for name, version in theirs.items()
            # A CPU build on the head beside CUDA builds on the workers is fine.
            if version == "missing" or version.partition("+")[0] != ours[name].partition("+")[0]
        ]
        listed = ", ".join(f"{name} {version}" for name, version in theirs.items())
        yield Finding(f"software on {node}", not faults, "; ".join(faults) or listed)


def _write_probe(url: str) -> None:
    storage.write(f"{url}-{secrets.token_hex(4)}", b"")


@contextmanager
def _folder_within(parent: str) -> Iterator[str]:
    """One of our own, which goes at the end, with any local folders that were made for it."""
    folder = f"{parent}/doctor-{secrets.token_hex(4)}"
    made = [p for p in Path(folder).parents if not p.exists()] if storage.is_local(folder) else []
    try:
        yield folder
    finally:
        storage.remove(folder)
        with suppress(OSError):  # something else has been put there since
            for path in made:
                os.rmdir(path)


def _storage(launcher: Launcher, folder: str) -> str:
    with _folder_within(folder) as probes:
        storage.write(f"{probes}/driver", secrets.token_bytes(16))
        check_every_node_sees(launcher, [f"{probes}/driver"])
        for node, error in launcher.on_every_node(partial(_write_probe, f"{probes}/node")).items():
            if error:
                raise UserError(f"Node {node} cannot write to {folder}: {error}")
    return "every node reads and writes it"


def _runs(launcher: Launcher, experiments: Sequence[Experiment]) -> str:
    capacity = launcher.capacity()
    forecasts = dry_run_on(capacity, experiments, inline=False)
    for planned in forecasts:
        if planned.missing:
            raise UserError(planned.missing[0])
        if planned.free_bytes is not None and planned.peak_bytes > planned.free_bytes:
            raise UserError(
                f"{planned.output} needs about {planned.peak_bytes / 1e9:.1f} GB, "
                f"and has {planned.free_bytes / 1e9:.1f} GB free."
            )
    runs = [run for planned in forecasts for run in planned.runs if not run.done]
    pairs = zip(experiments, forecasts, strict=True)
    choices = (choice(e.config.resources, f.runs[0].request, capacity) for e, f in pairs)
    counts = f"{len(runs)} to train, {sum(bool(run.addresses) for run in runs)} at a time."
    return " ".join([counts, *dict.fromkeys(choices)])


def _steps(launcher: RayLauncher, config: Config, demand: ResourceRequest) -> Iterator[Finding]:
    subject = f"training {trial.model_name(config)}"
    try:
        with (
            _folder_within(storage.resolve(config.output)) as folder,
            lease.hold(folder, print) as claim,
        ):
            config = trial.shortened(config, folder)
            data = trial.prepare(config)
            places = _places(launcher.nodes(), demand)
            if not places:
                raise UserError(f"The nodes that are up have no room for {demand}. {MORE_NODES}")
            for number, (name, placed) in enumerate(places.items()):
                run = Run(name, f"{folder}/{number}", config, config.seeds[0], data, claim)
                yield _tried(f"{subject} on {name}", partial(_step, launcher, run, placed))
    except (UserError, OSError) as error:
        yield Finding(subject, False, str(error))


def _places(nodes: list[Node], demand: ResourceRequest) -> dict[str, ResourceRequest]:
    """The demand, confined to each kind of node. A range of workers is tried on two or more."""
    kinds = defaultdict(list)
    for node in nodes:
        if room([node], demand):
            kinds[f"{node.group} nodes" if node.group else f"nodes of {node.size}"].append(node)
    places = {}
    for name, alike in kinds.items():
        workers = min(max(demand.fewest, 2), demand.most, room(alike, demand))
        ids = tuple(node.id for node in alike)
        places[name] = replace(demand, fewest=workers, most=workers, nodes=ids)
    return places


def _step(launcher: RayLauncher, run: Run, demand: ResourceRequest) -> str:
    events: list[Progress | Ended] = []
    launcher.train([(run, demand)], Event(), events.append)
    ended = next(event for event in events if isinstance(event, Ended))
    if ended.outcome != "done":
        raise UserError(ended.message)
    losses = [e.loss for e in events if isinstance(e, Progress) and e.loss is not None]
    did = f"the loss is {losses[-1]:.4g}" if losses else "it predicts"
    resources = run.config.resources
    return (
        f"{did} on {demand}, with precision {resources.precision} and "
        f"ZeRO stage {resources.zero_stage}"
    )
