"""`mrc compare`: B minus A in the first metric, by a paired bootstrap over seeds and questions."""

import json
from collections.abc import Callable
from typing import NamedTuple, TypedDict

import numpy as np

from mrc_dist import checksums, layout, storage
from mrc_dist.config.sweep import label
from mrc_dist.errors import UserError, damaged
from mrc_dist.reports import analysis
from mrc_dist.shards.format import from_npy
from mrc_dist.tasks import task_named
from mrc_dist.tasks.interface import RIGHT


class Difference(TypedDict):
    questions: int
    a: float
    b: float
    difference: float
    interval: list[float]
    ensembles: float  # the difference between the two ensembles


class Pair(TypedDict):
    a: str
    b: str
    differences: dict[str, Difference]  # by group of questions
    flipped: list[dict[str, object]]  # the questions that only one ensemble gets right


class Comparison(TypedDict):
    metric: str
    pairs: list[Pair]
    unpaired: list[str]


class _Cell(NamedTuple):
    folder: str
    seeds: list[str]
    questions: list[layout.AnalysedQuestion]
    measured: np.ndarray  # (questions, members and then the ensemble, totals)


def _cell_folders(url: str) -> tuple[str, dict[str, str]]:
    """The task, and the finished cells that an experiment's or a cell's URL names, by settings."""
    for output in (url, url.rpartition("/")[0]):
        registry = layout.read_registry(output)
        cells, folders = registry["cells"] if registry else [], {}
        for cell in cells:
            folder = f"{output}/{cell['path']}"
            if url in (output, folder) and storage.exists(f"{folder}/{layout.ENSEMBLE}"):
                folders[label(dict(sorted(cell["settings"].items())))] = folder
        if folders:
            return str(cells[0]["config"]["task"]), folders
    raise UserError(f"{url} holds no results. Name a finished experiment, or one of its cells.")


def _read(folder: str) -> _Cell:
    """With the questions sorted by id."""
    ensemble = storage.read_document(f"{folder}/{layout.ENSEMBLE}", layout.EnsembleRecord)
    if ensemble is None or "scores" not in ensemble:
        raise UserError(f"{folder} is being trained again. Wait for its results.")
    names = (layout.ANALYSIS_QUESTIONS, layout.ANALYSIS_TOTALS)
    if "files" in ensemble:
        wrong = checksums.damaged(folder, {name: ensemble["files"][name] for name in names})
    else:
        wrong = checksums.unreadable(folder, names)
    if wrong:
        raise damaged(f"{folder}/{wrong[0]}")
    text, totals = (storage.read(f"{folder}/{name}") for name in names)
    lines = [json.loads(line) for line in text.splitlines()]
    measured = from_npy(totals).astype(float)
    order = sorted(range(len(lines)), key=lambda n: str(lines[n]["id"]))
    measured[: len(lines)] = measured[order]  # the rows of unreadable records stay last
    return _Cell(folder, ensemble["members"], [lines[n] for n in order], measured)


def compare(a: str, b: str) -> Comparison:
    task, cells_a = _cell_folders(storage.resolve(a))
    task_b, cells_b = _cell_folders(storage.resolve(b))
    if task != task_b:
        raise UserError(f"The tasks differ: {task} and {task_b}.")
    folders = [*cells_a.values(), *cells_b.values()]
    pairs = [(cells_a[key], cells_b[key]) for key in cells_a if key in cells_b]
    if len(folders) == 2:  # two single cells pair whatever their settings
        pairs = [(folders[0], folders[1])]
    if not pairs:
        raise UserError(f"No cell of {a} has the settings of one in {b}. Name two cells' folders.")
    return {
        "metric": task_named(task).scorer.metrics[0],
        "pairs": [_pair(task, _read(folder_a), _read(folder_b)) for folder_a, folder_b in pairs],
        "unpaired": [folder for folder in folders if not any(folder in pair for pair in pairs)],
    }


def _pair(task: str, a: _Cell, b: _Cell) -> Pair:
    dev_a, dev_b = (
        [(str(q["id"]), q["question"], sorted(q["references"])) for q in cell.questions]
        for cell in (a, b)
    )
    if dev_a != dev_b or len(a.measured) != len(b.measured):
        raise UserError(f"{a.folder} and {b.folder} were scored on different dev sets.")
    groups = {"all": list(range(len(a.measured)))}
    flipped: list[dict[str, object]] = []
    for row, (in_a, in_b) in enumerate(zip(a.questions, b.questions, strict=True)):
        for kind, name in in_a["groups"].items():
            groups.setdefault(f"{kind} {name}", []).append(row)
        b_is_right = in_b["score"] >= RIGHT
        if b_is_right != (in_a["score"] >= RIGHT):
            question = {key: in_a[key] for key in ("id", "question", "references")}
            right = "b" if b_is_right else "a"
            flipped.append({**question, "a": in_a["answer"], "b": in_b["answer"], "right": right})
    differences = {name: _difference(task, a, b, rows) for name, rows in sorted(groups.items())}
    return {"a": a.folder, "b": b.folder, "differences": differences, "flipped": flipped}


def _difference(task: str, a: _Cell, b: _Cell, rows: list[int]) -> Difference:
    score, count = analysis.first_metric(task_named(task).scorer), len(rows)
    of_a, of_b = a.measured[rows], b.measured[rows]
    mean_a, mean_b, interval = paired(score, of_a[:, :-1], of_b[:, :-1], a.seeds == b.seeds)
    return {
        "questions": count,
        "a": mean_a,
        "b": mean_b,
        "difference": mean_b - mean_a,
        "interval": interval,
        "ensembles": score(of_b[:, -1].sum(0), count) - score(of_a[:, -1].sum(0), count),
    }


def paired(
    score: Callable[[np.ndarray, int], float], a: np.ndarray, b: np.ndarray, same_seeds: bool
) -> tuple[float, float, list[float]]:
    """The mean of A's runs, that of B's, and the interval of B minus A.

    Each is (questions, runs, totals). Both draw the same questions, and seeds if they share them.
    """
    count = len(a)

    def mean(measured: np.ndarray, questions: np.ndarray, seeds: np.ndarray) -> float:
        """`questions` and `seeds` say how often each was drawn."""
        members = np.tensordot(questions, measured, 1)
        return float(np.average([score(totals, count) for totals in members], weights=seeds))

    a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)  # or every draw would copy them
    draws = zip(
        analysis.resamplings(count, seed=0),
        analysis.resamplings(a.shape[1], seed=1),
        analysis.resamplings(b.shape[1], seed=1 if same_seeds else 2),
        strict=True,
    )
    drawn = [mean(b, q, seeds_b) - mean(a, q, seeds_a) for q, seeds_a, seeds_b in draws]
    mean_a, mean_b = (mean(m, np.ones(count), np.ones(m.shape[1])) for m in (a, b))
    return mean_a, mean_b, analysis.interval(drawn)
