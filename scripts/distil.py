"""Repeats the figures that docs/results.md gives for distillation, in about two hours of one core.

DATA/squad holds MRQA's SQuAD dev set and Splinter's samples.
"""

import numpy as np

from mrc_dist.store.schemas import CellResult, metrics
from scripts.files import mrqa_questions, read_lines, write_lines
from scripts.runs import Overrides
from scripts.work import DISTILBERT, SPLINTER, TINY_BERT, Work, run_parts

TINY = {"seeds": [1, 2, 3], "model.encoder": TINY_BERT, "train.epochs": 4, "train.lr": 5e-4}
SPAN: Overrides = {"model.abstain": False, "model.answer_pieces": 30}
MIXED = {
    "data.segmenter": "rjieba",
    "data.train_passages": "best",
    "data.dev_passages": "best",
    "model.hidden": 32,
    "model.answer_words": 15,
    "train.batch_size": 32,
    "train.lr": 3e-3,
}


def tokenizers(work: Work) -> None:
    """A student with another tokenizer. The labels alone get three times its epochs."""
    alone = _train(work, "distil", "tiny-alone", "42", SPAN | TINY | {"train.epochs": 12})
    taught = SPAN | TINY | _taught_by(work, DISTILBERT)
    _compare(alone, _train(work, "distil", "tiny-student", "42", taught), "f1")


def ensemble(work: Work) -> None:
    """One Mixed reader that learns from five."""
    members = _train(work, "demo", "members", "*", MIXED)
    taught = MIXED | _taught_by(work, f"{work.folder}/members") | {"seeds": [1, 2, 3]}
    gain = _compare(members, _train(work, "demo", "mixed-student", "*", taught), "rouge_l")
    together = metrics(members["ensemble"]["test"])["rouge_l"]
    share = gain / (together - _scores(members, "rouge_l").mean())
    print(f"The ensemble scores {together:.2f}. A student keeps {share:.0%} of its gain.")


def small(work: Work) -> None:
    """The student that scripts/bench compares with its teacher."""
    settings = SPAN | _taught_by(work, DISTILBERT) | {"data.test": None, "train.epochs": 1}
    settings |= {"train.eval_every": "end", "train.keep": "last", "resources.precision": "bf16"}
    _train(work, "distil", "minilm-student", "42", settings)


def _train(work: Work, recipe: str, name: str, samples: str, settings: Overrides) -> CellResult:
    """`samples` matches the seeds of the labelled samples."""
    _write_splits(work)
    files = {f"data.{split}": work.folder / f"{split}.jsonl" for split in ("dev", "test")}
    files["data.train"] = work.data / SPLINTER.replace("%seed%", samples).replace("%shots%", "1024")
    files["data.cache"] = work.folder / "cache"
    return work.train(recipe, name, files | settings)[0]


def _taught_by(work: Work, teacher: str) -> Overrides:
    return {"train.teacher": teacher, "data.unlabelled": work.folder / "unlabelled.jsonl"}


def _write_splits(work: Work) -> None:
    """The passages stand in the order of their articles, so the splits differ in subject too."""
    _, *passages = read_lines(work.public("squad/dev.jsonl*"))
    tenth = len(passages) // 10
    unlabelled = mrqa_questions(passages[: 4 * tenth])
    for question in unlabelled:
        del question["answers"]
    write_lines(work.folder / "unlabelled.jsonl", unlabelled)
    write_lines(work.folder / "dev.jsonl", mrqa_questions(passages[4 * tenth : 5 * tenth]))
    write_lines(work.folder / "test.jsonl", mrqa_questions(passages[5 * tenth :]))


def _scores(cell: CellResult, metric: str) -> np.ndarray:
    return np.array([metrics(run["test"])[metric] for run in cell["runs"]])


def _compare(alone: CellResult, students: CellResult, metric: str) -> float:
    """Prints the gain on test with its standard error over seeds, and returns it."""
    before, after = _scores(alone, metric), _scores(students, metric)
    for name, scores in {"labels alone": before, "student": after}.items():
        print(f"{name}: {metric} {scores.mean():.2f} ± {scores.std(ddof=1):.2f}")
    error = np.sqrt(sum(scores.var(ddof=1) / len(scores) for scores in (before, after)))
    gain = after.mean() - before.mean()
    print(f"gain {gain:.2f}, with a standard error of {error:.2f}", flush=True)
    return gain


if __name__ == "__main__":
    run_parts("scripts.distil", __doc__, [tokenizers, ensemble, small])
