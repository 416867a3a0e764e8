"""The names of everything that is stored, and the types of the stored documents.

docs/outputs.md describes the fields. Each document also holds its `format`, which storage adds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NotRequired, Required, TypedDict, final

from pydantic import JsonValue

from mrc_dist import storage
from mrc_dist.errors import UserError

# In an output folder.
REGISTRY = "experiment.json"
RESULTS = "results.json"
TABLES = "results"  # .md, .tex and .csv
REPORT = "report.html"
THREADS = "threads.json"
LEASES = "lease"
LOGS = "logs"
PREPARED = "prepared"  # unless data.cache names another place
# In a cell's folder.
ENSEMBLE = "ensemble.json"
SUBMISSION = "submission.test"  # the task adds the suffix
ANALYSIS = "analysis/dev.json"
ANALYSIS_QUESTIONS = "analysis/dev.jsonl"
ANALYSIS_TOTALS = "analysis/dev.npy"
# In a run's folder.
RESULT = "result.json"
PROGRESS = "progress.json"
METRICS = "metrics.jsonl"
EVENTS = "events.out.tfevents"  # how the names of TensorBoard's files begin
SAMPLE = "sample.json"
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
# Assets that several packages read. One that a single task reads is named by that task.
DICTIONARY = "dictionary.txt"
TOKENIZER = "tokenizer.json"
ENCODER_CONFIG = "config.json"
INITIAL = "initial"  # assets that only start the weights, and so are not saved with a model
VECTORS = f"{INITIAL}/vectors.npy"
PRETRAINED_HEAD = f"{INITIAL}/head.safetensors"
START_WEIGHTS = f"{INITIAL}/start.safetensors"

SCORED_SPLITS: tuple[Literal["dev", "test"], ...] = ("dev", "test")
Hashes = dict[str, list[str]]  # the SHA-256 of each input file, by config key
BySplit = dict[str, dict[str, float]]  # by split, then by metric


class Scores(TypedDict, total=False):
    """Also holds a float for each of the task's metrics, which `metrics` reads."""

    questions: Required[int]
    by: dict[str, dict[str, "Scores"]]  # by kind of group, then by group
    classes: dict[str, "Scores"]  # where the answer is one of a few classes
    confusion: list[list[int]]  # (true class, predicted class)
    missing: int  # from `mrc evaluate`: questions without a prediction
    unmatched: int  # and predictions without a question


class Shard(TypedDict):
    name: str
    examples: int
    bytes: int
    sha256: str


class SplitSummary(TypedDict, total=False):
    """What preparation adds to a manifest."""

    counts: dict[str, int]  # of what was dropped or repaired, by reason
    records: int
    labelled: int
    lengths: list[float] | None  # the median, the 95th percentile and the longest
    reachable: dict[str, float] | None  # the scores of the best answers that preparation left
    skipped: int
    first_skipped: list[str]
    sample: list[str] | None  # the ids that data.shots drew
    shared: int  # questions that the training data has too; shown, but not stored


@final  # so that mypy tells the two kinds of manifest apart by a key
class Manifest(SplitSummary):
    examples: int
    shards: list[Shard]
    index_sha256: str


@final
class AssetsManifest(TypedDict):
    notes: dict[str, str]  # figures to show to the user, by subject


class ModelRecord(TypedDict):
    settings: dict[str, JsonValue]


class LeaseRecord(TypedDict):
    token: str
    host: str
    pid: int
    born: float  # when the process started, since pids are reused
    renewed: NotRequired[float]
    released: NotRequired[bool]


class ThreadsRecord(TypedDict):
    runs: dict[str, int]  # the CPUs that `auto` gave each run without a GPU, by the run's path


class SampleRecord(TypedDict):
    ids: list[str]


class ProgressRecord(TypedDict):
    """The fields of `training.run.Progress`, with when and under which lease it was written."""

    run: str
    activity: str
    step: int
    steps: int
    loss: float | None
    speed: float | None
    seconds_left: float | None
    saved_step: int
    note: str | None
    time: float
    token: str


