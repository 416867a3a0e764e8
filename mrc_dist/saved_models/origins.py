"""What the user's name for a model stands for: models of ours, or a pretrained one."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from mrc_dist.errors import UserError
from mrc_dist.saved_models.folder import is_onnx, weights_id
from mrc_dist.settings import is_auto
from mrc_dist.store import layout, schemas, storage
from mrc_dist.store.folders import CellFolder, ModelFolder, cell_of, model_folders
from mrc_dist.text import hub

Name = str | os.PathLike[str]

# `runs` is where every recipe writes, so it is a path even where it does not exist.
_HUB_NAME = re.compile(r"(?!runs/)(?P<owner>\w[\w.-]*)/\w[\w.-]*(@[\w./-]+)?", re.ASCII)
_WEIGHT_FILES = (".safetensors", ".bin", layout.ENCODER_WEIGHTS)


class Origin(NamedTuple):
    location: str  # a URL, or a name on the hub
    is_pretrained: bool  # whether it is in transformers' form, and not in ours

    @property
    def folder(self) -> ModelFolder:
        return ModelFolder(self.location)

    @property
    def is_onnx(self) -> bool:
        return not self.is_pretrained and is_onnx(self.folder)


def origins_of(*names: Name) -> list[Origin]:
    """One for each member of the ensemble that the names stand for together."""
    return [origin for name in names for origin in _origins_of(name)]


def _origins_of(name: Name) -> list[Origin]:
    """Only `owner/name` is on the hub, and only if nothing here is called `owner`."""
    if is_auto(name):
        raise UserError("auto stands for several models, and here only one can be named.")
    hub_name = _HUB_NAME.fullmatch(name) if isinstance(name, str) else None
    if hub_name and not os.path.lexists(hub_name["owner"]):
        return [Origin(hub_name[0], is_pretrained=True)]
    url = storage.resolve(name)
    if storage.is_local(url) and not os.path.exists(url):
        why = f"{hub_name['owner']} exists here" if hub_name else "it is taken for a path"
        raise UserError(
            f"{url} holds no trained model: there is no such folder. It was not looked for on "
            f"the Hugging Face hub, since {why}."
        )
    if _is_pretrained(url):
        return [Origin(url, is_pretrained=True)]
    return [Origin(folder, is_pretrained=False) for folder in model_folders(url)]


def needs_torch(origins: Iterable[Origin]) -> bool:
    return not all(origin.is_onnx for origin in origins)


def pinned(name: Name) -> Name:
    """A name on the hub gets its commit, so that it stands for one model from now on."""
    source = origins_of(name)[0].location
    return hub.pinned(source, as_subject(source)) if hub.is_on_hub(source) else name


def as_subject(source: str) -> str:
    """For a sentence about a checkpoint."""
    on_hub = f"{source} is no folder here, and the hub's model of that name"
    return on_hub if hub.is_on_hub(source) else source


def cell_named(name: Name) -> CellFolder | None:
    """The folder that would list its members. A pretrained model has none."""
    return None if origins_of(name)[0].is_pretrained else cell_of(storage.resolve(name))


def ensemble_of(name: Name) -> schemas.EnsembleRecord | None:
    """A cell's or an export's. One run of a cell has none."""
    return cell.read_ensemble() if (cell := cell_named(name)) else None


def has_its_members(name: Name, loaded: list[str] | None = None) -> bool:
    """Whether an ensemble's weights, or the `loaded` ones, are those that it was written with."""
    record = ensemble_of(name)
    if not record or "weights" not in record:
        return True
    return record["weights"] == (loaded or [weights_id(one.folder) for one in origins_of(name)])


def identified(name: Name) -> tuple[str, str]:
    """A name without a path, and a hash of the weights. On the hub, the commit stands for both."""
    folders = [origin.location for origin in origins_of(name)]
    if hub.is_on_hub(folders[0]):
        return (commit := str(pinned(name))), commit
    if inherited := inherited_identity(name):
        return storage.name(storage.resolve(name)), inherited
    files = (f"{folder}/{file}" for folder in folders for file in sorted(storage.names(folder)))
    digests = [storage.digest(url) for url in files if url.endswith(_WEIGHT_FILES)]
    return storage.name(storage.resolve(name)), storage.fingerprint(digests)


def inherited_identity(name: Name) -> str | None:
    """An ONNX export stands for the model that it was made from, so calibrations still hold."""
    record = ensemble_of(name)
    return record.get("identity") if record and has_its_members(name) else None


def _is_pretrained(url: str) -> bool:
    """A model of ours has an encoder's config too, even if it has lost its settings."""
    folder, name = ModelFolder(url), storage.name(url)
    is_placed = name.startswith(layout.MEMBER) or (name == layout.MODEL and folder.run)
    is_ours = is_placed or folder.settings.exists()
    return not is_ours and storage.exists(f"{url}/{layout.ENCODER_CONFIG}")
