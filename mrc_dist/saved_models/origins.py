"""What the user's name for a model stands for: models of ours, or a transformers checkpoint."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from mrc_dist.confidence.calibration import Calibration, read_calibration
from mrc_dist.errors import UserError
from mrc_dist.saved_models.folder import is_onnx, weights_at
from mrc_dist.store import layout, schemas, storage
from mrc_dist.text import hub

Name = str | os.PathLike[str]

# `runs` is where every recipe writes, so it is a path even where it does not exist.
_HUB_NAME = re.compile(r"(?!runs/)(?P<owner>\w[\w.-]*)/\w[\w.-]*(@[\w./-]+)?", re.ASCII)
_WEIGHT_FILES = (".safetensors", ".bin", layout.ENCODER_WEIGHTS)


class Origin(NamedTuple):
    location: str  # a URL, or a name on the hub
    is_pretrained: bool

    @property
    def is_onnx(self) -> bool:
        return not self.is_pretrained and is_onnx(self.location)


def origins_of(name: Name) -> list[Origin]:
    """Only `owner/name` is on the hub, and only if nothing here is called `owner`."""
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
    return [Origin(folder, is_pretrained=False) for folder in layout.model_folders(url)]


def needs_torch(names: Iterable[Name]) -> bool:
    return not all(source.is_onnx for name in names for source in origins_of(name))


def pinned(name: Name) -> Name:
    """A name on the hub gets its commit, so that it stands for one model from now on."""
    source = origins_of(name)[0].location
    return hub.pinned(source, as_subject(source)) if hub.is_on_hub(source) else name


def as_subject(source: str) -> str:
    """For a sentence about a checkpoint."""
    on_hub = f"{source} is no folder here, and the hub's model of that name"
    return on_hub if hub.is_on_hub(source) else source


def calibration_of(name: Name) -> Calibration | None:
    """A cell's or an export's. One run of a cell has none: it is their average that is fitted."""
    return None if origins_of(name)[0].is_pretrained else read_calibration(_ensemble_folder(name))


def has_its_members(name: Name, loaded: list[str] | None = None) -> bool:
    """Whether an ensemble's weights, or the `loaded` ones, are those that it was written with."""
    sources = origins_of(name)
    record = None if sources[0].is_pretrained else _record_in(_ensemble_folder(name))
    if not record or "weights" not in record:
        return True
    return record["weights"] == (loaded or [weights_at(source.location) for source in sources])


def _ensemble_folder(name: Name) -> str:
    folder = storage.resolve(name)
    if results := storage.read_document(f"{folder}/{layout.RESULTS}", schemas.Results):
        folder += f"/{storage.name(schemas.leading_cells(results)[0]['path'])}"
    return folder


def _record_in(folder: str) -> schemas.EnsembleRecord | None:
    return storage.read_if_intact(f"{folder}/{layout.ENSEMBLE}", schemas.EnsembleRecord)


def identified(name: Name) -> tuple[str, str]:
    """A name without a path, and a hash of the weights. On the hub, the commit stands for both."""
    folders = [source.location for source in origins_of(name)]
    if hub.is_on_hub(folders[0]):
        return (commit := str(pinned(name))), commit
    if inherited := inherited_identity(name):
        return storage.name(storage.resolve(name)), inherited
    files = (f"{folder}/{file}" for folder in folders for file in sorted(storage.names(folder)))
    digests = [storage.digest(url) for url in files if url.endswith(_WEIGHT_FILES)]
    return storage.name(storage.resolve(name)), storage.fingerprint(digests)


def inherited_identity(name: Name) -> str | None:
    """An ONNX export stands for the model that it was made from, so calibrations still hold."""
    record = _record_in(storage.resolve(name))
    return record.get("identity") if record and has_its_members(name) else None


def _is_pretrained(url: str) -> bool:
    """A model of ours has an encoder's config too, even if it has lost its settings."""
    parent, _, name = url.rpartition("/")
    is_placed = name.startswith(layout.MEMBER) or (name == layout.MODEL and layout.is_run(parent))
    is_ours = is_placed or storage.exists(f"{url}/{layout.MODEL_SETTINGS}")
    return not is_ours and storage.exists(f"{url}/{layout.ENCODER_CONFIG}")
