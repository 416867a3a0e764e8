"""The names of everything that is stored, and the types of the stored documents.

docs/outputs.md describes the fields. Each document also holds its `format` and its
`checksum`, which storage adds. The first releases wrote no checksums, so all of them are optional.
"""

from mrc_dist.errors import RUN_AGAIN, UserError, damaged
from mrc_dist.store import storage
from mrc_dist.store.schemas import EnsembleRecord, RegistryRecord, Results, leading_cells

# In an output folder.
REGISTRY = "experiment.json"
REGISTRY_COPY = "experiment.copy.json"
RESULTS = "results.json"
TABLES = "results"  # .md, .tex and .csv
REPORT = "report.html"
THREADS = "threads.json"
LEASES = "lease"
LOGS = "logs"
PREPARED = "prepared"  # unless data.cache names another place
OUTPUT_FILES = (  # those that a command replaces
    *(REGISTRY_COPY, RESULTS, REPORT, THREADS),
    *(f"{TABLES}.{suffix}" for suffix in ("md", "tex", "csv")),
)
# In a cell's folder.
ENSEMBLE = "ensemble.json"
SUBMISSION = "submission.test"  # the task adds the suffix
ANALYSIS = "analysis/dev.json"
ANALYSIS_QUESTIONS = "analysis/dev.jsonl"
ANALYSIS_TOTALS = "analysis/dev.npy"
ENSEMBLE_LOGS = "ensemble"  # a folder, since TensorBoard takes each for a run
CELL_FILES = ("ensemble", SUBMISSION, "analysis", "predictions.", "seed-")  # how their names begin
# In a run's folder.
RESULT = "result.json"
PROGRESS = "progress.json"
METRICS = "metrics.jsonl"
EVENTS = "events.out.tfevents"  # how the names of TensorBoard's files begin
SCORE_EVENTS = ".scores"  # how that of the one with the settings and final scores ends
TRACKING = "tracking.json"
SAMPLE = "sample.json"
CHECKPOINTS = "checkpoints"
PROBABILITIES = "probabilities"
MODEL = "model"
# In an export.
MEMBER = "member-"  # and a number, from 1
# In a model's folder, beside the assets.
MODEL_SETTINGS = "model.json"
WEIGHTS = "model.safetensors"
ENCODER_GRAPH = "encoder.onnx"  # an ONNX export has this instead, and a graph for each head
ENCODER_WEIGHTS = "encoder.onnx.data"
# In a folder of shards or of assets.
MANIFEST = "manifest.json"
INDEX = "index.npy"
QUESTION_HASHES = "questions.npy"  # a model has those that it was trained on
DEV_HASHES = "dev.npy"  # a model has these too, if dev chose its weights
# Assets that several packages read. One that a single task reads is named by that task.
DICTIONARY = "dictionary.txt"
TOKENIZER = "tokenizer.json"
ENCODER_CONFIG = "config.json"
INITIAL = "initial"  # assets that only start the weights, and so are not saved with a model
VECTORS = f"{INITIAL}/vectors.npy"
PRETRAINED_HEAD = f"{INITIAL}/head.safetensors"
START_WEIGHTS = f"{INITIAL}/start.safetensors"

EXPORT_AGAIN = "Copy or export the model again, into a new folder."
_DELETE_REGISTRY = (
    "If it is a file of yours, choose another output. Otherwise delete it, and run the same "
    "`mrc run` command again."
)
UNTRAINABLE = (
    "is an ONNX export, whose weights cannot be trained. Name the model that it was made from, or "
    "use this one as train.teacher."
)


def run_path(cell_path: str, seed: int) -> str:
    return f"{cell_path}/seed-{seed}"


def predictions_name(split: str) -> str:
    return f"predictions.{split}.jsonl"


def read_registry(output: str) -> RegistryRecord | None:
    """It is stored twice, since nothing else tells what an unfinished run's folder stands for."""
    urls = [f"{output}/{name}" for name in (REGISTRY, REGISTRY_COPY)]
    for url in urls:
        if registry := storage.read_if_intact(url, RegistryRecord):
            return registry
    if storage.exists(urls[0]):
        raise damaged(urls[0], _DELETE_REGISTRY)
    return None


def train_again(run_folder: str) -> str:
    return f"Restore it from a copy, or delete {run_folder} and run the same command to train it."


def is_run(folder: str) -> bool:
    return storage.name(folder).startswith("seed-")


def ensemble_remedy(folder: str) -> str:
    """For a damaged ensemble.json, which a cell has, or an export."""
    return RUN_AGAIN if any(map(is_run, storage.names(folder))) else EXPORT_AGAIN


def model_folders(url: str) -> list[str]:
    """The model folders that a run's, a cell's or an experiment's folder stands for."""
    for folder in (url, f"{url}/{MODEL}"):
        if storage.exists(f"{folder}/{MODEL_SETTINGS}"):
            return [folder]
    names = storage.names(url)
    has_runs = any(is_run(name) for name in names)
    remedy = ensemble_remedy(url)
    if ensemble := storage.read_document(f"{url}/{ENSEMBLE}", EnsembleRecord, remedy):
        members = ensemble["members"]
        if not (members and isinstance(members, list) and all(isinstance(m, str) for m in members)):
            raise damaged(f"{url}/{ENSEMBLE}", remedy)
        return [f for name in members for f in model_folders(f"{url}/{storage.name(name)}")]
    if results := storage.read_document(f"{url}/{RESULTS}", Results):
        cells = [f"{url}/{storage.name(cell['path'])}" for cell in leading_cells(results)]
        if len(cells) == 1:
            return model_folders(cells[0])
        raise UserError(f"{url} holds {len(results['cells'])} cells. Name one, such as {cells[0]}.")
    if has_runs or REGISTRY in names:
        raise UserError(
            f"{url} holds no trained model yet, or has lost {ENSEMBLE if has_runs else RESULTS}. "
            "Run the same `mrc run` command again to finish it."
        )
    if f"{MEMBER}1" in names:
        raise damaged(f"{url}/{ENSEMBLE}", EXPORT_AGAIN)
    if is_run(url) and MODEL in names:
        raise damaged(f"{url}/{MODEL}/{MODEL_SETTINGS}")
    if storage.name(url).startswith(MEMBER):
        raise damaged(f"{url}/{MODEL_SETTINGS}", EXPORT_AGAIN)
    raise UserError(
        f"{url} holds no trained model. Name the folder of a finished run, cell or experiment, "
        "trained with train.save_model=true."
    )
