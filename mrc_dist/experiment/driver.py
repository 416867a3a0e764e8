"""Runs experiments side by side: prepare, train, average, report. Each stage skips what is done."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from threading import Event
from typing import Any

from mrc_dist import launch, lease, storage
from mrc_dist.config.loading import Experiment
from mrc_dist.errors import Halted
from mrc_dist.experiment import log_capture
from mrc_dist.experiment.ensemble import Ensemble
from mrc_dist.experiment.interruption import stopping_gently
from mrc_dist.experiment.registry import Registry
from mrc_dist.experiment.results import cell_entry, read_results
from mrc_dist.experiment.sizing import size_workers
from mrc_dist.experiment.visibility import check_every_node_sees, refuse_temporary_folders
from mrc_dist.experiment.watcher import Watcher
from mrc_dist.launch import Launcher
from mrc_dist.launch.placement import ResourceRequest
from mrc_dist.layout import CHECKPOINTS, ENSEMBLE, MANIFEST, REGISTRY, RESULT, RESULTS, run_path
from mrc_dist.lease import Lease
from mrc_dist.prepare.preparation import Preparation
from mrc_dist.reports.page import write_report
from mrc_dist.reports.table import add_gains, write_tables
from mrc_dist.tasks import Task
from mrc_dist.training.run import Ended, Progress, Run


class _Output:
    """An experiment whose output folder this driver holds."""

    def __init__(self, experiment: Experiment, claim: Lease, prefix: str) -> None:
        self.lease = claim
        self.registry = Registry(experiment)
        self.url = self.registry.output
        self.cells = [self.registry.place(cell) for cell in experiment.cells]
        self.preparations = {
            (placed.path, seed): Preparation(placed.cell.config, files, seed)
            for placed in self.cells
            for seed, files in placed.files.items()
        }
        self.runs = [
            Run(
                name=prefix + (path if len(self.cells) > 1 else storage.name(path)),
                folder=f"{self.url}/{path}",
                config=placed.cell.config,
                seed=seed,
                data=self.preparations[placed.path, seed].target,
                lease=claim,
                hashes=self.preparations[placed.path, seed].hashes(),
            )
            for placed in self.cells
            for seed in experiment.config.seeds
            for path in [run_path(placed.path, seed)]
        ]

    def unfinished(self) -> list[Run]:
        """A run that failed is tried again."""
        runs = []
        for run, result in zip(self.runs, read_results([r.folder for r in self.runs]), strict=True):
            if result is None or result["status"] != "done":
                runs.append(run)
            elif storage.names(f"{run.folder}/{CHECKPOINTS}"):  # killed while tidying up
                storage.remove(f"{run.folder}/{CHECKPOINTS}")
        return runs


@contextmanager
def _opened(
    experiments: Sequence[Experiment], inline: bool, watcher: Watcher
) -> Iterator[tuple[list[_Output], Launcher]]:
    for experiment in experiments:  # before anything is written
        refuse_temporary_folders(experiment.config)
        Registry(experiment).inputs.require(cell.config for cell in experiment.cells)
    with ExitStack() as stack:
        urls = [storage.resolve(experiment.config.output) for experiment in experiments]
        claims = [stack.enter_context(lease.hold(url, watcher.say)) for url in urls]
        stack.enter_context(log_capture.diverted(urls[0], streams=not inline))
        watcher.doing("reading the input files")
        outputs = [
            _Output(experiment, claim, f"{experiment.name}/" if len(experiments) > 1 else "")
            for experiment, claim in zip(experiments, claims, strict=True)
        ]
        for preparation in _distinct_preparations(outputs):
            preparation.look_at_files()
        for output in outputs:
            output.registry.save()
            if others := output.registry.runs() - len(output.runs):
                watcher.say(f"{output.url} has {others} more runs, which these results leave out.")
        yield outputs, stack.enter_context(closing(launch.launcher(inline)))


def _distinct_preparations(outputs: list[_Output]) -> list[Preparation]:
    every = (preparation for output in outputs for preparation in output.preparations.values())
    return list({repr(preparation.target): preparation for preparation in every}.values())


def _prepare(outputs: list[_Output], launcher: Launcher, watcher: Watcher) -> None:
    for preparation in _distinct_preparations(outputs):
        preparation.run(launcher.map, watcher)


def prepare_experiments(experiments: Sequence[Experiment], inline: bool, watcher: Watcher) -> None:
    with _opened(experiments, inline, watcher) as (outputs, launcher):
        _prepare(outputs, launcher, watcher)


def run_experiments(
    experiments: Sequence[Experiment], inline: bool, watcher: Watcher
) -> list[dict[str, Any]]:
    """Each experiment's results. A run that failed for good is marked there, not raised."""
    with _opened(experiments, inline, watcher) as (outputs, launcher):
        runs = list(launch.taking_turns([output.unfinished() for output in outputs]))
        total = sum(len(output.runs) for output in outputs)
        if runs:
            watcher.doing("looking at the machines")
            demands = size_workers(runs, total, inline, launcher, watcher)
            check_every_node_sees(launcher, (f"{output.url}/{REGISTRY}" for output in outputs))
        _prepare(outputs, launcher, watcher)
        if runs:
            check_every_node_sees(launcher, (f"{run.data.assets}/{MANIFEST}" for run in runs))
            watcher.training([run.name for run in runs], total - len(runs))
            _train(list(zip(runs, demands, strict=True)), launcher, watcher)
        watcher.doing("averaging the runs' probabilities")
        return [_report(output, launcher) for output in outputs]


