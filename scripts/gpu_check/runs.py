"""Starts a run in this process, and reads what it leaves."""

import json
from pathlib import Path

import mrc_dist
from scripts.gpu_check.report import Failed


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def train(recipe, settings):
    """The run's metrics. Raises Failed unless it ended well, on the device that it asked for."""
    output = Path(settings["output"])
    (run,) = mrc_dist.run(recipe, settings, inline=True)["cells"][0]["runs"]
    if run["status"] != "done":
        log = "".join(path.read_text(errors="replace") for path in sorted(output.glob("logs/*")))
        _, found, frames = log.rpartition("Traceback (most recent call last):")
        raise Failed("\n".join([run["error"], *(frames.splitlines()[-16:] if found else [])]))
    return metrics(output, settings["resources.gpus_per_worker"], workers=1)


def metrics(output, gpus, workers):
    result = json.loads((output / "main/seed-1/result.json").read_bytes())
    gpu = result["hardware"]["gpu"]
    if bool(gpu) != bool(gpus) or result["workers"] != workers:
        raise Failed(f"it trained on {result['workers']} × {gpu or 'CPU'}")
    return read_lines(output / "main/seed-1/metrics.jsonl")
