"""Configs, commands and runs in this process."""

import json
from collections.abc import Mapping
from pathlib import Path

from mrc_dist.config.loading import Experiment, load_experiments
from mrc_dist.settings import Config
from scripts.files import read_lines

Overrides = dict[str, object]  # by dotted key: JSON's values, or paths


def experiment_of(recipe: str, overrides: Overrides) -> Experiment:
    return load_experiments([recipe], json.loads(json.dumps(overrides, default=str)))[0]


def config_of(recipe: str, overrides: Overrides) -> Config:
    return experiment_of(recipe, overrides).config


def arguments(overrides: Mapping[str, object]) -> list[str]:
    return [f"{key}={json.dumps(value, default=str)}" for key, value in overrides.items()]


def exit_status(*words: object) -> int:
    """Runs `mrc` in this process, which saves the seconds that a start takes."""
    from mrc_dist.cli.main import main

    try:
        main([str(word) for word in words])
    except SystemExit as ended:
        return int(ended.code or 0)
    raise AssertionError("the command returned without a status")


def logged(output: Path, name: str = "loss", seed: int = 1) -> list[float]:
    return [line[name] for line in read_lines(Path(output, f"main/seed-{seed}/metrics.jsonl"))]
