"""A trained model as a folder: weights, assets and settings. It works wherever it is copied."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from pydantic import ValidationError

from mrc_dist import storage
from mrc_dist.errors import UserError
from mrc_dist.layout import INITIAL
from mrc_dist.nn.streaming import Stream, write_tensors
from mrc_dist.nn.weights import Weights
from mrc_dist.settings import Config
from mrc_dist.tasks import TASKS, Task

DESCRIPTION = "model.json"
WEIGHTS = "model.safetensors"
_UNSTORED = ("output", "seeds", "baseline", "resources")


def save_model(url: str, config: Config, assets: Path, weights: Mapping[str, Stream]) -> None:
    with storage.writing(f"{url}/{WEIGHTS}") as file:
        write_tensors(file, weights)
    for path in sorted(assets.iterdir()):
        if path.name not in (INITIAL, "manifest.json") and not path.name.startswith("."):
            storage.upload(path, f"{url}/{path.name}")
    private = {*config.files(), "data.cache", "data.skip_bad_records", "data.shots"}
    settings = {
        key: value
        for key, value in config.flat().items()
        if key not in private and key.partition(".")[0] not in _UNSTORED
    }
    if "model.encoder" in private:
        settings["model.encoder"] = storage.name(config.flat()["model.encoder"].rstrip("/"))
    storage.write_document(f"{url}/{DESCRIPTION}", {"settings": settings})


def read_config(folder: Path) -> Config:
    description = storage.read_document(str(folder / DESCRIPTION)) or {}
    settings = description.get("settings", {})
    unknown = UserError(f"{folder / DESCRIPTION} is damaged, or needs a newer mrc-dist.")
    if settings.get("task") not in TASKS:
        raise unknown
    try:
        return Task(settings["task"]).config_type.from_flat(settings)
    except ValidationError as error:
        raise unknown from error


def read_weights(folder: Path) -> Weights:
    return safetensors.torch.load_file(folder / WEIGHTS)