class Hardware(TypedDict):
    cpu: str
    threads: int
    gpu: str | None
    system: str


class Provenance(TypedDict, total=False):
    config: dict[str, JsonValue]
    data: Hashes
    software: dict[str, str]
    hardware: Hardware


class RunResult(Provenance, total=False):
    """A failed run has only `status`, `seed` and `error`."""

    status: Required[Literal["done", "failed", "unfinished"]]  # the last only in results.json
    seed: Required[int]
    error: str
    steps: int
    kept_step: int
    selected_on_dev: bool
    examples: int
    seconds: float
    workers: int
    dev: Scores
    test: Scores
    dev_curve: list[tuple[int, float]]  # (step, the first metric)
    format: int  # not in results.json


class RunEntry(RunResult):
    path: str  # within the output


class EnsembleRecord(TypedDict):
    members: list[str]  # folders beside this file
    scores: NotRequired[dict[str, Scores]]  # by split; an export has none


class CellResult(TypedDict):
    settings: dict[str, JsonValue]  # its value on each axis of the sweep
    path: str
    complete: bool
    missing: list[int]  # the seeds that have not finished
    runs: list[RunEntry]
    mean: BySplit
    std: BySplit
    ensemble: dict[str, Scores]
    same_training_data: bool
    gain: NotRequired[BySplit]  # over the baseline


class Results(TypedDict):
    format: int
    task: str
    metrics: list[str]
    baseline: str | None
    cells: list[CellResult]


class RegistryCell(TypedDict):
    settings: dict[str, JsonValue]
    swept: list[str]
    seeds: list[int]
    config: dict[str, JsonValue]
    files: Hashes
    train_by_seed: Hashes  # by seed instead, where data.train holds %seed%
    path: str


class RegistryRecord(TypedDict):
    cells: list[RegistryCell]
    inputs: Mapping[str, Sequence[tuple[str, str]]]  # the (url, sha256) that each pattern matched


class AnalysedQuestion(TypedDict):
    id: str | int
    question: str
    references: list[str]
    answer: str
    score: float
    groups: dict[str, str]
    missed: NotRequired[str]  # the cause
    passages: NotRequired[Sequence[Mapping[str, object]]]  # in samples: from `Decoder.shaded`


class Intervals(TypedDict):
    members: list[list[float]]
    ensemble: list[float]


class AnalysisRecord(TypedDict):
    intervals: Intervals  # 95%, of the first metric
    growth: list[float]  # the score of the first run, the first two averaged, and so on
    misses: dict[str, int]  # by cause
    samples: list[AnalysedQuestion]


@dataclass(frozen=True)
class Prepared:
    """Where a run's assets and each of its splits' shards are."""

    assets: str
    splits: dict[str, str]


def run_path(cell_path: str, seed: int) -> str:
    return f"{cell_path}/seed-{seed}"


def predictions_name(split: str) -> str:
    return f"predictions.{split}.jsonl"


def metrics(scores: Scores) -> dict[str, float]:
    """The task's own metrics, by name."""
    return {name: value for name, value in scores.items() if isinstance(value, float)}


def model_folders(url: str) -> list[str]:
    """The model folders that a run's, a cell's or an experiment's folder stands for."""
    for folder in (url, f"{url}/{MODEL}"):
        if storage.exists(f"{folder}/{MODEL_SETTINGS}"):
            return [folder]
    if ensemble := storage.read_document(f"{url}/{ENSEMBLE}", EnsembleRecord):
        runs = (f"{url}/{storage.name(member)}" for member in ensemble["members"])
        return [folder for run in runs for folder in model_folders(run)]
    if results := storage.read_document(f"{url}/{RESULTS}", Results):
        cells = [f"{url}/{storage.name(cell['path'])}" for cell in results["cells"]]
        if len(cells) == 1:
            return model_folders(cells[0])
        raise UserError(f"{url} holds {len(cells)} cells. Name one, such as {cells[0]}.")
    raise UserError(
        f"{url} holds no trained model. Name the folder of a finished run, cell or experiment, "
        "trained with train.save_model=true."
    )
