"""A trained model as a folder: weights, assets and settings. It works wherever it is copied."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from mrc_dist.errors import RUN_AGAIN, UserError, damaged
from mrc_dist.settings import Config, Flat
from mrc_dist.shards.asked import read_asked, write_asked
from mrc_dist.store import checksums, layout, schemas, storage
from mrc_dist.tasks import TASKS, config_type

_WEIGHTS = (layout.WEIGHTS, layout.ENCODER_WEIGHTS, ".onnx")
_UNSTORED = ("output", "seeds", "baseline", "select", "resources")
# transformers takes this for the name of the weights' file, and quotes it in its error.
_NOT_TRANSFORMERS = {
    "transformers_weights": "This is a model of mrc-dist. To load it in transformers, convert it "
    "with `mrc export MODEL FOLDER --format transformers`."
}


def finish_model(
    url: str, config: Config, assets: Path, weights: checksums.Checksums
) -> checksums.Checksums:
    """Add the assets and settings to a folder that has the weights, and perhaps its questions."""
    unsaved = (f"{layout.INITIAL}/", layout.MANIFEST, layout.WEIGHTS, layout.MODEL_SETTINGS)
    paths = [path for path in checksums.files_in(assets) if not path.startswith(unsaved)]
    files = checksums.of(str(assets), paths) | weights
    for path in paths:
        storage.upload(assets / path, f"{url}/{path}")
    files |= mark_as_ours(url)
    record = schemas.ModelRecord(settings=stored_settings(config), files=files)
    storage.write_document(f"{url}/{layout.MODEL_SETTINGS}", record)
    return files


def save_questions(
    url: str, config: Config, splits: Mapping[str, str], assets: Path
) -> checksums.Checksums:
    """Record the questions that a model or its start was trained on, and any that chose it."""
    trained = [read_asked(str(assets / layout.INITIAL))]
    if config.needs_training_data:
        trained.append(read_asked(splits["train"]))
    files = write_asked(url, np.unique(np.concatenate(trained), axis=0))
    if config.chooses_on_dev:
        files |= write_asked(url, read_asked(splits["dev"]), layout.DEV_HASHES)
    return files


def weights_in(files: checksums.Checksums) -> str:
    """What identifies a model, given the checksums of its files."""
    return storage.fingerprint(sorted(files[path] for path in files if path.endswith(_WEIGHTS)))


def weights_at(url: str) -> str:
    record = storage.read_if_intact(f"{url}/{layout.MODEL_SETTINGS}", schemas.ModelRecord)
    if record and "files" in record:
        return weights_in(record["files"])
    return weights_in(checksums.of(url, (n for n in storage.names(url) if n.endswith(_WEIGHTS))))


def stored_settings(config: Config) -> Flat:
    """Paths are left out."""
    private = {*config.files(), "data.cache", "data.skip_bad_records", "data.shots"}
    private.add("train.trust_code")
    settings = {
        key: value
        for key, value in config.flat().items()
        if key not in private and key.partition(".")[0] not in _UNSTORED
    }
    if "model.encoder" in private:
        settings["model.encoder"] = storage.name(str(config.flat()["model.encoder"]).rstrip("/"))
    return settings


def mark_as_ours(url: str) -> checksums.Checksums:
    """Make transformers refuse the folder, whose weights have other names than it looks for."""
    if not storage.exists(config := f"{url}/{layout.ENCODER_CONFIG}"):
        return {}
    storage.write(config, _marked(storage.read(config)))
    return checksums.of(url, [layout.ENCODER_CONFIG])


def _marked(encoder_config: bytes) -> bytes:
    return storage.to_json(json.loads(encoder_config) | _NOT_TRANSFORMERS, indent=2)


def made_from(assets: str, files: checksums.Checksums) -> bool:
    """Whether a model with those files can be given them again from `assets`."""
    wrong, config = checksums.damaged(assets, files), f"{assets}/{layout.ENCODER_CONFIG}"
    if wrong == [layout.ENCODER_CONFIG] and not checksums.unreadable(assets, wrong):
        return hashlib.sha256(_marked(storage.read(config))).hexdigest() == files[wrong[0]]
    return not wrong


def is_onnx(url: str) -> bool:
    """Either its settings or its files tell, so that damage to one is reported as damage."""
    record = storage.read_if_intact(f"{url}/{layout.MODEL_SETTINGS}", schemas.ModelRecord)
    return layout.ENCODER_GRAPH in (record.get("files", {}) if record else storage.names(url))


def remedy_for(url: str, mendable: bool = False) -> str:
    """For damage to the model at `url`. A run mends all of its model but the weights."""
    run_folder = url.rpartition("/")[0]
    if not layout.is_run(run_folder):
        return layout.EXPORT_AGAIN
    return RUN_AGAIN if mendable else layout.train_again(run_folder)


def verify_model(url: str, local: Path | None = None) -> None:
    """Raise unless each file is as it was saved. `local` is a copy to read instead."""
    folder, settings = str(local or url), f"{url}/{layout.MODEL_SETTINGS}"
    record = storage.read_if_intact(f"{folder}/{layout.MODEL_SETTINGS}", schemas.ModelRecord)
    if record is None:
        raise damaged(settings, remedy_for(url, mendable=True))
    if "files" in record:
        wrong = checksums.damaged(folder, record["files"])
    else:
        wrong = checksums.unreadable(folder, [layout.WEIGHTS, *storage.names(folder)])
    if layout.WEIGHTS in wrong:
        raise damaged(f"{url}/{layout.WEIGHTS}", remedy_for(url))
    if wrong:
        raise damaged(f"{url}/{wrong[0]}", remedy_for(url, mendable="files" in record))


def read_config(folder: Path) -> Config:
    path = folder / layout.MODEL_SETTINGS
    record = storage.read_document(str(path), schemas.ModelRecord)
    settings = record.get("settings", {}) if record else {}
    unknown = UserError(f"{path} is damaged, or needs a newer mrc-dist.")
    if settings.get("task") not in TASKS:
        raise unknown
    try:
        return config_type(str(settings["task"])).from_flat(settings)
    except ValidationError as error:
        raise unknown from error
