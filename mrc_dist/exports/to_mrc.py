"""Models as a folder of their own, without anything else of their runs."""

from collections.abc import Sequence
from pathlib import Path

from mrc_dist.confidence.calibration import Calibration
from mrc_dist.errors import UserError
from mrc_dist.saved_models.folder import mark_as_ours, verify_model, weights_at
from mrc_dist.saved_models.origins import Name, inherited_identity, origins_of
from mrc_dist.store import checksums, layout, schemas, storage


def require_empty(folder: str) -> None:
    if storage.names(url := storage.resolve(folder)):
        raise UserError(f"{url} is not empty. Name a new folder.")


def export(names: Sequence[Name], folder: str, calibration: Calibration | None) -> int:
    """Returns how many models there are."""
    sources = [source for name in names for source in origins_of(name)]
    folder = storage.resolve(folder)
    require_empty(folder)
    for location, is_pretrained in sources:  # first, so that a refusal leaves nothing behind
        if not is_pretrained:
            verify_model(location)
    for number, (location, is_pretrained) in enumerate(sources, 1):
        copy = _convert if is_pretrained else _copy
        copy(location, f"{folder}/{member_name(number)}")
    identity = inherited_identity(names[0]) if len(names) == 1 else None
    write_ensemble(folder, len(sources), calibration, identity)
    return len(sources)


def member_name(number: int) -> str:
    return f"{layout.MEMBER}{number}"


def write_ensemble(
    folder: str, members: int, calibration: Calibration | None, identity: str | None
) -> None:
    record = schemas.EnsembleRecord(members=[member_name(n) for n in range(1, members + 1)])
    record["weights"] = [weights_at(f"{folder}/{member}") for member in record["members"]]
    if calibration:
        record["calibration"] = calibration.model_dump(mode="json")
    if identity:
        record["identity"] = identity
    storage.write_document(f"{folder}/{layout.ENSEMBLE}", record)


def publish(draft: Path, folder: str) -> None:
    """Copy a finished export to its place. If that fails, none of it stays."""
    url = storage.resolve(folder)
    require_empty(url)
    try:
        for path in sorted(draft.iterdir(), key=lambda path: path.name == layout.ENSEMBLE):
            storage.upload(path, f"{url}/{path.name}")
    except BaseException:
        for path in draft.iterdir():
            storage.remove(f"{url}/{path.name}")
        raise


def _copy(source: str, target: str) -> None:
    listed = storage.read_document(f"{source}/{layout.MODEL_SETTINGS}", schemas.ModelRecord)
    with storage.local_copy(source) as local:
        # Not whatever else the user keeps in that folder.
        own = listed.get("files") if listed else None
        for path in [*own, layout.MODEL_SETTINGS] if own else checksums.files_in(local):
            storage.upload(local / path, f"{target}/{path}")
    # The models of earlier releases lack the mark.
    record = storage.read_document(url := f"{target}/{layout.MODEL_SETTINGS}", schemas.ModelRecord)
    if (marked := mark_as_ours(target)) and record and "files" in record:
        storage.write_document(url, {**record, "files": record["files"] | marked})


def _convert(source: str, target: str) -> None:
    from mrc_dist.saved_models.pretrained import converted, role_of  # it imports torch

    with converted(source, role_of(source)) as checkpoint:
        checkpoint.save(target)
