"""The last stage: average each cell, then write the results, the tables and the report."""

from itertools import compress

from mrc_dist.errors import Damaged
from mrc_dist.experiment.averaging import Averaging
from mrc_dist.experiment.output import Output
from mrc_dist.experiment.registry import is_done
from mrc_dist.experiment.results import add_gains, cell_result, select
from mrc_dist.experiment.watcher import Watcher
from mrc_dist.launch import Launcher
from mrc_dist.reports.page import write_report
from mrc_dist.reports.table import write_tables
from mrc_dist.store import schemas, storage
from mrc_dist.tasks import task_named


def _averaged(
    output: Output, launcher: Launcher, watcher: Watcher, damage: list[Damaged]
) -> dict[str, schemas.EnsembleRecord | None]:
    """Each ensemble's record, by its cell's path."""
    ensembles = {}
    lost = {error.url for error in damage}
    for placed in output.cells:
        folder, runs = output.url.cell(placed.path), output.runs_by_cell[placed.path]
        folders = [run.folder for run in runs]
        members = list(compress(folders, storage.read_each(is_done, folders)))
        if members and not any(run.result.url in lost for run in folders):
            config, data = placed.cell.config, runs[0].data
            ensembles[placed.path] = Averaging(folder, config, data, members, output.lease)
    records = {path: ensemble.stored(watcher.say) for path, ensemble in ensembles.items()}
    if waiting := [path for path in records if records[path] is None]:
        spread = launcher.map if len(waiting) > 1 else map  # one is not worth starting a worker
        averaged = spread(Averaging.make, [ensembles[path] for path in waiting])
        for path, made in zip(waiting, averaged, strict=True):
            if isinstance(made, Damaged):
                damage.append(made)
            else:
                records[path] = made
    return records


def summarise(
    output: Output, launcher: Launcher, watcher: Watcher, damage: list[Damaged]
) -> schemas.Results:
    """Adds to `damage` what keeps a cell from being averaged."""
    records, cells = _averaged(output, launcher, watcher, damage), []
    for placed in output.cells:  # only now, as averaging may have scored a run again
        training_data = {run.data.splits["train"] for run in output.runs_by_cell[placed.path]}
        cells.append(cell_result(output.url, placed, len(training_data) == 1))
        if record := records.get(placed.path):
            cells[-1]["ensemble"] = record["scores"]
            if "against" in record:
                cells[-1]["against"] = record["against"]
    config = output.registry.experiment.config
    if config.baseline:
        add_gains(cells, config.baseline)
    scorer = task_named(config.task).scorer
    scored = {name for cell in cells for means in cell["mean"].values() for name in means}
    metrics = [*scorer.metrics, *(name for name in scorer.further_metrics if name in scored)]
    results = schemas.Results(
        format=schemas.FORMAT,
        task=config.task,
        metrics=metrics,
        baseline=config.baseline,
        cells=cells,
    )
    if config.select:
        results["select"] = config.select
        results["selected"] = select(cells, config.select, metrics[0], config.baseline)
    output.lease.check()
    write_tables(output.url, results)
    write_report(output.url, results)
    results["checksum"] = output.url.results.write(results)
    return results
