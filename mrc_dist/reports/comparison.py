"""`mrc compare`: B minus A in the first metric, by a paired bootstrap over seeds and questions."""

import json
from typing import Any, NamedTuple

import numpy as np

from mrc_dist import storage
from mrc_dist.config.sweep import label
from mrc_dist.errors import UserError
from mrc_dist.layout import ENSEMBLE, REGISTRY
from mrc_dist.reports import analysis
from mrc_dist.shards.format import from_npy
from mrc_dist.tasks import Task


class _Cell(NamedTuple):
    folder: str
    seeds: list[str]
    questions: list[dict[str, Any]]
    measured: np.ndarray  # (questions, members and then the ensemble, totals)


def _cells(url: str) -> tuple[str, dict[str, tuple[str, dict[str, Any]]]]:
    """The task, and by their settings the cells of an experiment, or the one cell named."""
    for output in (url, url.rpartition("/")[0]):
        cells = (storage.read_document(f"{output}/{REGISTRY}") or {}).get("cells", [])
        found = {
            label(dict(sorted(cell["settings"].items()))): (folder, ensemble)
            for cell in cells
            if url in (output, folder := f"{output}/{cell['path']}")
            and (ensemble := storage.read_document(f"{folder}/{ENSEMBLE}"))
        }
        if found:
            return cells[0]["config"]["task"], found
    raise UserError(f"{url} holds no results. Name a finished experiment, or one of its cells.")


def _read(folder: str, ensemble: dict[str, Any]) -> _Cell:
    lines = [
        json.loads(line) for line in storage.read(f"{folder}/{analysis.QUESTIONS}").splitlines()
    ]
    measured = from_npy(storage.read(f"{folder}/{analysis.MEASURED}")).astype(float)
    order = sorted(range(len(lines)), key=lambda n: str(lines[n]["id"]))
    measured[: len(lines)] = measured[order]
    return _Cell(folder, ensemble["members"], [lines[n] for n in order], measured)


def compare(a: str, b: str) -> dict[str, Any]:
    (task, ones), (other_task, others) = _cells(storage.resolve(a)), _cells(storage.resolve(b))
    if task != other_task:
        raise UserError(f"The tasks differ: {task} and {other_task}.")
    keys = [(key, key) for key in ones if key in others]
    if len(ones) == len(others) == 1:
        keys = [(*ones, *others)]  # type: ignore[list-item]
    if not keys:
        raise UserError(f"No cell of {a} has the settings of one in {b}. Name two cells' folders.")
    paired = {key for pair in keys for key in pair}
    return {
        "metric": Task(task).scorer().metrics[0],
        "pairs": [_pair(task, _read(*ones[one]), _read(*others[other])) for one, other in keys],
        "unpaired": [
            f for cells in (ones, others) for k, (f, _) in cells.items() if k not in paired
        ],
    }


def _pair(task: str, a: _Cell, b: _Cell) -> dict[str, Any]:
    asked = [
        [(str(q["id"]), q["question"], sorted(q["references"])) for q in c.questions]
        for c in (a, b)
    ]
    if asked[0] != asked[1] or len(a.measured) != len(b.measured):
        raise UserError(f"{a.folder} and {b.folder} were scored on different dev sets.")
    groups: dict[str, list[int]] = {"all": list(range(len(a.measured)))}
    for number, question in enumerate(a.questions):
        for kind, name in question["groups"].items():
            groups.setdefault(f"{kind} {name}", []).append(number)
    flipped = [
        {key: one[key] for key in ("id", "question", "references")}
        | {
            "a": one["answer"],
            "b": other["answer"],
            "right": "ab"[other["score"] >= analysis.RIGHT],
        }
        for one, other in zip(a.questions, b.questions, strict=True)
        if (one["score"] >= analysis.RIGHT) != (other["score"] >= analysis.RIGHT)
    ]
    differences = {name: _difference(task, a, b, rows) for name, rows in sorted(groups.items())}
    return {"a": a.folder, "b": b.folder, "differences": differences, "flipped": flipped}


def _difference(task: str, a: _Cell, b: _Cell, rows: list[int]) -> dict[str, Any]:
    """Of the members' means. Both sides get the same questions, and the same seeds if they can."""
    score, count = analysis.headline(Task(task).scorer()), len(rows)

    def mean(measured: np.ndarray, questions: np.ndarray, seeds: np.ndarray) -> float:
        members = np.tensordot(questions, measured, 1)[:-1]
        return float(np.average([score(totals, count) for totals in members], weights=seeds))

    one, other = a.measured[rows], b.measured[rows]
    draws = zip(
        analysis.resamplings(count, seed=0),
        analysis.resamplings(len(a.seeds), seed=1),
        analysis.resamplings(len(b.seeds), seed=1 if a.seeds == b.seeds else 2),
        strict=True,
    )
    drawn = [mean(other, times, theirs) - mean(one, times, ours) for times, ours, theirs in draws]
    first, second = (mean(m, np.ones(count), np.ones(m.shape[1] - 1)) for m in (one, other))
    return {
        "questions": count,
        "a": first,
        "b": second,
        "difference": second - first,
        "interval": analysis.interval(drawn),
        "ensembles": score(other[:, -1].sum(0), count) - score(one[:, -1].sum(0), count),
    }
