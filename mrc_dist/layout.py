"""The names of everything that is stored, and the types of the stored documents."""

from dataclasses import dataclass

from mrc_dist import storage
from mrc_dist.errors import UserError

# In an output folder.
REGISTRY = "experiment.json"
RESULTS = "results.json"
# In a cell's folder.
ENSEMBLE = "ensemble.json"
# In a run's folder.
RESULT = "result.json"
PROGRESS = "progress.json"
CHECKPOINTS = "checkpoints"
PROBABILITIES = "probabilities"
MODEL = "model"
# In a model's folder, beside the assets.
MODEL_SETTINGS = "model.json"
WEIGHTS = "model.safetensors"
# In a folder of shards or of assets.
MANIFEST = "manifest.json"
INDEX = "index.npy"
QUESTION_HASHES = "questions.npy"
INITIAL = "initial"  # assets that only start the weights, and so are not saved with a model


@dataclass(frozen=True)
class Prepared:
    """Where a run's assets and each of its splits' shards are."""

    assets: str
    splits: dict[str, str]


def run_path(cell_path: str, seed: int) -> str:
    return f"{cell_path}/seed-{seed}"


def model_folders(url: str) -> list[str]:
    """The model folders that a run's, a cell's or an experiment's folder stands for."""
    for folder in (url, f"{url}/{MODEL}"):
        if storage.exists(f"{folder}/{MODEL_SETTINGS}"):
            return [folder]
    if ensemble := storage.read_document(f"{url}/{ENSEMBLE}"):
        runs = (f"{url}/{storage.name(member)}" for member in ensemble["members"])
        return [folder for run in runs for folder in model_folders(run)]
    if results := storage.read_document(f"{url}/{RESULTS}"):
        cells = [f"{url}/{storage.name(cell['path'])}" for cell in results["cells"]]
        if len(cells) == 1:
            return model_folders(cells[0])
        raise UserError(f"{url} holds {len(cells)} cells. Name one, such as {cells[0]}.")
    raise UserError(
        f"{url} holds no trained model. Name the folder of a finished run, cell or experiment, "
        "trained with train.save_model=true."
    )
