"""`mrc export`: models as a folder of their own, without anything else of their runs."""

from collections.abc import Sequence
from pathlib import Path

from mrc_dist.confidence.calibration import Calibration
from mrc_dist.exports.destination import member_of, require_empty, write_ensemble
from mrc_dist.saved_models.folder import mark_as_ours, verify_model
from mrc_dist.saved_models.origins import Name, inherited_identity, origins_of
from mrc_dist.store import layout, schemas, storage
from mrc_dist.store.folders import ModelFolder


def export(names: Sequence[Name], folder: str, calibration: Calibration | None) -> int:
    """Returns how many models there are."""
    origins, folder = origins_of(*names), storage.resolve(folder)
    require_empty(folder)
    # First, so that a refusal leaves nothing behind.
    records = [None if one.is_pretrained else verify_model(one.folder) for one in origins]
    frozen: dict[str, str] = {}
    for number, (origin, record) in enumerate(zip(origins, records, strict=True), 1):
        if record:
            _copy(origin.folder, record, member_of(folder, number), frozen)
        else:
            from mrc_dist.saved_models.loading import save_pretrained  # it imports torch

            save_pretrained(origin, member_of(folder, number))
    identity = inherited_identity(names[0]) if len(names) == 1 else None
    write_ensemble(folder, len(origins), calibration, identity)
    return len(origins)


def _copy(
    source: ModelFolder, record: schemas.ModelRecord, target: ModelFolder, frozen: dict[str, str]
) -> None:
    """Not whatever else the user keeps in that folder.

    `frozen` has the export's frozen weights so far, by checksum, so that members share them.
    """
    with storage.local_copy(source) as local:
        for path in [*record["files"], layout.MODEL_SETTINGS]:
            first = url = f"{target}/{path}"
            if path == layout.FROZEN_WEIGHTS and storage.is_local(url):
                first = frozen.setdefault(record["files"][path], url)
            if first == url:
                storage.upload(local / path, url)
            else:
                storage.share(Path(first), url)
    if (files := record["files"] | mark_as_ours(target)) != record["files"]:
        target.settings.write({**record, "files": files})
