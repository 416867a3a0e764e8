"""Where the public files lie, where the runs go, and how a table is printed."""

import json
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev

import mrc_dist
from mrc_dist.errors import UserError
from mrc_dist.store import storage
from scripts.reproduce.stored import Cell

SAMPLES = "squad/fewshot/squad-train-seed-%seed%-num-examples-%shots%.jsonl*"


@dataclass(frozen=True)
class Work:
    data: Path
    folder: Path
    overrides: dict  # for every training
    inline: bool

    def public(self, pattern):
        found = sorted(self.data.glob(pattern))
        if not found:
            raise UserError(f"{self.data} lacks {pattern}. docs/results.md lists the files.")
        return found[0]

    def cells(self, recipe, name, settings):
        """Those of a multidoc experiment, by variant."""
        cache = self.folder / name.partition("/")[0] / "cache"
        return {
            cell["settings"].get("variant", "full"): Cell(self.folder / name, cell, cache)
            for cell in self.train(recipe, name, settings | {"data.cache": cache})
        }

    def small_squad(self):
        """Every 20th passage of MRQA's SQuAD dev set: 544 questions."""
        header, *passages = read_rows(self.public("squad/dev.jsonl*"))
        return write_rows(self.folder / "squad.small.jsonl", [header, *passages[::20]])

    def train(self, recipe, name, settings):
        """The cells of the experiment, which is kept under that name."""
        settings = {"output": self.folder / name} | settings | self.overrides
        cells = mrc_dist.run(recipe, settings, inline=self.inline)["cells"]
        if not all(cell["complete"] for cell in cells):
            raise UserError(f"Some runs failed. `mrc status {self.folder / name}` says why.")
        return cells


def read_rows(path):
    with storage.open_binary(str(path), "infer") as file:
        return [json.loads(line) for line in file]


def write_rows(path, rows):
    with storage.writing(str(path)) as file:
        file.writelines(json.dumps(row).encode() + b"\n" for row in rows)
    return path


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def print_cells(cells, split, *metrics):
    rows = [(*c["settings"].values(), *(mean_of(c, split, m) for m in metrics)) for c in cells]
    print_table((*cells[0]["settings"], *(f"{split} {metric}" for metric in metrics)), rows)


def spread(scores):
    return f"{mean(scores):.2f}" + (f" ± {stdev(scores):.2f}" if len(scores) > 1 else "")


def mean_of(cell, split, metric):
    return spread([run[split][metric] for run in cell["runs"]])


def with_interval(difference):
    return "{:+.2f} ({:+.2f} to {:+.2f})".format(difference["difference"], *difference["interval"])
