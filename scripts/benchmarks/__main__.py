"""Measures mrc-dist beside its baselines. docs/performance.md gives each row's method.

With a GPU the default is the training rows, which need neither Ray nor a download.
"""

import argparse
import inspect
import tempfile
from collections.abc import Callable
from pathlib import Path

from scripts.benchmarks import (
    encoders,
    exports,
    generative,
    large,
    preparation,
    search,
    training,
    whole,
    zero,
)
from scripts.benchmarks.bare import ON_GPU
from scripts.benchmarks.server import server
from scripts.benchmarks.tools import Lines
from scripts.files import REAL

TRAINING: list[Callable[..., Lines]] = [training.mixed, training.stacked, training.match_lstm]
ROWS = [*TRAINING, whole.ask, whole.start, preparation.preparation, preparation.first_step]
ROWS += [whole.scaling, whole.sweep, whole.demo, whole.memory, whole.checkpointing, zero.zero]
ROWS += [training.losses, training.overhead]
ROWS += [encoders.fine_tune, encoders.multilingual, encoders.predict]
ROWS += [generative.lora, generative.quoting, large.large, large.estimates]
ROWS += [exports.onnx, exports.student, exports.cold, server]
ROWS += [search.words, search.fused, search.embedding, search.embedder_training]


def main() -> None:
    rows = {row.__name__: row for row in ROWS}
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--data", type=Path, default=REAL, help="holds dureader, opinion, squad")
    parser.add_argument("--model", help="another encoder or reader")
    parser.add_argument("--steps", type=int, help="how many, for the rows that take a number")
    parser.add_argument("--questions", type=int, help="likewise")
    parser.add_argument("--passages", type=int, help="likewise")
    parser.add_argument("--student", help="for student: a distilled reader")
    parser.add_argument("--teacher", help="and its teacher, as a checkpoint")
    parser.add_argument("--seconds", type=float, help="for server: how long; 300 by default")
    parser.add_argument("rows", nargs="*", help=", ".join(rows))
    options = parser.parse_args()
    if unknown := set(options.rows) - rows.keys():
        parser.error(f"there is no row {min(unknown)}")
    for row in [rows[name] for name in options.rows] or (TRAINING if ON_GPU else ROWS):
        own = list(inspect.signature(row).parameters)[2:]
        given = {key: value for key, value in vars(options).items() if value and key in own}
        with tempfile.TemporaryDirectory() as folder:
            for line in row(options.data.absolute(), Path(folder), **given):
                print(f"{row.__name__}: {line}", flush=True)


if __name__ == "__main__":
    main()
