"""`select`: of the cells that differ only in the selected axes, the one that is best on dev."""

from collections.abc import Sequence

from mrc_dist.config.sweep import label, without
from mrc_dist.experiment.results import add_gains
from mrc_dist.store.schemas import CellResult, Selected


def select(
    cells: list[CellResult], axes: Sequence[str], metric: str, baseline: str | None
) -> list[Selected]:
    """The earlier cell wins a tie. One that lacks a run competes only with others that do."""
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
    return list(map(_entry, best))


def _entry(cell: CellResult) -> Selected:
    entry = Selected(
        settings=cell["settings"], path=cell["path"], mean=cell["mean"], std=cell["std"]
    )
    if "gain" in cell:
        entry["gain"] = cell["gain"]
    return entry
