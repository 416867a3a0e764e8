"""The types of the stored JSON files, each of which also holds its `format` and its `checksum`.

docs/outputs.md describes the fields. A change to what is stored needs a new FORMAT, and a step in
upgrades.py.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NotRequired, Required, TypedDict, final

from mrc_dist.settings import Flat

FORMAT = 2
NO_CHECKSUM = "unknown"  # in place of one that was never taken

SCORED_SPLITS: tuple[Literal["dev", "test"], ...] = ("dev", "test")
# A further split where there is a corpus: dev's questions, asked without their own documents.
UNANSWERABLE = "withheld"
Checksums = dict[str, str]  # by path within a folder
Hashes = dict[str, list[str]]  # the SHA-256 of each input file, by config key
# By seed, then by stage: the names of the prepared folders that a run may have used, oldest first.
PreparedNames = dict[str, dict[str, list[str]]]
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
    retrieval: Flat  # how passages were chosen from a corpus; by words alone, if it is absent
    files: Checksums  # of all but the shards and the index
    answers: str  # in probabilities: the `index_sha256` of the questions that they answer
    old_examples: bool  # if each must go through `upgrades.example`; not stored
    shared: int  # questions that the training data has too; shown, but not stored


@final  # so that mypy tells the two kinds of manifest apart by a key
class Manifest(SplitSummary):
    examples: int
    shards: list[Shard]
    index_sha256: str


@final
class AssetsManifest(TypedDict):
    notes: dict[str, str]  # figures to show to the user, by subject
    files: Checksums


class ModelRecord(TypedDict):
    settings: Flat
    files: Checksums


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
    files: NotRequired[Checksums]  # with scores: of its predictions, submission and analysis
    against: NotRequired[dict[str, Against]]  # by split
    calibration: NotRequired[dict[str, object]]  # of just these members; see confidence/
    weights: NotRequired[list[str]]  # of the members that the calibration and the identity are of
    identity: NotRequired[str]  # of an ONNX export: that of the model it was made from


class AutoRecord(TypedDict):
    parts: dict[str, str]  # folders beside this file, by the part that each plays
    fit: dict[str, object]  # see auto/fit.py
    calibration: NotRequired[dict[str, object]]
    reader: NotRequired[str]  # the identity of the one that the calibration is of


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
    prepared: PreparedNames


class RegistryRecord(TypedDict):
    cells: list[RegistryCell]
    inputs: Mapping[str, Sequence[Sequence[str]]]  # by pattern: each file's url, sha256, read_as
    unpinned: list[str]  # the models on the hub that are known by name, and not by commit
    reads_sheets: NotRequired[bool]  # false or absent, if its corpus was begun without them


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
    right: bool
    missed: NotRequired[str]  # the cause
    labels: NotRequired[Mapping[str, object]]  # the class of its answer, and of each reference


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
