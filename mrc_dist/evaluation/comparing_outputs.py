"""Compares two experiments on dev, from the analyses that their cells have stored."""

import json
from collections import Counter

from mrc_dist.config.sweep import label, without
from mrc_dist.errors import UserError, damaged
from mrc_dist.evaluation.pairs import Comparison, Pair, Side, common_task, pair, side_of
from mrc_dist.evaluation.scoring import Answered
from mrc_dist.formats.fields import GENERATED
from mrc_dist.shards.format import from_npy
from mrc_dist.store import checksums, layout, schemas, storage, upgrades
from mrc_dist.store.folders import CellFolder, OutputFolder
from mrc_dist.tasks import task_named
from mrc_dist.tasks.interface import Scorer
from mrc_dist.tasks.schema import Prediction


def compare(a: str, b: str) -> Comparison:
    task_a, cells_a = _cell_folders(storage.resolve(a))
    task_b, cells_b = _cell_folders(storage.resolve(b))
    task = task_a if task_a == task_b else common_task(task_a, task_b)
    if task is None:
        raise UserError(f"No metric scores the answers of both {task_a} and {task_b}.")
    folders = [*cells_a, *cells_b]
    by_label = {name: folder for folder, names in cells_b.items() for name in names}
    partners = {one: by_label[n] for one, names in cells_a.items() for n in names if n in by_label}
    pairs = list(partners.items())
    if len(folders) == 2:  # two single cells pair whatever their settings
        pairs = [(folders[0], folders[1])]
    if not pairs:
        raise UserError(f"No cell of {a} has the settings of one in {b}. Name two cells' folders.")
    scorer, notes = task_named(task).scorer, []
    sides = ((_read(a, task_a), _read(b, task_b)) for a, b in pairs)
    if task_a == task_b:
        compared = [_of_one_task(scorer, *two) for two in sides]
    else:
        compared = [_across_tasks(scorer, *two, a_has_references=task == task_a) for two in sides]
        notes.append(
            f"A is {task_a} and B is {task_b}, so their ensembles' answers are scored as in "
            f"{task}. The interval leaves out how seeds vary."
        )
    return {
        "metric": scorer.metrics[0],
        "pairs": compared,
        "unpaired": [folder for folder in folders if not any(folder in two for two in pairs)],
        "seeds": task_a == task_b,
        "notes": notes,
    }


def _cell_folders(url: str) -> tuple[str, dict[str, list[str]]]:
    """The task, and the finished cells that an experiment's or a cell's URL names.

    Each has the labels by which it pairs: its settings, with and without the selected ones.
    """
    results = OutputFolder(url).results.read_if_intact()
    axes = results.get("select", []) if results else []
    for output in (url, url.rpartition("/")[0]):
        registry = OutputFolder(output).read_registry()
        cells, folders = registry["cells"] if registry else [], {}
        for cell in results["selected"] if results and axes else cells:
            folder, settings = f"{output}/{cell['path']}", dict(sorted(cell["settings"].items()))
            if url in (output, folder) and CellFolder(folder).ensemble.exists():
                folders[folder] = [label(settings), label(without(settings, axes))]
        if cells and folders:
            return str(cells[0]["config"]["task"]), folders
    raise UserError(
        f"{url} holds no results. Name a finished experiment or one of its cells, or two files "
        "of predictions and then their references."
    )


def _read(folder: str, task: str) -> Side:
    """With the questions sorted by id."""
    ensemble = CellFolder(folder).ensemble.read()
    if ensemble is None or "scores" not in ensemble:
        raise UserError(f"{folder} is being trained again. Wait for its results.")
    names = (layout.ANALYSIS_QUESTIONS, layout.ANALYSIS_TOTALS)
    if wrong := checksums.damaged(folder, {name: ensemble["files"][name] for name in names}):
        raise damaged(f"{folder}/{wrong[0]}")
    text, totals = (storage.read(f"{folder}/{name}") for name in names)
    lines = [json.loads(line) for line in text.splitlines()]
    measured = upgrades.analysis_totals(task, from_npy(totals)).astype(float)
    order = sorted(range(len(lines)), key=lambda n: str(lines[n]["id"]))
    measured[: len(lines)] = measured[order]  # the rows of unreadable records stay last
    return Side(folder, ensemble["members"], [lines[n] for n in order], measured)


def _different(a: Side, b: Side) -> UserError:
    return UserError(f"{a.name} and {b.name} were scored on different dev sets.")


def _of_one_task(scorer: Scorer, a: Side, b: Side) -> Pair:
    dev_a, dev_b = (
        [(str(q["id"]), q["question"], sorted(q["references"])) for q in side.questions]
        for side in (a, b)
    )
    if dev_a != dev_b or len(a.measured) != len(b.measured):
        raise _different(a, b)
    return pair(scorer, a, b)


def _across_tasks(scorer: Scorer, a: Side, b: Side, a_has_references: bool) -> Pair:
    """A question without an answer is left out unless both tasks score it."""
    in_a, in_b = _by_question(a), _by_question(b)
    both = in_a.keys() & in_b.keys()
    if not both or any(q["references"] for key, q in (in_a | in_b).items() if key not in both):
        raise _different(a, b)

    def answered(own: schemas.AnalysedQuestion, key: tuple[str, int]) -> Answered:
        source = (in_a if a_has_references else in_b)[key]
        reference = scorer.plain_reference(source["question"], source["references"])
        prediction: Prediction = {"id": own["id"], "answer": own["answer"]}
        return source["id"], source["question"], prediction, reference

    sides = (
        side_of(side.name, scorer, (answered(own[key], key) for key in sorted(both)))
        for side, own in ((a, in_a), (b, in_b))
    )
    return pair(scorer, *sides)


def _by_question(side: Side) -> dict[tuple[str, int], schemas.AnalysedQuestion]:
    """Each task makes up other ids, so a question without its own is known by its references."""
    found, seen = {}, Counter[str]()
    for one in side.questions:
        is_made_up = str(one["id"]).startswith(GENERATED)
        known_by = sorted(set(one["references"])) if is_made_up else str(one["id"])
        key = repr([one["question"].split(), known_by])
        seen[key] += 1
        found[key, seen[key]] = one
    return found
