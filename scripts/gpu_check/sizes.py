"""Runs at the recipes' own sizes, on made-up text of real length."""

from pathlib import Path
from typing import NamedTuple

from scripts.gpu_check import texts
from scripts.gpu_check.encoders import TINY, save_encoder
from scripts.reader import SPAN_LOSS
from scripts.runs import Overrides, config_of


class Size(NamedTuple):
    recipe: str
    median: int  # of the passages' words
    most: int


MIXED = Size("dureader/mixed", 85, 500)
STACKED = Size("opinion/stacked", 40, 300)
READER = Size("dureader/transformer", 130, 448)
CLASSIFIER = Size("opinion/transformer", 64, 300)
MATCH_LSTM = Size("finance/match_lstm", 250, 400)
RANKER = Size("selection/bert_lstm", 90, 200)
EXTRACTOR = Size("fewshot/span", 150, 320)
_PLAIN_DATA = {
    "data.augment": False,
    "data.clean": False,
    "data.segmenter": "rjieba",
    "data.shots": None,
    "data.vectors": "random",
}


def write_encoder(folder: Path, small: bool) -> str:
    save_encoder(folder / "timed-encoder", sizes=TINY if small else {}, characters=texts.CHARACTERS)
    return "a tiny BERT" if small else "BERT-base with random weights"


def settings(
    size: Size, folder: Path, encoder: Path | None, small: bool, batches: int = 10
) -> Overrides:
    """Those of a run on that many batches, which this writes. With `small` it is a toy."""
    config = config_of(size.recipe, {})
    batch, lengths = (4, (8, 20)) if small else (config.train.batch_size, (size.median, size.most))
    found = {
        "output": folder / "run",
        "seeds": [1],
        "data.train": texts.write(folder / "train.jsonl", config.task, batches * batch, *lengths),
        "data.dev": texts.write(folder / "dev.jsonl", config.task, 2, *lengths),
        "data.test": [],
        "data.cache": folder / "prepared",
        "train.batch_size": batch,
        "train.keep": "last",
        "train.save_model": False,
        "train.eval_every": "end",
        "train.checkpoint_every": 1000,
    }
    found |= {key: value for key, value in _PLAIN_DATA.items() if key in config.flat()}
    if config.task == "multidoc":  # the baselines have only the loss of one span
        found |= SPAN_LOSS
    if config.model.uses_encoder:
        found["model.encoder"] = encoder
    elif small:
        found |= {"model.embedding": 8, "model.hidden": 8}
    return found | ({"resources.cpus_per_worker": 1} if small else {})
