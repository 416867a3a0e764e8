"""Cross-validation on DuReader's real questions, and held-out questions of a bank."""

import zlib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mrc_dist.tasks.interface import Explainer
from mrc_dist.tasks.multidoc.formats import source_of
from scripts.files import Row, read_lines, write_lines
from scripts.reader import SPAN_LOSS
from scripts.reproduce.stored import Answered, Cell, by_rule, gain, measure, scores, train
from scripts.reproduce.tables import print_table, spread, with_interval
from scripts.runs import Overrides
from scripts.work import Work

FOLDS = 5
METRICS = ("rouge_l", "bleu_4", "yesno_accuracy")
# The Mixed paper's system, at the size of dureader/small.
PAPER = SPAN_LOSS | {"model.decode": "likeliest", "model.average": "boundaries"}
PAPER |= {"data.train_passages": "gold", "data.dev_passages": "by_source"}
PAPER |= {"model.features": ["in_question", "in_documents", "edit", "jaccard"]}


def dureader(work: Work) -> None:
    """dureader/small beside the rule and the paper's system, and where their points go."""
    small = _folds(work, "small", {})["full"]
    paper = _folds(work, "paper", PAPER | {"seeds": [1]})["full"]
    ensemble = _all(small, Cell.ensemble)
    members, of_paper = measure(_all(small, Cell.members)), _all(paper, Cell.ensemble)
    systems = {"the paper's system, one model": measure(of_paper), "one member": members}
    _print_systems(work, systems | {"`dureader/small`": measure(ensemble)}, ensemble)
    over_members = gain(members.mean(1, keepdims=True), measure(ensemble))
    print(f"The ensemble gains {with_interval(over_members)} over its members.\n")
    _print_lost({"the paper's system": (paper, of_paper), "`dureader/small`": (small, ensemble)})


def dureader_pretrained(work: Work) -> None:
    """A small reader on a frozen encoder, on the same folds."""
    cells = _folds(work, "pretrained", {}, "dureader/pretrained")["full"]
    answered = _all(cells, Cell.ensemble)
    _print_systems(work, {"`dureader/pretrained`": measure(answered)}, answered)
    _print_lost({"`dureader/pretrained`": (cells, answered)})


def dureader_parts(work: Work) -> None:
    """What each part of dureader/small gains."""
    full = _folds(work, "small", {})["full"]
    variants = _folds(work, "parts", {}, "dureader/parts")
    without = {name: measure(_all(cells, Cell.members)) for name, cells in variants.items()}
    members = measure(_all(full, Cell.members))
    without["likeliest"] = measure(_all(full, Cell.members, decode="likeliest"))
    rows = [(n, spread(scores(m)), with_interval(gain(m, members))) for n, m in without.items()]
    print_table(("variant", "ROUGE-L", "what the part gains"), rows)


def bank(work: Work) -> None:
    """Yes/no and entity questions. Three in ten are held out, by a hash of their text."""
    rows = [row for kind in ("entity", "yesno") for row in read_lines(work.public(f"bank/{kind}*"))]
    held_out = [zlib.crc32(row["question"].encode()) % 10 < 3 for row in rows]
    files = _split(work.folder / "bank", rows, held_out)
    small, paper = (
        train(work, "dureader/small", f"bank/{name}", files | settings)["full"].ensemble()
        for name, settings in (("small", {}), ("paper", PAPER))
    )
    systems = {"the rule": by_rule(small), "the paper's system": paper, "`dureader/small`": small}
    entities, yesno = (
        [measure([one for one in all_ if one.example["type"] == kind]) for all_ in systems.values()]
        for kind in ("ENTITY", "YES_NO")
    )
    table = [
        (name, *scores(entity), *scores(opinion, "yesno_accuracy"), *scores(opinion))
        for name, entity, opinion in zip(systems, entities, yesno, strict=True)
    ]
    counts = f"{len(entities[0])} entities, ROUGE-L", f"{len(yesno[0])} yes/no, accuracy"
    print_table(("", *counts, "their ROUGE-L"), table)
    accuracy = gain(yesno[0], yesno[2], "yesno_accuracy")
    print(f"The head gains {with_interval(accuracy)} over always Yes.")
    over_paper = gain(entities[1], entities[2])
    print(f"Entities gain {with_interval(over_paper)} over the paper's system.\n")


def _labelled(work: Work, split: str) -> list[Row]:
    """In one file they would lose the source that their files' names tell."""
    work.public(pattern := f"dureader/*.{split}*.json*")
    return [
        row | {"source": source_of(str(file))}
        for file in sorted(work.data.glob(pattern))
        for row in read_lines(file)
        if any(map(str.strip, row["answers"]))
    ]


def _split(folder: Path, rows: list[Row], held_out: list[bool]) -> Overrides:
    """Dev is then a tenth of the training rows. It chooses each member's epoch."""
    files: Overrides = {"data.dev": None}
    for split, wanted in (("train", False), ("test", True)):
        chosen = [row for row, out in zip(rows, held_out, strict=True) if out == wanted]
        files[f"data.{split}"] = write_lines(folder / f"{split}.jsonl", chosen)
    return files


def _folds(
    work: Work, name: str, settings: Overrides, recipe: str = "dureader/small"
) -> dict[str, list[Cell]]:
    """By variant, a cell for each fold."""
    rows = _labelled(work, "train") + _labelled(work, "dev")
    cells: dict[str, list[Cell]] = {}
    for fold in range(FOLDS):
        folder = f"dureader/fold-{fold + 1}"
        held_out = [n % FOLDS == fold for n in range(len(rows))]
        files = _split(work.folder / folder, rows, held_out)
        for variant, cell in train(work, recipe, f"{folder}/{name}", files | settings).items():
            cells.setdefault(variant, []).append(cell)
    return cells


def _all(
    cells: list[Cell], answers: Callable[..., list[Answered]], **changes: str
) -> list[Answered]:
    return [one for cell in cells for one in answers(cell, **changes)]


def _print_systems(work: Work, systems: dict[str, np.ndarray], answered: list[Answered]) -> None:
    """The last column is on the dev files' questions, which had no part in any choice of ours."""
    rule, dev = measure(by_rule(answered)), {row["question_id"] for row in _labelled(work, "dev")}
    unseen = [one.example["id"] in dev for one in answered]
    rows = [("the rule", *(scores(rule, metric)[0] for metric in METRICS), "", "")]
    for name, measured in systems.items():
        gains = gain(rule, measured), gain(rule[unseen], measured[unseen])
        figures = (spread(scores(measured, metric)) for metric in METRICS)
        rows.append((name, *figures, *map(with_interval, gains)))
    columns = f"over the rule, on all {len(unseen)}", f"on the {sum(unseen)} of dev"
    print_table(("", "ROUGE-L", "BLEU-4", "yes/no", *columns), rows)


def _print_lost(systems: dict[str, tuple[list[Cell], list[Answered]]]) -> None:
    lost = {name: _lost(cells, answered) for name, (cells, answered) in systems.items()}
    causes = list(dict.fromkeys(cause for one in lost.values() for cause in one))
    print_table(("", *causes), [(name, *map(one.get, causes)) for name, one in lost.items()])


def _lost(cells: list[Cell], answered: list[Answered]) -> dict[str, float]:
    decoder, totals = cells[0].decoder(), defaultdict[str, float](float)
    assert isinstance(decoder, Explainer)
    for example, (answer,) in answered:
        for cause, points in decoder.points_lost(example, answer).items():
            totals[cause] += points
    return {cause: points / len(answered) for cause, points in totals.items()}