def _train(runs: list[tuple[Run, ResourceRequest]], launcher: Launcher, watcher: Watcher) -> None:
    by_name = {run.name: run for run, _ in runs}
    for run in by_name.values():
        if storage.exists(f"{run.folder}/{RESULT}"):  # the record of an earlier failure
            storage.remove(f"{run.folder}/{RESULT}")
    for cell in {run.folder.rpartition("/")[0] for run in by_name.values()}:
        storage.remove(f"{cell}/{ENSEMBLE}")
    stop, halts = Event(), []

    def tell(event: Progress | Ended) -> None:
        if isinstance(event, Ended) and event.outcome == "halted":
            halts.append(event.message)
            stop.set()
        elif isinstance(event, Ended) and event.outcome == "failed":
            run = by_name[event.run]
            run.lease.check()
            failure = {"status": "failed", "seed": run.seed, "error": event.message}
            storage.write_document(f"{run.folder}/{RESULT}", failure)
        watcher.run_changed(event)

    with stopping_gently(stop, watcher.say):
        launcher.train(runs, stop, tell)
    if halts:
        raise Halted(halts[0])
    if stop.is_set():
        raise KeyboardInterrupt


def _report(output: _Output, launcher: Launcher) -> dict[str, Any]:
    entries, to_make = [], []
    for placed in output.cells:
        entries.append(entry := cell_entry(output.url, placed))
        targets = [output.preparations[placed.path, seed].target for seed in placed.files]
        entry["same_training_data"] = len({target.splits["train"] for target in targets}) == 1
        members = [storage.name(run["path"]) for run in entry["runs"] if run["status"] == "done"]
        folder = f"{output.url}/{placed.path}"
        ensemble = Ensemble(folder, placed.cell.config, targets[0], members, output.lease)
        if scores := ensemble.stored():
            entry["ensemble"] = scores
        elif members:
            to_make.append((entry, ensemble))
    if to_make:
        made = launcher.map(Ensemble.make, [ensemble for _, ensemble in to_make])
        for (entry, _), scores in zip(to_make, made, strict=True):
            entry["ensemble"] = scores
    config = output.registry.experiment.config
    metrics = list(Task(config.task).scorer().metrics)
    results = {
        "task": config.task,
        "metrics": metrics,
        "baseline": config.baseline,
        "cells": entries,
    }
    add_gains(results, config.baseline)
    output.lease.check()
    write_tables(output.url, results)
    write_report(output.url, results)
    storage.write_document(f"{output.url}/{RESULTS}", results)
    return {"format": 1, **results}
