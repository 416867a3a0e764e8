"""Runs experiments side by side: prepare, train, average, report. Each stage skips what is done."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from threading import Event

from mrc_dist import launch, layout, storage
from mrc_dist.config.loading import Experiment
from mrc_dist.errors import Halted
from mrc_dist.experiment import log_capture
from mrc_dist.experiment.ensemble import Ensemble
from mrc_dist.experiment.interruption import stopping_gently
from mrc_dist.experiment.registry import Registry, is_done
from mrc_dist.experiment.results import add_gains, cell_result
from mrc_dist.experiment.sizing import size_workers
from mrc_dist.experiment.visibility import check_every_node_sees, refuse_temporary_folders
from mrc_dist.experiment.watcher import Watcher
from mrc_dist.launch import Launcher
from mrc_dist.launch.placement import ResourceRequest
from mrc_dist.lease import Lease, hold
from mrc_dist.prepare.preparation import Preparation
from mrc_dist.reports.page import write_report
from mrc_dist.reports.table import write_tables
from mrc_dist.tasks import Task
from mrc_dist.training.run import Ended, Progress, Run


class _Output:
    """An experiment whose output folder this driver holds."""

    def __init__(self, experiment: Experiment, lease: Lease, prefix: str) -> None:
        self.lease = lease
        self.registry = Registry(experiment)
        self.url = self.registry.output
        self.cells = [self.registry.place(cell) for cell in experiment.cells]
        self.preparations: list[Preparation] = []
        self.runs: list[Run] = []
        for placed in self.cells:
            for seed, files in placed.files.items():
                preparation = Preparation(placed.cell.config, files, seed)
                path = layout.run_path(placed.path, seed)
                run = Run(
                    name=prefix + (path if len(self.cells) > 1 else storage.name(path)),
                    folder=f"{self.url}/{path}",
                    config=placed.cell.config,
                    seed=seed,
                    data=preparation.target,
                    lease=lease,
                    hashes=preparation.hashes(),
                )
                self.preparations.append(preparation)
                self.runs.append(run)

    def unfinished(self) -> list[Run]:
        """Includes the runs that failed, so they are tried again."""
        runs, done = [], storage.read_each(is_done, [run.folder for run in self.runs])
        for run, finished in zip(self.runs, done, strict=True):
            if not finished:
                runs.append(run)
            elif storage.names(f"{run.folder}/{layout.CHECKPOINTS}"):  # killed while cleaning up
                storage.remove(f"{run.folder}/{layout.CHECKPOINTS}")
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
        leases = [stack.enter_context(hold(url, watcher.say)) for url in urls]
        stack.enter_context(log_capture.diverted(urls[0], streams=not inline))
        watcher.doing("reading the input files")
        outputs = [
            _Output(experiment, lease, f"{experiment.name}/" if len(experiments) > 1 else "")
            for experiment, lease in zip(experiments, leases, strict=True)
        ]
        for preparation in _distinct_preparations(outputs):
            preparation.look_at_files()
        for output in outputs:
            output.registry.save()
            if others := output.registry.runs() - len(output.runs):
                watcher.say(f"{output.url} has {others} more runs, which these results leave out.")
        yield outputs, stack.enter_context(closing(launch.launcher(inline)))


def _distinct_preparations(outputs: list[_Output]) -> list[Preparation]:
    preparations = (preparation for output in outputs for preparation in output.preparations)
    return list({repr(preparation.target): preparation for preparation in preparations}.values())


def prepare_experiments(experiments: Sequence[Experiment], inline: bool, watcher: Watcher) -> None:
    with _opened(experiments, inline, watcher) as (outputs, launcher):
        for preparation in _distinct_preparations(outputs):
            preparation.run(launcher.map, watcher)


def run_experiments(
    experiments: Sequence[Experiment], inline: bool, watcher: Watcher
) -> list[layout.Results]:
    """Each experiment's results. A run that failed all its retries is marked there, not raised."""
    with _opened(experiments, inline, watcher) as (outputs, launcher):
        runs = list(launch.taking_turns([output.unfinished() for output in outputs]))
        total = sum(len(output.runs) for output in outputs)
        if runs:
            watcher.doing("looking at the machines")
            requests = size_workers(runs, total, inline, launcher, watcher)
            check_every_node_sees(
                launcher, (f"{output.url}/{layout.REGISTRY}" for output in outputs)
            )
        for preparation in _distinct_preparations(outputs):
            preparation.run(launcher.map, watcher)
        if runs:
            check_every_node_sees(
                launcher, (f"{run.data.assets}/{layout.MANIFEST}" for run in runs)
            )
            watcher.training([run.name for run in runs], total - len(runs))
            _train(list(zip(runs, requests, strict=True)), launcher, watcher)
        watcher.doing("averaging the runs' probabilities")
        return [_report(output, launcher) for output in outputs]


def _train(runs: list[tuple[Run, ResourceRequest]], launcher: Launcher, watcher: Watcher) -> None:
    by_name = {run.name: run for run, _ in runs}
    for run in by_name.values():
        if storage.exists(f"{run.folder}/{layout.RESULT}"):  # of an earlier failure
            storage.remove(f"{run.folder}/{layout.RESULT}")
    for cell in {run.folder.rpartition("/")[0] for run in by_name.values()}:
        storage.remove(f"{cell}/{layout.ENSEMBLE}")
    stop, halts = Event(), []

    def on_event(event: Progress | Ended) -> None:
        if isinstance(event, Ended) and event.outcome == "halted":
            halts.append(event.message)
            stop.set()
        elif isinstance(event, Ended) and event.outcome == "failed":
            run = by_name[event.run]
            run.lease.check()
            failure = layout.RunResult(status="failed", seed=run.seed, error=event.message)
            storage.write_document(f"{run.folder}/{layout.RESULT}", failure)
        watcher.run_changed(event)

    with stopping_gently(stop, watcher.say):
        launcher.train(runs, stop, on_event)
    if halts:
        raise Halted(halts[0])
    if stop.is_set():
        raise KeyboardInterrupt


def _report(output: _Output, launcher: Launcher) -> layout.Results:
    cells, to_average = [], []
    for placed in output.cells:
        folder = f"{output.url}/{placed.path}"
        data = [run.data for run in output.runs if run.folder.startswith(f"{folder}/")]
        same_training_data = len({prepared.splits["train"] for prepared in data}) == 1
        cell = cell_result(output.url, placed, same_training_data)
        cells.append(cell)
        members = [storage.name(run["path"]) for run in cell["runs"] if run["status"] == "done"]
        ensemble = Ensemble(folder, placed.cell.config, data[0], members, output.lease)
        cell["ensemble"] = ensemble.stored() or {}
        if members and not cell["ensemble"]:
            to_average.append((cell, ensemble))
    if to_average:
        averaged = launcher.map(Ensemble.make, [ensemble for _, ensemble in to_average])
        for (cell, _), scores in zip(to_average, averaged, strict=True):
            cell["ensemble"] = scores
    config = output.registry.experiment.config
    if config.baseline:
        add_gains(cells, config.baseline)
    metrics = list(Task(config.task).scorer().metrics)
    results = layout.Results(
        format=storage.FORMAT,
        task=config.task,
        metrics=metrics,
        baseline=config.baseline,
        cells=cells,
    )
    output.lease.check()
    write_tables(output.url, results)
    write_report(output.url, results)
    storage.write_document(f"{output.url}/{layout.RESULTS}", results)
    return results
