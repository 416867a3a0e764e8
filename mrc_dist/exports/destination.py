"""An export's folder, which is new, and whose list of members is written last."""

from pathlib import Path

from mrc_dist.confidence.calibration import Calibration
from mrc_dist.errors import UserError
from mrc_dist.saved_models.folder import weights_id
from mrc_dist.store import layout, schemas, storage
from mrc_dist.store.folders import CellFolder, ModelFolder


def require_empty(folder: str) -> None:
    if storage.names(url := storage.resolve(folder)):
        raise UserError(f"{url} is not empty. Name a new folder.")


def member_of(folder: str, number: int) -> ModelFolder:
    return ModelFolder(f"{folder}/{layout.MEMBER}{number}")


def write_ensemble(
    folder: str, count: int, calibration: Calibration | None, identity: str | None
) -> None:
    members = [member_of(folder, number) for number in range(1, count + 1)]
    record = schemas.EnsembleRecord(members=[*map(storage.name, members)])
    record["weights"] = [*map(weights_id, members)]
    if calibration:
        record["calibration"] = calibration.model_dump(mode="json")
    if identity:
        record["identity"] = identity
    CellFolder(folder).ensemble.write(record)


def publish(draft: Path, folder: str) -> None:
    """Copy a finished export to its place. If that fails, none of it stays."""
    url = storage.resolve(folder)
    require_empty(url)
    try:
        for path in sorted(draft.iterdir(), key=Path.is_file):
            storage.upload(path, f"{url}/{path.name}")
    except BaseException:
        for path in draft.iterdir():
            storage.remove(f"{url}/{path.name}")
        raise
