"""Runs experiments side by side: prepare, train, average, report. Each stage skips what is done."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from threading import Event

from mrc_dist import launch
from mrc_dist.config.loading import Experiment
from mrc_dist.errors import Damaged, Halted
from mrc_dist.experiment import log_capture, repair
from mrc_dist.experiment.averaging import outdate
from mrc_dist.experiment.interruption import stopping_gently
from mrc_dist.experiment.monitoring.hparams import list_in_tensorboard
from mrc_dist.experiment.monitoring.rows import Row, rows_of
from mrc_dist.experiment.monitoring.tracking import require_trackers, tracked
from mrc_dist.experiment.output import Output
from mrc_dist.experiment.registry import Registry
from mrc_dist.experiment.sizing import size_workers
from mrc_dist.experiment.summary import summarise
from mrc_dist.experiment.visibility import check_every_node_sees, refuse_temporary_folders
from mrc_dist.experiment.watcher import Watcher
from mrc_dist.inference.searching import for_training
from mrc_dist.inference.teacher import teach
from mrc_dist.launch import Launcher
from mrc_dist.launch.placement import ResourceRequest
from mrc_dist.prepare.preparation import Preparation
from mrc_dist.store import layout, schemas, storage
from mrc_dist.store.lease import hold
from mrc_dist.training.run import Ended, Progress, Run


class Unmended(Damaged):
    """Damage that only the user can mend. All else was done, and the results are written."""

    results: list[schemas.Results]


@contextmanager
def _opened(
    experiments: Sequence[Experiment], inline: bool, watcher: Watcher, training: bool
) -> Iterator[tuple[list[Output], Launcher]]:
    for experiment in experiments:  # before anything is written
        refuse_temporary_folders(experiment.config)
        configs = [cell.config for cell in experiment.cells]
        Registry(experiment).inputs.require(configs, experiment.from_recipes)
    with ExitStack() as stack:
        urls = [storage.resolve(experiment.config.output) for experiment in experiments]
        leases = [stack.enter_context(hold(url, watcher.say)) for url in urls]
        stack.enter_context(log_capture.diverted(urls[0], streams=not inline))
        watcher.doing("reading the input files")
        outputs = [
            Output(experiment, lease, f"{experiment.name}/" if len(experiments) > 1 else "")
            for experiment, lease in zip(experiments, leases, strict=True)
        ]
        for output in outputs:
            output.plan(keep_earlier_data=training, watcher=watcher)
        launcher = stack.enter_context(closing(launch.launcher(inline)))
        has_work = training and any(output.unfinished() for output in outputs)
        for preparation in _distinct_preparations(outputs):
            preparation.look_at_files(watcher.doing, _cluster(launcher))
            if has_work:
                preparation.require_readable()
        for output in outputs:
            output.registry.save()
            if others := output.registry.runs() - len(output.runs):
                watcher.say(f"{output.url} has {others} more runs, which these results leave out.")
        yield outputs, launcher


def _distinct_preparations(outputs: list[Output]) -> list[Preparation]:
    preparations = (preparation for output in outputs for preparation in output.preparations)
    return list({repr(preparation.target): preparation for preparation in preparations}.values())


def _cluster(launcher: Launcher) -> Launcher | None:
    """On one machine, the driver's own threads read and embed documents sooner."""
    return None if launcher.one_machine else launcher


def _prepare(outputs: list[Output], launcher: Launcher, watcher: Watcher) -> None:
    for preparation in _distinct_preparations(outputs):
        teacher = partial(teach, workers=launcher.workers)
        search = partial(for_training, cluster=_cluster(launcher))
        preparation.run(launcher.map, watcher, teacher, launcher.on_cores, search)


def prepare_experiments(experiments: Sequence[Experiment], inline: bool, watcher: Watcher) -> None:
    with _opened(experiments, inline, watcher, training=False) as (outputs, launcher):
        _prepare(outputs, launcher, watcher)


def run_experiments(
    experiments: Sequence[Experiment], inline: bool, watcher: Watcher
) -> list[schemas.Results]:
    """Each experiment's results. A run that failed all its retries is marked there, not raised."""
    require_trackers(experiments)
    with ExitStack() as stack:
        outputs, launcher = stack.enter_context(
            _opened(experiments, inline, watcher, training=True)
        )
        rows = {row.folder: row for output in outputs for row in rows_of(output)}
        for output in outputs:
            repair.restore_results(output.url, output.runs, watcher.say)
        runs = list(launch.taking_turns([output.unfinished() for output in outputs]))
        total = sum(len(output.runs) for output in outputs)
        if runs:
            watcher.doing("looking at the machines")
            requests = size_workers(runs, total, inline, launcher, watcher)
            check_every_node_sees(launcher, (output.url.registry.url for output in outputs))
        _prepare(outputs, launcher, watcher)
        stack.enter_context(tracked([row for row in rows.values() if row.tracked], watcher.warn))
        if runs:
            check_every_node_sees(
                launcher, (f"{run.data.assets}/{layout.MANIFEST}" for run in runs)
            )
            watcher.training([run.name for run in runs], total - len(runs))
            _train(list(zip(runs, requests, strict=True)), rows, launcher, watcher)
        damage = _mend_earlier_runs(outputs, runs, watcher)
        watcher.doing("averaging the runs' probabilities")
        results = [summarise(output, launcher, watcher, damage) for output in outputs]
        try:
            storage.read_each(list_in_tensorboard, rows.values())
        except OSError as cause:
            watcher.warn(f"TensorBoard's HParams tab may lack some runs: {cause}")
    if damage:
        error = Unmended("\n".join(dict.fromkeys(map(str, damage))))
        error.results = results
        raise error
    return results


def _mend_earlier_runs(
    outputs: list[Output], trained: list[Run], watcher: Watcher
) -> list[Damaged]:
    fresh = {run.folder for run in trained}
    earlier = [run for output in outputs for run in output.runs if run.folder not in fresh]
    if earlier:
        watcher.doing("checking the finished runs")
    left = storage.read_each(lambda run: repair.mend_run(run, watcher.say), earlier)
    return [error for error in left if error]


def _train(
    runs: list[tuple[Run, ResourceRequest]],
    rows: dict[str, Row],
    launcher: Launcher,
    watcher: Watcher,
) -> None:
    by_name = {run.name: run for run, _ in runs}
    for run in by_name.values():
        if run.folder.result.exists():  # of an earlier failure
            run.folder.result.remove()
        outdate(run.folder)
    stop, halts = Event(), []

    def on_event(event: Progress | Ended) -> None:
        if isinstance(event, Ended) and event.outcome == "halted":
            halts.append(event.message)
            stop.set()
        elif isinstance(event, Ended) and event.outcome == "failed":
            run = by_name[event.run]
            run.lease.check()
            run.folder.result.write({"status": "failed", "seed": run.seed, "error": event.message})
        elif isinstance(event, Ended) and event.outcome == "done":
            with suppress(OSError):  # it is tried again at the end
                list_in_tensorboard(rows[by_name[event.run].folder])
        watcher.run_changed(event)

    with stopping_gently(stop, watcher.say):
        launcher.train(runs, stop, on_event)
    if halts:
        raise Halted(halts[0])
    if stop.is_set():
        raise KeyboardInterrupt
