"""report.html: one page with its data inside, bounded in size however large the experiment."""

import json
import math
from collections.abc import Iterator
from importlib import resources

from mrc_dist.confidence.calibration import Point, read_calibration
from mrc_dist.confidence.counting import FEWEST_QUESTIONS
from mrc_dist.confidence.summary import described, precision_table
from mrc_dist.config.sweep import label, without
from mrc_dist.reports.table import grids, notes
from mrc_dist.store import checksums, layout, schemas, storage
from mrc_dist.store.folders import CellFolder, OutputFolder, RunFolder
from mrc_dist.store.schemas import AnalysedQuestion
from mrc_dist.tasks import task_named
from mrc_dist.tasks.explaining import CAUSES

_SAMPLE_BYTES = 3_000_000  # for all cells together
_POINTS = 60
# In web/.
_SCRIPTS = ("elements", "charts", "search", "passages", "answers", "figures", "report")


def _logged_losses(run: RunFolder, result: schemas.RunResult) -> list[tuple[int, float]]:
    """A finished run's (step, loss). Nothing, if its log is missing or damaged."""
    if checksums.damaged(run, {layout.METRICS: result["files"][layout.METRICS]}):
        return []
    lines = map(json.loads, storage.read(f"{run}/{layout.METRICS}").splitlines())
    return [(line["step"], line["loss"]) for line in lines]


def _curve(losses: list[tuple[int, float]]) -> list[tuple[int, float]]:
    """The mean loss of each of at most `_POINTS` stretches."""
    size = max(math.ceil(len(losses) / _POINTS), 1)
    parts = (losses[start : start + size] for start in range(0, len(losses), size))
    return [(part[-1][0], round(sum(loss for _, loss in part) / len(part), 4)) for part in parts]


def _confidence(folder: CellFolder) -> dict[str, object] | None:
    def percent(curve: list[Point]) -> list[tuple[float, float]]:
        points = curve[:: -max(math.ceil(len(curve) / _POINTS), 1)][::-1]
        return [(round(100 * one.coverage, 1), round(100 * one.precision, 1)) for one in points]

    calibration = read_calibration(folder)
    if calibration is None:
        return None
    curves = {"confidence": calibration.curve, "probability": calibration.by_probability}
    return {
        "series": [{"name": f"by {name}", "points": percent(one)} for name, one in curves.items()],
        "table": precision_table(calibration),
        "notes": described(calibration),
    }


def _samples(samples: list[AnalysedQuestion], room: int) -> Iterator[AnalysedQuestion]:
    """As many as fit in `room` bytes."""
    for sample in samples:
        if (size := len(storage.to_json(sample))) <= room:
            yield sample
            room -= size


def _cell(
    output: OutputFolder, results: schemas.Results, cell: schemas.CellResult, room: int
) -> dict[str, object]:
    """What the page's scripts show of a cell."""
    folder, metric = output.cell(cell["path"]), results["metrics"][0]
    analysis = folder.analysis.read()
    runs = [
        {
            "seed": run["seed"],
            "score": schemas.metrics(run["dev"])[metric],
            "dev": run["dev_curve"],
            "loss": _curve(_logged_losses(output.run(run["path"]), run)),
        }
        for run in cell["runs"]
        if run["status"] == "done"
    ]
    is_selected = any(one["path"] == cell["path"] for one in results.get("selected", []))
    return {
        **(analysis or {}),
        "path": cell["path"],
        "name": (label(cell["settings"]) or "main") + (" (selected)" if is_selected else ""),
        "leads": is_selected or not results.get("selected"),
        "series": label(without(cell["settings"], ["data.shots", *results.get("select", [])])),
        "shots": cell["settings"].get("data.shots"),
        "mean": cell["mean"]["dev"][metric],
        "std": cell["std"]["dev"][metric],
        "ensemble": cell["ensemble"]["dev"],
        "confidence": _confidence(folder),
        "runs": runs,
        "samples": list(_samples(analysis["samples"] if analysis else [], room)),
    }


def write_report(output: OutputFolder, results: schemas.Results) -> None:
    scored = [cell for cell in results["cells"] if cell["ensemble"]]
    room = _SAMPLE_BYTES // max(len(scored), 1)
    cells = storage.read_each(lambda cell: _cell(output, results, cell, room), scored)
    data = {
        "title": storage.name(output),
        "task": results["task"],
        "metric": results["metrics"][0],
        "missed": task_named(results["task"]).scorer.missed_means,
        "causes": CAUSES,
        "fewest": FEWEST_QUESTIONS,
        "tables": [{"title": title, "grid": grid} for title, grid in grids(results).items()],
        "notes": notes(results),
        "cells": sorted(cells, key=lambda cell: not cell["leads"]),
    }
    web = resources.files(__package__) / "web"
    scripts = b"\n".join((web / f"{name}.js").read_bytes() for name in _SCRIPTS)
    page = (web / "report.html").read_bytes().replace(b"%scripts%", scripts)
    # Escape every "<", so that no text can close the <script> element that holds the data.
    embedded = storage.to_json(data).replace(b"<", b"\\u003c")
    storage.write(f"{output}/{layout.REPORT}", page.replace(b"%data%", embedded))
