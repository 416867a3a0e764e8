"""A trained model as a folder: weights, assets and settings. It works wherever it is copied."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydantic import ValidationError
from safetensors import SafetensorError

from mrc_dist.errors import RUN_AGAIN, Damaged, UserError, damaged
from mrc_dist.settings import Config, Flat
from mrc_dist.shards.asked import read_asked, write_asked
from mrc_dist.store import checksums, layout, schemas, storage
from mrc_dist.store.folders import EXPORT_AGAIN, ModelFolder
from mrc_dist.store.schemas import NO_CHECKSUM, Checksums
from mrc_dist.tasks import TASKS, config_type

_WEIGHTS = (layout.WEIGHTS, layout.ENCODER_WEIGHTS, ".onnx")
_UNSTORED = ("output", "seeds", "baseline", "select", "resources")
# transformers takes this for the name of the weights' file, and quotes it in its error.
_NOT_TRANSFORMERS = {
    "transformers_weights": "This is a model of mrc-dist. To load it in transformers, convert it "
    "with `mrc export MODEL FOLDER --format transformers`."
}


def finish_model(url: ModelFolder, config: Config, assets: Path, weights: Checksums) -> Checksums:
    """Add the assets and settings to a folder that has the weights, and perhaps its questions."""
    unsaved = (f"{layout.INITIAL}/", layout.MANIFEST, layout.WEIGHTS, layout.MODEL_SETTINGS)
    paths = [path for path in checksums.files_in(assets) if not path.startswith(unsaved)]
    if not config.model.adapter_rank and layout.FROZEN_WEIGHTS in paths:  # they have been merged
        paths.remove(layout.FROZEN_WEIGHTS)
    files = checksums.of(str(assets), paths) | weights
    for path in paths:
        copy = storage.share if path == layout.FROZEN_WEIGHTS else storage.upload
        copy(assets / path, f"{url}/{path}")
    files |= mark_as_ours(url)
    url.settings.write({"settings": stored_settings(config), "files": files})
    return files


def save_questions(url: str, config: Config, splits: Mapping[str, str], assets: Path) -> Checksums:
    """Record the questions that a model or its start was trained on, and any that chose it."""
    trained = [read_asked(str(assets / layout.INITIAL))]
    if config.needs_training_data:
        trained.append(read_asked(splits["train"]))
    files = write_asked(url, np.unique(np.concatenate(trained), axis=0))
    if config.chooses_on_dev:
        files |= write_asked(url, read_asked(splits["dev"]), layout.DEV_HASHES)
    return files


def weights_id(url: ModelFolder, files: Checksums | None = None) -> str:
    """What identifies a model's weights. `files` are its checksums, if they are at hand."""
    if files is None:
        record = url.settings.read_if_intact()
        files = record["files"] if record else {}
    if not files or NO_CHECKSUM in files.values():
        files = checksums.of(url, (name for name in storage.names(url) if name.endswith(_WEIGHTS)))
    return storage.fingerprint(sorted(files[path] for path in files if path.endswith(_WEIGHTS)))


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


def mark_as_ours(url: str) -> Checksums:
    """Make transformers refuse the folder, whose weights have other names than it looks for."""
    if not storage.exists(config := f"{url}/{layout.ENCODER_CONFIG}"):
        return {}
    storage.write(config, _marked(storage.read(config)))
    return checksums.of(url, [layout.ENCODER_CONFIG])


def _marked(encoder_config: bytes) -> bytes:
    return storage.to_json(json.loads(encoder_config) | _NOT_TRANSFORMERS, indent=2)


def made_from(assets: str, files: Checksums) -> bool:
    """Whether a model with those files can be given them again from `assets`."""
    wrong, config = checksums.damaged(assets, files), f"{assets}/{layout.ENCODER_CONFIG}"
    if wrong == [layout.ENCODER_CONFIG] and not checksums.damaged(assets, {wrong[0]: NO_CHECKSUM}):
        return hashlib.sha256(_marked(storage.read(config))).hexdigest() == files[wrong[0]]
    return not wrong


def is_onnx(url: ModelFolder) -> bool:
    """Either its settings or its files tell, so that damage to one is reported as damage."""
    record = url.settings.read_if_intact()
    return layout.ENCODER_GRAPH in (record["files"] if record else storage.names(url))


def remedy_for(url: ModelFolder, mendable: bool = False) -> str:
    """For damage to the model. A run mends all of its model but the weights."""
    if not url.run:
        return EXPORT_AGAIN
    return RUN_AGAIN if mendable else url.run.train_again


def verify_model(url: ModelFolder, local: Path | None = None) -> schemas.ModelRecord:
    """Raise unless each file is as it was saved. `local` is a copy to read instead."""
    folder = ModelFolder(local or url)
    record = folder.settings.read_if_intact()
    if record is None:
        raise damaged(url.settings.url, remedy_for(url, mendable=True))
    wrong = checksums.damaged(folder, record["files"])
    if layout.WEIGHTS in wrong:
        raise damaged(f"{url}/{layout.WEIGHTS}", remedy_for(url))
    if wrong:
        raise damaged(
            f"{url}/{wrong[0]}", remedy_for(url, record["files"][wrong[0]] != NO_CHECKSUM)
        )
    return record


@contextmanager
def verified_copy(url: ModelFolder) -> Iterator[tuple[Config, Path]]:
    """The model's config, and its folder on this machine."""
    with storage.local_copy(url) as folder, unchanging(folder):
        settings = verify_model(url, folder)["settings"]
        unknown = UserError(f"{url.settings.url} is damaged, or needs a newer mrc-dist.")
        if settings.get("task") not in TASKS:
            raise unknown
        try:
            config = config_type(str(settings["task"])).from_flat(settings)
        except ValidationError as error:
            raise unknown from error
        yield config, folder


@contextmanager
def trusted_copy(url: ModelFolder, trust_code: bool) -> Iterator[tuple[Config, Path]]:
    """The same, for a block that loads the model, and so runs any code of its own."""
    try:
        with verified_copy(url) as (config, folder):
            if config.model.custom and not trust_code:
                raise UserError(
                    f"{url} holds code of its own, for {config.model.type}. If you trust "
                    "it, add --trust-code (or trust_code=True, or for a teacher "
                    "train.trust_code=true)."
                )
            yield config, folder
    except UserError:
        raise
    except (FileNotFoundError, SafetensorError, ValueError) as error:  # no checksum showed it
        raise Damaged(f"The model in {url} is damaged: {error}. {remedy_for(url)}") from error


@contextmanager
def unchanging(folder: Path) -> Iterator[None]:
    """Raises if the block may have loaded parts of two models."""

    def stamps() -> list[tuple[int, int]]:
        files = {path.name: path.stat() for path in sorted(folder.glob("*")) if path.is_file()}
        return [  # a further link to the frozen weights changes their ctime
            (one.st_ino, one.st_mtime_ns if name == layout.FROZEN_WEIGHTS else one.st_ctime_ns)
            for name, one in files.items()
        ]

    before = stamps()
    yield
    if stamps() != before:
        raise UserError(f"{folder} changed while it was being loaded. Try again.")
