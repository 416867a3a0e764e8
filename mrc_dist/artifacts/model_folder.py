"""A trained model as a folder: weights, assets and settings. It works wherever it is copied."""

from pathlib import Path

from pydantic import ValidationError

from mrc_dist import layout, storage
from mrc_dist.errors import UserError
from mrc_dist.settings import Config
from mrc_dist.tasks import TASKS, config_type

_UNSTORED = ("output", "seeds", "baseline", "resources")


def finish_model(url: str, config: Config, assets: Path) -> None:
    """Add the assets and settings to a folder that has the weights. Paths are left out."""
    for path in sorted(assets.iterdir()):
        if path.name not in (layout.INITIAL, layout.MANIFEST) and not path.name.startswith("."):
            storage.upload(path, f"{url}/{path.name}")
    private = {*config.files(), "data.cache", "data.skip_bad_records", "data.shots"}
    settings = {
        key: value
        for key, value in config.flat().items()
        if key not in private and key.partition(".")[0] not in _UNSTORED
    }
    if "model.encoder" in private:
        settings["model.encoder"] = storage.name(str(config.flat()["model.encoder"]).rstrip("/"))
    storage.write_document(f"{url}/{layout.MODEL_SETTINGS}", layout.ModelRecord(settings=settings))


def read_config(folder: Path) -> Config:
    path = folder / layout.MODEL_SETTINGS
    record = storage.read_document(str(path), layout.ModelRecord)
    settings = record.get("settings", {}) if record else {}
    unknown = UserError(f"{path} is damaged, or needs a newer mrc-dist.")
    if settings.get("task") not in TASKS:
        raise unknown
    try:
        return config_type(str(settings["task"])).from_flat(settings)
    except ValidationError as error:
        raise unknown from error


def export(model: str, folder: str) -> int:
    """Copy the models, and nothing else of their runs. Returns how many there are."""
    sources, folder = layout.model_folders(storage.resolve(model)), storage.resolve(folder)
    if storage.names(folder):
        raise UserError(f"{folder} is not empty. Name a new folder.")
    members = [f"member-{number}" for number in range(1, len(sources) + 1)]
    for source, member in zip(sources, members, strict=True):
        with storage.local_copy(source) as local:
            storage.upload(local, f"{folder}/{member}")
    storage.write_document(f"{folder}/{layout.ENSEMBLE}", layout.EnsembleRecord(members=members))
    return len(members)
