"""Measures what a promised precision loses to int8, and to weights that its own questions chose.

    .venv/bin/python -m scripts.answers.promises DATA WORK

Each model answers a pool of questions once. Every draw then calibrates on a few of them, and
counts the right answers among those that the promise lets through of the others.
"""

import pickle
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import mrc_dist
from mrc_dist.confidence.features import Candidate, candidates
from mrc_dist.confidence.fitting import Fitting
from mrc_dist.exports import to_onnx
from mrc_dist.tasks import task_named
from scripts.answers import sheets

CHECKPOINT = "deepset/roberta-base-squad2"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
POOL, EPOCHS, DRAWS = 2000, 6, 200
SCORER = task_named("extractive").scorer


class Answered(NamedTuple):
    example: dict
    candidates: list[Candidate]
    f1: float


def pool_of(data):
    """Questions of SQuAD 2.0's dev set that have an answer, each with its paragraph."""
    articles = sheets.articles_in(min(data.rglob("*dev-v2.0*.json*")), with_context=True)
    distinct = {row["question"].strip(): row for row in sheets.shuffled_rows(articles)}
    return [*distinct.values()][:POOL]


def answered(name, pool, stored):
    if not stored.exists():
        model, answers = mrc_dist.load(name), []
        for example, members, _ in model.read(model.records([str(pool)], "utf-8", {}), None)[0]:
            found = candidates(model.ensemble.decoder, example, members)
            kept = {key: example[key] for key in ("question_text", "reference")}
            answers.append((kept, found, SCORER.measure(found[0].answer, kept["reference"])[0]))
        stored.write_bytes(pickle.dumps(answers))
    return [Answered(*one) for one in pickle.loads(stored.read_bytes())]


def epochs(data, work, dev):
    """The weights after each epoch on 1,024 questions."""
    settings = {"model.encoder": ENCODER, "train.epochs": 1, "train.lr": 1e-4, "data.dev": dev}
    settings["data.train"] = min(data.rglob("*seed-42-num-examples-1024*"))
    settings |= {"train.schedule": "constant", "train.warmup": 0, "resources.cpus_per_worker": 1}
    for epoch in range(1, EPOCHS + 1):
        output = work / f"epoch-{epoch}"
        if not (output / "results.json").exists():
            mrc_dist.run("fewshot/span", settings | {"seeds": epoch, "output": output}, inline=True)
        settings["train.init_from"] = output
        yield output


def met(fitted, asked, precision):
    """How many of the answers to `asked` are given and right, and how many are given."""
    fitting = Fitting(SCORER)
    for one in fitted:
        fitting.add(one.example, one.candidates)
    calibration = fitting.fit(0.0, None)
    point = calibration.promise(precision).point
    answers = [one for one in asked if one.candidates[0].role == "first"]
    columns = {
        name: np.array([one.candidates[0].features[name] for one in answers])
        for name in answers[0].candidates[0].features
    }
    given = calibration.regressions["first"](columns) >= (point.cut if point else np.inf)
    return np.sum(given & [one.f1 >= 0.5 for one in answers]), given.sum()


def draws(size):
    """Two samples of that size, and the rest of the pool."""
    random = np.random.default_rng(0)
    return (np.split(random.permutation(POOL), [size, 2 * size]) for _ in range(DRAWS))


def at(answers, places):
    return [answers[place] for place in places]


def show(title, size, precision, pairs):
    """Each draw that gives any answer counts alike."""
    right, given = np.array(pairs).T
    shares = [np.mean(r[g > 0] / g[g > 0]) for r, g in zip(right, given, strict=True)]
    coverage = given.mean(axis=1) / (POOL - 2 * size)
    print(
        f"{title}, {size} questions, asked {precision}: met {shares[0]:.3f} and {shares[1]:.3f}, "
        f"answered {coverage[0]:.2f} and {coverage[1]:.2f}",
        flush=True,
    )


def chosen_on_dev(by_epoch, size, precision):
    pairs = []
    for dev, fresh, rest in draws(size):
        best = max(by_epoch, key=lambda answers: sum(one.f1 for one in at(answers, dev)))
        pairs.append([met(at(best, one), at(best, rest), precision) for one in (fresh, dev)])
    show("Calibrated on other questions, and on dev", size, precision, pairs)


def in_int8(title, original, export, size, precision):
    pairs = [
        [met(at(original, fitted), at(one, rest), precision) for one in (original, export)]
        for fitted, _, rest in draws(size)
    ]
    show(f"{title}, and its int8 export", size, precision, pairs)


def main(data, work):
    work.mkdir(parents=True, exist_ok=True)
    rows = pool_of(data)
    pool = sheets.write_sheet(work / "pool.csv", rows)
    outputs = list(epochs(data, work, sheets.write_sheet(work / "dev.csv", rows[:10])))
    by_epoch = [answered(output, pool, output.with_suffix(".pickle")) for output in outputs]
    print("F1 by epoch:", *(f"{np.mean([a.f1 for a in one]):.1%}" for one in by_epoch))
    models = {"MiniLM": (outputs[-1], (0.7, 0.8)), "RoBERTa": (CHECKPOINT, (0.95, 0.97))}
    for title, (name, precisions) in models.items():
        if not (export := work / f"{title}-int8").exists():
            to_onnx.export(name, str(export), int8=True, trust_code=False)
        original = answered(name, pool, work / f"{title}.pickle")
        rounded = answered(export, pool, export.with_suffix(".pickle"))
        for precision in precisions:
            in_int8(title, original, rounded, 300, precision)
    for size in (50, 100, 300):
        for precision in (0.7, 0.8):
            chosen_on_dev(by_epoch, size, precision)


if __name__ == "__main__":
    main(*(Path(path).absolute() for path in sys.argv[1:]))
