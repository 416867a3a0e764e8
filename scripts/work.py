"""What the commands that repeat docs/results.md share: DATA WORK [PART]... [KEY=VALUE]..."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import mrc_dist
from mrc_dist.config.loading import split_arguments
from mrc_dist.errors import UserError
from mrc_dist.store.schemas import CellResult

DISTILBERT = "distilbert/distilbert-base-cased-distilled-squad"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
ROBERTA_SQUAD = "deepset/roberta-base-squad2"
SMOLLM = "HuggingFaceTB/SmolLM2-360M-Instruct"
TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
SPLINTER = "squad/fewshot/squad-train-seed-%seed%-num-examples-%shots%.jsonl*"  # within DATA


@dataclass(frozen=True)
class Work:
    data: Path
    folder: Path
    overrides: Mapping[str, object]  # for every training
    inline: bool

    def public(self, pattern: str) -> Path:
        found = sorted(self.data.glob(pattern))
        if not found:
            raise UserError(f"{self.data} lacks {pattern}. docs/results.md lists the files.")
        return found[0]

    def train(self, recipe: str, name: str, settings: Mapping[str, object]) -> list[CellResult]:
        """The cells of the experiment, which is kept under that name."""
        settings = {"output": self.folder / name, **settings, **self.overrides}
        cells = mrc_dist.run(recipe, settings, inline=self.inline)["cells"]
        if not all(cell["complete"] for cell in cells):
            raise UserError(f"Some runs failed. `mrc status {self.folder / name}` says why.")
        return cells


def run_parts(
    module: str,
    description: str,
    parts: Sequence[Callable[[Work], None]],
    *,
    noun: str = "part",
    inline: bool = True,
    arguments: Sequence[str] | None = None,
) -> None:
    """Unless it is always `inline`, the command offers that as an option."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(
        prog=f"python -m {module}",
        description=description,
        epilog="\n".join([f"{noun}s:", *(f"  {one.__name__:21}{one.__doc__}" for one in parts)]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("data", metavar="DATA", type=Path, help="the folder of public files")
    add("work", metavar="WORK", type=Path, help="what it holds is not made again")
    add("rest", metavar=f"{noun.upper()} | KEY=VALUE", nargs="*", help=f"by default all {noun}s")
    if not inline:
        add("--inline", action="store_true", help="train without Ray")
    given = parser.parse_intermixed_args(arguments)
    try:
        names, overrides = split_arguments(given.rest)
        if unknown := [name for name in names if name not in by_name]:
            raise UserError(f"There is no {noun} {unknown[0]}. There are: {', '.join(by_name)}.")
        work = Work(given.data.absolute(), given.work.absolute(), overrides, inline or given.inline)
        for name in names or by_name:
            print(f"## {name}\n", flush=True)
            by_name[name](work)
    except UserError as error:
        parser.exit(2, f"{error}\n")
