"""The entries of results.json."""

import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from mrc_dist import storage
from mrc_dist.experiment.registry import Placed
from mrc_dist.layout import RESULT, run_path


def read_results(folders: Sequence[str]) -> list[dict[str, Any] | None]:
    with ThreadPoolExecutor(16) as threads:  # hundreds of runs, perhaps far away
        return list(threads.map(storage.read_document, (f"{f}/{RESULT}" for f in folders)))


def cell_entry(output: str, placed: Placed) -> dict[str, Any]:
    """All but the ensemble's scores."""
    seeds = placed.cell.config.seeds
    paths = [run_path(placed.path, seed) for seed in seeds]
    stored = read_results([f"{output}/{path}" for path in paths])
    runs = [
        {"seed": seed, "status": "unfinished", "path": path}
        | {key: value for key, value in (result or {}).items() if key != "format"}
        for seed, path, result in zip(seeds, paths, stored, strict=True)
    ]
    done = [run for run in runs if run["status"] == "done"]
    return {
        "settings": placed.cell.settings,
        "path": placed.path,
        "complete": len(done) == len(runs),
        "missing": [run["seed"] for run in runs if run not in done],
        "runs": runs,
        "mean": _over_runs(done, statistics.fmean),
        "std": _over_runs(done, lambda values: statistics.stdev(values) if values[1:] else 0.0),
        "ensemble": {},
    }


def _over_runs(
    runs: list[dict[str, Any]], statistic: Callable[[list[float]], float]
) -> dict[str, dict[str, float]]:
    return {
        split: {
            metric: statistic([run[split][metric] for run in runs])
            for metric, value in runs[0][split].items()
            if isinstance(value, float)
        }
        for split in ("dev", "test")
        if runs and split in runs[0]
    }
