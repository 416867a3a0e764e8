"""The entries of results.json: each cell's runs, mean and gain, and the cells that are selected."""

import statistics
from collections.abc import Callable, Sequence
from functools import partial

from mrc_dist.config.sweep import label, shown, without
from mrc_dist.errors import Damaged
from mrc_dist.experiment.registry import Placed
from mrc_dist.store import layout, schemas, storage
from mrc_dist.store.folders import OutputFolder
from mrc_dist.store.schemas import BySplit, CellResult, RunEntry, Selected


def cell_result(output: OutputFolder, placed: Placed, same_training_data: bool) -> CellResult:
    """All but the ensemble's scores and the gain."""
    runs = storage.read_each(partial(_run_entry, output, placed.path), placed.cell.config.seeds)
    done = [run for run in runs if run["status"] == "done"]
    return {
        "settings": placed.cell.settings,
        "path": placed.path,
        "complete": len(done) == len(runs),
        "missing": [run["seed"] for run in runs if run["status"] != "done"],
        "runs": runs,
        "mean": _over_runs(done, statistics.fmean),
        "std": _over_runs(done, statistics.stdev if len(done) > 1 else lambda _: 0.0),
        "ensemble": {},
        "same_training_data": same_training_data,
    }


def _run_entry(output: OutputFolder, cell_path: str, seed: int) -> RunEntry:
    path = layout.run_path(cell_path, seed)
    entry: RunEntry = {"seed": seed, "status": "unfinished", "path": path}
    folder = output.run(path)
    try:
        result = folder.result.read(folder.train_again)
    except Damaged as damage:
        return {**entry, "status": "failed", "error": str(damage)}
    if result:
        del result["format"]
        result.pop("checksum", None)
        entry = {**entry, **result}
    return entry


def _over_runs(runs: list[RunEntry], statistic: Callable[[list[float]], float]) -> BySplit:
    summary: BySplit = {}
    for split in schemas.SCORED_SPLITS:
        if runs and split in runs[0]:
            scores = [schemas.metrics(run[split]) for run in runs]
            names = (name for name in scores[0] if all(name in one for one in scores))
            summary[split] = {name: statistic([one[name] for one in scores]) for name in names}
    return summary


def add_gains(cells: list[CellResult], baseline: str, ignored: Sequence[str] = ()) -> None:
    """Each cell's mean minus that of the cell that differs from it only by being the baseline."""
    axis, _, value = baseline.partition("=")

    def other_axes(cell: CellResult) -> str:
        return label(without(cell["settings"], [axis, *ignored]))

    cells = [cell for cell in cells if axis in cell["settings"] and cell["mean"]]
    bases = {other_axes(cell): cell for cell in cells if shown(cell["settings"][axis]) == value}
    for cell in cells:
        base = bases.get(other_axes(cell), cell)
        if base is not cell:
            cell["gain"] = {
                split: {
                    name: mean - base["mean"][split][name]
                    for name, mean in means.items()
                    if name in base["mean"][split]
                }
                for split, means in cell["mean"].items()
                if split in base["mean"]
            }


def select(
    cells: list[CellResult], axes: Sequence[str], metric: str, baseline: str | None
) -> list[Selected]:
    """Of the cells that differ only in `axes`, the one that is best on dev.

    The earlier cell wins a tie. One that lacks a run competes only with others that do.
    """
    rivals: dict[str, list[CellResult]] = {}
    for cell in cells:
        if "dev" in cell["mean"]:
            rivals.setdefault(label(without(cell["settings"], axes)), []).append(cell)
    best = [
        max(group, key=lambda cell: (cell["complete"], cell["mean"]["dev"][metric])).copy()
        for group in rivals.values()
    ]
    if baseline and baseline.partition("=")[0] not in axes:  # it gets its own best values too
        for cell in best:
            cell.pop("gain", None)
        add_gains(best, baseline, ignored=axes)
    return list(map(_selected, best))


def _selected(cell: CellResult) -> Selected:
    entry = Selected(
        settings=cell["settings"], path=cell["path"], mean=cell["mean"], std=cell["std"]
    )
    if "gain" in cell:
        entry["gain"] = cell["gain"]
    return entry
