"""Starts a run in this process, and reads what it leaves."""

import json
from pathlib import Path

import mrc_dist
from scripts.files import Row, read_lines
from scripts.gpu_check.report import Failed
from scripts.runs import Overrides


def train(recipe: str, settings: Overrides) -> list[Row]:
    """The run's metrics. Raises Failed unless it ended well, on the device that it asked for."""
    output = Path(str(settings["output"]))
    (run,) = mrc_dist.run(recipe, settings, inline=True)["cells"][0]["runs"]
    if run["status"] != "done":
        log = "".join(path.read_text(errors="replace") for path in sorted(output.glob("logs/*")))
        _, found, frames = log.rpartition("Traceback (most recent call last):")
        raise Failed("\n".join([run["error"], *(frames.splitlines()[-16:] if found else [])]))
    return metrics(output, bool(settings["resources.gpus_per_worker"]), workers=1)


def metrics(output: Path, on_gpu: bool, workers: int) -> list[Row]:
    result = json.loads((output / "main/seed-1/result.json").read_bytes())
    gpu = result["hardware"]["gpu"]
    if bool(gpu) != on_gpu or result["workers"] != workers:
        raise Failed(f"it trained on {result['workers']} × {gpu or 'CPU'}")
    return read_lines(output / "main/seed-1/metrics.jsonl")
