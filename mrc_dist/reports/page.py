"""report.html: one page with its data inside, bounded in size however large the experiment."""

import json
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from typing import Any

from mrc_dist import storage
from mrc_dist.config.sweep import label, shown
from mrc_dist.reports.analysis import ANALYSIS
from mrc_dist.reports.table import Results, grid, notes

_SAMPLE_BYTES = 3_000_000  # for all cells together
_POINTS = 60


def _curve(folder: str) -> list[tuple[int, float]]:
    """The mean loss of each of at most `_POINTS` stretches."""
    lines = [json.loads(line) for line in storage.read(f"{folder}/metrics.jsonl").splitlines()]
    size = max(-(-len(lines) // _POINTS), 1)
    parts = (lines[start : start + size] for start in range(0, len(lines), size))
    return [(p[-1]["step"], round(sum(line["loss"] for line in p) / len(p), 4)) for p in parts]


def _cell(output: str, cell: dict[str, Any], metric: str, room: int) -> dict[str, Any]:
    found = storage.read_document(f"{output}/{cell['path']}/{ANALYSIS}") or {}
    samples = []
    for sample in found.pop("samples", []):
        if (size := len(storage.to_json(sample))) <= room:
            samples.append(sample)
            room -= size
    runs = [
        {"seed": run["seed"], "score": run["dev"][metric], "dev": run["dev_curve"]}
        | {"loss": _curve(f"{output}/{run['path']}")}
        for run in cell["runs"]
        if run["status"] == "done"
    ]
    others = {key: shown(value) for key, value in cell["settings"].items() if key != "data.shots"}
    return found | {
        "name": label(cell["settings"]) or "main",
        "series": label(others),
        "shots": cell["settings"].get("data.shots"),
        "mean": cell["mean"]["dev"][metric],
        "std": cell["std"]["dev"][metric],
        "ensemble": cell["ensemble"]["dev"],
        "runs": runs,
        "samples": samples,
    }


def write_report(output: str, results: Results) -> None:
    metric, scored = results["metrics"][0], [c for c in results["cells"] if c["ensemble"]]
    room = _SAMPLE_BYTES // max(len(scored), 1)
    with ThreadPoolExecutor(16) as threads:
        cells = list(threads.map(lambda cell: _cell(output, cell, metric, room), scored))
    data = {"title": storage.name(output), "task": results["task"], "metric": metric}
    data |= {"table": grid(results), "notes": notes(results), "cells": cells}
    # No "<" is left, so no text can end the element that holds it.
    embedded = storage.to_json(data).replace(b"<", b"\\u003c")
    page = resources.files(__package__).joinpath("report.html").read_bytes()
    storage.write(f"{output}/report.html", page.replace(b"%data%", embedded))
