"""The names of everything that is stored. folders.py puts them together."""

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
ANALYSES = (ANALYSIS, ANALYSIS_QUESTIONS, ANALYSIS_TOTALS)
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
AUTO = "auto.json"  # one of `auto` has this instead, beside an export of each of its models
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
FRAME = "frame.json"  # what a generative model expects around a prompt
FROZEN_WEIGHTS = f"frozen.{WEIGHTS}"  # beneath LoRA's adapters; all copies on a disk are one file
EMBEDDING = "embedding.json"  # how an embedder reads
INITIAL = "initial"  # assets that only training needs, and so are not saved with a model
CORPUS = f"{INITIAL}/corpus.json"  # the text of each entry, for an embedder to search
VECTORS = f"{INITIAL}/vectors.npy"
PRETRAINED_WEIGHTS = f"{INITIAL}/pretrained.safetensors"  # a generative model's, without LoRA
PRETRAINED_HEAD = f"{INITIAL}/head.safetensors"
START_WEIGHTS = f"{INITIAL}/start.safetensors"

UNTRAINABLE = (
    "is an ONNX export, whose weights cannot be trained. Name the model that it was made from, or "
    "use this one as train.teacher."
)


def run_path(cell_path: str, seed: int) -> str:
    return f"{cell_path}/seed-{seed}"


def is_run(path: str) -> bool:
    return path.rpartition("/")[2].startswith("seed-")


def predictions_name(split: str) -> str:
    return f"predictions.{split}.jsonl"
