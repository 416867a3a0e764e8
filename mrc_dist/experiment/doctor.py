"""Checks, in about a minute, the things that make a run fail after an hour."""

import platform
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from importlib import metadata
from typing import NamedTuple

from mrc_dist import storage
from mrc_dist.errors import UserError
from mrc_dist.experiment import chatter
from mrc_dist.experiment.config import Experiment
from mrc_dist.experiment.forecast import forecast_on
from mrc_dist.experiment.preparation import cache_of
from mrc_dist.experiment.visibility import check_every_node_sees
from mrc_dist.launch import Launcher
from mrc_dist.launch.cluster import RayLauncher

_LIBRARIES = ("torch", "ray", "deepspeed", "webdataset", "transformers", "numba", "jieba", "numpy")


class Finding(NamedTuple):
    subject: str
    good: bool
    detail: str


def examine(experiments: Sequence[Experiment]) -> Iterator[Finding]:
    with (
        storage.scratch() as scratch,
        chatter.diverted(scratch, streams=True),
        closing(RayLauncher()) as launcher,
    ):
        for node in launcher.nodes():
            yield Finding(f"node {node.address}", True, f"{node.cpus:g} CPU, {node.gpus:g} GPU")
        yield from _software(launcher)
        folders = (f for e in experiments for f in (e.config.output, cache_of(e.config)))
        for folder in dict.fromkeys(map(storage.resolve, folders)):
            yield _tried(f"storage {folder}", partial(_storage, launcher, folder))
        yield _tried("all-reduce", launcher.try_all_reduce)
        if experiments:
            yield _tried("runs", partial(_runs, launcher, experiments))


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


def _storage(launcher: Launcher, folder: str) -> str:
    probes = f"{folder}/doctor-{secrets.token_hex(4)}"
    try:
        storage.write(f"{probes}/driver", secrets.token_bytes(16))
        check_every_node_sees(launcher, [f"{probes}/driver"])
        for node, error in launcher.on_every_node(partial(_write_probe, f"{probes}/node")).items():
            if error:
                raise UserError(f"Node {node} cannot write to {folder}: {error}")
    finally:
        storage.remove(probes)
    return "every node reads and writes it"


def _runs(launcher: Launcher, experiments: Sequence[Experiment]) -> str:
    forecasts = forecast_on(launcher.nodes(), experiments, inline=False)
    for planned in forecasts:
        if planned.missing:
            raise UserError(planned.missing[0])
        if planned.free_bytes is not None and planned.peak_bytes > planned.free_bytes:
            raise UserError(
                f"{planned.output} needs about {planned.peak_bytes / 1e9:.1f} GB, "
                f"and has {planned.free_bytes / 1e9:.1f} GB free."
            )
    runs = [run for planned in forecasts for run in planned.runs if not run.done]
    return f"{len(runs)} to train, {sum(bool(run.addresses) for run in runs)} at a time"
