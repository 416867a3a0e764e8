"""`auto` as a folder that holds its models, its fitted numbers and any calibration."""

from collections.abc import Callable
from pathlib import Path

from mrc_dist.auto.fit import Fit
from mrc_dist.confidence.calibration import Calibration
from mrc_dist.exports import to_mrc
from mrc_dist.exports.destination import publish, require_empty
from mrc_dist.saved_models.auto import Parts, announced
from mrc_dist.saved_models.origins import Name, identified, pinned
from mrc_dist.store import schemas, storage
from mrc_dist.store.folders import AutoFolder

Export = Callable[[Name, str], object]  # of one model, to a new folder


def copied(name: Name, folder: str) -> None:
    to_mrc.export([name], folder, None)


def export(
    parts: Parts,
    fit: Fit,
    calibration: Calibration | None,
    folder: str,
    export_part: Export = copied,
) -> int:
    """Returns how many models there are. One that plays two parts is stored once."""
    require_empty(folder)
    record = schemas.AutoRecord(parts={}, fit=fit.model_dump(mode="json"))
    written: dict[Name, str] = {}
    with storage.scratch() as draft:
        for part, name in parts._asdict().items():
            if name and name not in written:
                export_part(pinned(announced(name)), f"{draft}/{written.setdefault(name, part)}")
            record["parts"] |= {part: written[name]} if name else {}
        if calibration:
            copies = {part: identified(f"{draft}/{one}") for part, one in record["parts"].items()}
            record["calibration"] = _of_copies(calibration, copies).model_dump(mode="json")
            if parts.reader:
                record["reader"] = copies["reader"][1]
        AutoFolder(draft).record.write(record)
        publish(Path(draft), folder)
    return len(written)


def _of_copies(calibration: Calibration, copies: dict[str, tuple[str, str]]) -> Calibration:
    """A copy of a model on the hub has an identity of its own."""
    if not calibration.retrieval:
        return calibration
    identities = {kind: copies[kind][1] for kind in ("embedder", "reranker")}
    names = dict.fromkeys(["embedder_name", "reranker_name"], "auto")
    retrieval = calibration.retrieval.model_copy(update=identities | names)
    return calibration.model_copy(update={"retrieval": retrieval})
