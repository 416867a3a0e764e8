"""Measures what a promised precision loses to int8, and to weights that its own questions chose.

    .venv/bin/python -m scripts.answers.promises DATA WORK

Each model answers a pool of questions once. Every draw then calibrates on a few of them, and
counts the right answers among those that the promise lets through of the others.
"""

import json
import pickle
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import mrc_dist
from mrc_dist.confidence.calibration import Calibration
from mrc_dist.confidence.features import Candidate, candidates
from mrc_dist.confidence.fitting import Fitting
from mrc_dist.inference.model import Model
from mrc_dist.tasks import task_named
from mrc_dist.tasks.schema import EvalExample
from scripts.answers import sheets
from scripts.files import Row, mrqa_questions, read_lines
from scripts.runs import exit_status
from scripts.work import MINILM, ROBERTA_SQUAD

POOL, OTHERS, EPOCHS, DRAWS = 2000, 1200, 6, 200
SCORER = task_named("extractive").scorer


class Answered(NamedTuple):
    example: EvalExample
    candidates: list[Candidate]
    f1: float


Column = tuple[Calibration, list[Answered]]  # with the questions that it is scored on


def pool_of(data: Path) -> list[Row]:
    """Questions of SQuAD 2.0's dev set that have an answer, each with its paragraph."""
    articles = sheets.articles_in(min(data.rglob("*dev-v2.0*.json*")), with_context=True)
    return [*{row["question"].strip(): row for row in sheets.shuffled_rows(articles)}.values()]


def on_other_paragraphs(data: Path, rows: list[Row]) -> list[Row]:
    """From MRQA's form of SQuAD's dev set. The margin was chosen without these."""
    known = {row["context"] for row in rows}
    others = {
        one["question"]: {"context": one["context"], "answers": json.dumps(one["answers"])}
        for one in mrqa_questions(read_lines(min(data.rglob("squad/dev.jsonl.gz"))))
        if one["context"] not in known
    }
    return [{"question": q} | others[q] for q in random.Random(2).sample([*others], OTHERS)]


def answered(name: str | Path, pool: Path, stored: Path) -> list[Answered]:
    if not stored.exists():
        model, answers = Model([name]), []
        for example, members, _ in model.ensemble.read(model.records([str(pool)], "utf-8", {})):
            found = candidates(model.ensemble.decoder, example, members)
            assert example["reference"]
            kept = {key: example.get(key) for key in ("question_text", "reference")}
            answers.append((kept, found, SCORER.measure(found[0].answer, example["reference"])[0]))
        stored.write_bytes(pickle.dumps(answers))
    return [Answered(*one) for one in pickle.loads(stored.read_bytes())]


def epochs(data: Path, work: Path, dev: Path) -> Iterator[Path]:
    """The weights after each epoch on 1,024 questions."""
    settings = {"model.encoder": MINILM, "train.epochs": 1, "train.lr": 1e-4, "data.dev": dev}
    settings["data.train"] = min(data.rglob("*seed-42-num-examples-1024*"))
    settings |= {"train.schedule": "constant", "train.warmup": 0, "resources.cpus_per_worker": 1}
    for epoch in range(1, EPOCHS + 1):
        output = work / f"epoch-{epoch}"
        if not (output / "results.json").exists():
            mrc_dist.run("fewshot/span", settings | {"seeds": epoch, "output": output}, inline=True)
        settings["train.init_from"] = output
        yield output


def fitted_on(answers: list[Answered], chose_weights: bool = False) -> Calibration:
    fitting = Fitting(SCORER.judges)
    for one in answers:
        fitting.add(one.example, one.candidates)
    calibration = fitting.fit(0.0, None, chose_weights=chose_weights)
    assert calibration, "the questions are too few"
    return calibration


def met(calibration: Calibration, asked: list[Answered], precision: float) -> tuple[float, float]:
    """The share of `asked` that gets an answer, and the share of those answers that is right."""
    point = calibration.promise(precision).point
    answers = [one for one in asked if one.candidates[0].role == "first"]
    features = [one.candidates[0].features for one in answers]
    columns = {name: np.array([one[name] for one in features]) for name in features[0]}
    given = calibration.regressions["first"](columns) >= (point.cut if point else np.inf)
    right = np.array([one.f1 >= 0.5 for one in answers])[given]
    return len(right) / len(asked), right.mean() if len(right) else np.nan


def draws(pool: list[Answered], size: int) -> Iterator[list[np.ndarray]]:
    """Two samples of that size, and the rest of the pool."""
    chance = np.random.default_rng(0)
    return (np.split(chance.permutation(len(pool)), [size, 2 * size]) for _ in range(DRAWS))


def at(answers: list[Answered], places: np.ndarray) -> list[Answered]:
    return [answers[place] for place in places]


def show(title: str, cases: list[list[Column]], precisions: tuple[float, ...]) -> None:
    """`cases` has the columns of each draw."""
    for precision in precisions:
        figures = [[met(*column, precision) for column in case] for case in cases]
        cells = (
            f"{right[given > 0].mean():.3f} in {np.sum(given > 0)} draws ({given.mean():.0%});"
            if given.any()
            else "no promise;"
            for given, right in np.transpose(figures, (1, 2, 0))
        )
        print(f"{title}, asked {precision}:", *cells, flush=True)


def chosen_on_dev(by_epoch: list[list[Answered]], size: int) -> None:
    cases = []
    for dev, fresh, rest in draws(by_epoch[0], size):
        best = max(by_epoch, key=lambda answers: sum(one.f1 for one in at(answers, dev)))
        fits = [fitted_on(at(best, fresh)), fitted_on(at(best, dev), chose_weights=True)]
        fits.insert(1, fits[1].model_copy(update={"margin": 0}))
        cases.append([(calibration, at(best, rest)) for calibration in fits])
    show(f"{size} other questions; dev; dev with the margin", cases, (0.7, 0.8, 0.9))


def in_int8(
    title: str, original: list[Answered], export: list[Answered], precisions: tuple[float, ...]
) -> None:
    cases = []
    for fitted, _, rest in draws(original, 300):
        calibration = fitted_on(at(original, fitted))
        cases.append([(calibration, at(answers, rest)) for answers in (original, export)])
    show(f"{title} and its int8 export", cases, precisions)


def main(data: Path, work: Path) -> None:
    rows = pool_of(data)
    pool = sheets.write_sheet(work / "pool.csv", rows[:POOL])
    outputs = list(epochs(data, work, sheets.write_sheet(work / "dev.csv", rows[:10])))
    others = sheets.write_sheet(work / "others.csv", on_other_paragraphs(data, rows))
    by_epoch = [answered(output, others, output.with_suffix(".others")) for output in outputs]
    print("F1 by epoch:", *(f"{np.mean([a.f1 for a in one]):.1%}" for one in by_epoch))
    for size in (50, 100, 300):
        chosen_on_dev(by_epoch, size)
    models = {"MiniLM": (str(outputs[-1]), (0.7, 0.8)), "RoBERTa": (ROBERTA_SQUAD, (0.95, 0.97))}
    for title, (name, precisions) in models.items():
        if not (export := work / f"{title}-int8").exists():
            assert exit_status("export", name, export, "--format=onnx", "--int8") == 0
        original = answered(name, pool, work / f"{title}.pickle")
        in_int8(title, original, answered(export, pool, export.with_suffix(".pickle")), precisions)


if __name__ == "__main__":
    main(*(Path(path).absolute() for path in sys.argv[1:]))
