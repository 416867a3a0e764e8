"""The names of everything that is stored, and the types of the stored documents.

docs/outputs.md describes the fields. Each document also holds its `format` and its
`checksum`, which storage adds. The first releases wrote no checksums, so all of them are optional.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NotRequired, Required, TypedDict, final

from mrc_dist import storage
from mrc_dist.checksums import Checksums
from mrc_dist.errors import RUN_AGAIN, UserError, damaged
from mrc_dist.settings import Flat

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

SCORED_SPLITS: tuple[Literal["dev", "test"], ...] = ("dev", "test")
# A further split where there is a corpus: dev's questions, asked without their own documents.
WITHHELD = "withheld"
Hashes = dict[str, list[str]]  # the SHA-256 of each input file, by config key
BySplit = dict[str, dict[str, float]]  # by split, then by metric


class Scores(TypedDict, total=False):
    """Also holds a float for each of the task's metrics, which `metrics` reads."""

    questions: Required[int]
    by: dict[str, dict[str, "Scores"]]  # by kind of group, then by group
    classes: dict[str, "Scores"]  # where the answer is one of a few classes
    confusion: list[list[int]]  # (true class, predicted class)
    unlabelled: int  # questions without a right answer, which are not scored
    skipped: int  # unreadable records, which count as unanswered
    missing: int  # from `mrc evaluate`: questions without a prediction
    unmatched: int  # and predictions without a question
    withheld: int  # and, if any answer is null: how many are,
    given: int  # how many of the scored questions got one,
    right: int  # and how many of those are right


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
    files: Checksums  # of all but the shards and the index
    answers: str  # in probabilities: the `index_sha256` of the questions that they answer
    shared: int  # questions that the training data has too; shown, but not stored


@final  # so that mypy tells the two kinds of manifest apart by a key
class Manifest(SplitSummary):
    examples: int
    shards: list[Shard]
    index_sha256: str


@final
class AssetsManifest(TypedDict):
    notes: dict[str, str]  # figures to show to the user, by subject
    files: NotRequired[Checksums]


class ModelRecord(TypedDict):
    settings: Flat
    files: NotRequired[Checksums]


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


class TrackingRecord(TypedDict):
    id: str  # by which a tracker knows the run or the ensemble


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
    config: Flat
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
    before: Scores  # with train.score_start: dev before the first step
    after: Scores  # and at its best after any step, though the start may have been kept
    dev_curve: list[tuple[int, float]]  # (step, the first metric)
    files: Checksums  # of its logs and its model
    format: int  # not in results.json
    checksum: str  # nor this


class RunEntry(RunResult):
    path: str  # within the output


class Gain(TypedDict):
    """In the first metric."""

    difference: float
    interval: list[float]  # 95%, by a paired bootstrap over the questions


class Against(TypedDict, total=False):
    """An ensemble beside its rivals on one split, if its task has a rule without training."""

    rule: Scores
    over_rule: Gain
    over_members: Gain  # their mean, if there are several


class EnsembleRecord(TypedDict):
    members: list[str]  # folders beside this file
    scores: NotRequired[dict[str, Scores]]  # by split; an export has none, nor one to be redone
    against: NotRequired[dict[str, Against]]  # by split
    files: NotRequired[Checksums]  # of its predictions, submission and analysis
    calibration: NotRequired[dict[str, object]]  # of just these members; see confidence/
    weights: NotRequired[list[str]]  # of the members that the calibration and the identity are of
    identity: NotRequired[str]  # of an ONNX export: that of the model it was made from


class CellResult(TypedDict):
    settings: Flat  # its value on each axis of the sweep
    path: str
    complete: bool
    missing: list[int]  # the seeds that have not finished
    runs: list[RunEntry]
    mean: BySplit
    std: BySplit
    ensemble: dict[str, Scores]
    against: NotRequired[dict[str, Against]]
    same_training_data: bool
    gain: NotRequired[BySplit]  # over the baseline


class Selected(TypedDict):
    """A cell that `select` picked."""

    settings: Flat
    path: str
    mean: BySplit
    std: BySplit
    gain: NotRequired[BySplit]  # over the cell that was picked for the baseline


class Results(TypedDict):
    format: int
    task: str
    metrics: list[str]
    baseline: str | None
    cells: list[CellResult]
    select: NotRequired[list[str]]  # the axes
    selected: NotRequired[list[Selected]]
    checksum: NotRequired[str]


class RegistryCell(TypedDict):
    settings: Flat
    swept: list[str]
    seeds: list[int]
    config: Flat
    files: Hashes  # each file's identity: its hash, and whatever else changes how it is read
    train_by_seed: Hashes  # by seed instead, where data.train holds %seed%
    path: str
    reading_code: NotRequired[list[str]]  # the versions since its runs began, oldest first


class RegistryRecord(TypedDict):
    cells: list[RegistryCell]
    inputs: Mapping[str, Sequence[Sequence[str]]]  # by pattern: each file's url, sha256, read_as


# (start, end, kind). "cut" and "left out" are text that the model did not read.
Mark = tuple[int, int, Literal["answer", "reference", "cut", "left out"]]


class Shaded(TypedDict):
    text: str
    shades: list[tuple[int, int, float]]  # (start, end, probability of lying in the answer)
    marks: NotRequired[list[Mark]]
    title: NotRequired[str]


class Choice(TypedDict):
    """An option, or a candidate."""

    rank: int
    text: str
    probability: float
    right: bool


class Explanation(TypedDict, total=False):
    passages: list[Shaded]
    choices: list[Choice]  # the best first; of many, only the best and the right ones
    choices_in_all: int


class AnalysedQuestion(Explanation):
    """Only the report's samples are explained."""

    id: str | int
    question: str
    references: list[str]
    answer: str
    score: float
    groups: dict[str, str]
    right: NotRequired[bool]  # the first releases did not store it
    missed: NotRequired[str]  # the cause


class Intervals(TypedDict):
    members: list[list[float]]
    ensemble: list[float]


class AnalysisRecord(TypedDict):
    intervals: Intervals  # 95%, of the first metric
    growth: list[float]  # the score of the first run, the first two averaged, and so on
    misses: dict[str, int]  # by cause
    lost: NotRequired[dict[str, float]]  # by cause too: the points that the first metric lacks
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


def leading_cells(results: Results) -> list[CellResult]:
    """Those that `select` picked, each with its gain among these. Without it, all cells."""
    by_path = {cell["path"]: cell for cell in results["cells"]}
    picked: list[CellResult] = [
        {**by_path[one["path"]], "gain": one.get("gain", {})} for one in results.get("selected", [])
    ]
    return picked or results["cells"]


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
