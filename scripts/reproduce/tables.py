"""How a table is printed."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from mrc_dist.store.schemas import CellResult, Gain, metrics

Split = Literal["dev", "test"]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def print_cells(cells: list[CellResult], split: Split, *names: str) -> None:
    rows = [(*c["settings"].values(), *(mean_of(c, split, n) for n in names)) for c in cells]
    print_table((*cells[0]["settings"], *(f"{split} {name}" for name in names)), rows)


def spread(scores: Sequence[float]) -> str:
    return f"{np.mean(scores):.2f}" + (f" ± {np.std(scores, ddof=1):.2f}" if scores[1:] else "")


def mean_of(cell: CellResult, split: Split, metric: str) -> str:
    return spread([metrics(run[split])[metric] for run in cell["runs"]])


def with_interval(gain: Gain) -> str:
    return "{:+.2f} ({:+.2f} to {:+.2f})".format(gain["difference"], *gain["interval"])
