"""Finds the model folders that a run's, a cell's or an experiment's folder stands for."""

from mrc_dist import storage
from mrc_dist.errors import UserError

MODEL = "model"
ENSEMBLE = "ensemble.json"
RESULTS = "results.json"


def member_folders(url: str) -> list[str]:
    for folder in (url, f"{url}/{MODEL}"):
        if storage.exists(f"{folder}/model.json"):
            return [folder]
    if ensemble := storage.read_document(f"{url}/{ENSEMBLE}"):
        runs = (f"{url}/{storage.name(member)}" for member in ensemble["members"])
        return [folder for run in runs for folder in member_folders(run)]
    if results := storage.read_document(f"{url}/{RESULTS}"):
        cells = [f"{url}/{storage.name(cell['path'])}" for cell in results["cells"]]
        if len(cells) == 1:
            return member_folders(cells[0])
        raise UserError(f"{url} holds {len(cells)} cells. Name one, such as {cells[0]}.")
    raise UserError(
        f"{url} holds no trained model. Name the folder of a finished run, cell or experiment, "
        "trained with train.save_model=true."
    )
