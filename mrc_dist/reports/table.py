"""An experiment's scores as results.md, results.tex and results.csv."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import product, starmap
from typing import Literal, NamedTuple

from mrc_dist import layout, storage
from mrc_dist.config.sweep import shown
from mrc_dist.layout import CellResult, Results, RunEntry

_SHOTS = "data.shots"  # where it is swept, its values are the columns, as in the papers
_MIXED_SAMPLES = (
    "† The ensemble's members were trained on different samples, so it has seen more examples "
    "than any one run."
)
_NO_TEST = "For a score to report, give data.test questions with answers."
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"±": r"$\pm$", "†": r"$\dagger$", "<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}"}


class Grid(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    left: int  # how many columns name the row


def scored_splits(results: Results) -> list[Literal["dev", "test"]]:
    cells = results["cells"]
    return [split for split in layout.SCORED_SPLITS if any(split in cell["mean"] for cell in cells)]


def mean_and_std(cell: CellResult, split: str, metric: str) -> str:
    """A single run shows no std: "± 0.00" would claim that seeds agree."""
    if split not in cell["mean"]:
        return ""
    text = f"{cell['mean'][split][metric]:.2f}"
    if len(cell["runs"]) - len(cell["missing"]) > 1:
        text += f" ± {cell['std'][split][metric]:.2f}"
    return text


def _mean(cell: CellResult, split: str, metric: str) -> str:
    text = mean_and_std(cell, split, metric)
    if gain := cell.get("gain", {}).get(split):
        text += f" ({gain[metric]:+.2f})"
    return f"{text} *" if text and not cell["complete"] else text


def _ensemble(cell: CellResult, split: str, metric: str) -> str:
    if split not in cell["ensemble"]:
        return ""
    text = f"{layout.metrics(cell['ensemble'][split])[metric]:.2f}"
    return text if cell["same_training_data"] else f"{text} †"


def grids(results: Results) -> dict[str, Grid]:
    """By title. The table of all cells has none, unless the selected cells' comes before it."""
    every_cell = _grid(results, results["cells"], [])
    if not results.get("selected"):
        return {"": every_cell}
    title = f"With the best {' and '.join(results['select'])}, by mean dev {results['metrics'][0]}"
    selected = _grid(results, layout.leading_cells(results), results["select"])
    return {title: selected, "All cells": every_cell}


def _grid(results: Results, cells: list[CellResult], picked: Sequence[str]) -> Grid:
    """The `picked` axes name no row: their values are results, like the scores."""
    shots_as_columns = len({shown(cell["settings"].get(_SHOTS)) for cell in cells}) > 1
    shots_as_columns &= _SHOTS not in picked
    metrics = results["metrics"][:1] if shots_as_columns else results["metrics"]
    in_columns = [*picked, _SHOTS] if shots_as_columns else picked
    axes = [axis for axis in cells[0]["settings"] if axis not in in_columns]
    splits = scored_splits(results)
    kinds = {"": _mean}
    if any(len(cell["runs"]) > 1 for cell in cells):  # one run is its own ensemble
        kinds["ensemble "] = _ensemble
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for (kind, render), cell in product(kinds.items(), cells):
        row = rows.setdefault(tuple(shown(cell["settings"][axis]) for axis in axes), {})
        shots = f", {cell['settings'][_SHOTS]} shots" if shots_as_columns else ""
        row |= {axis + shots: shown(cell["settings"][axis]) for axis in picked}
        for split, metric in product(splits, metrics):
            row[f"{kind}{split} {metric}{shots}"] = render(cell, split, metric)
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    body = [[*key, *(row.get(column, "") for column in columns)] for key, row in rows.items()]
    return Grid(axes + columns, body, len(axes))


def notes(results: Results) -> list[str]:
    cells = results["cells"]
    selected = any(run.get("selected_on_dev") for cell in cells for run in cell["runs"])
    remedy = "Report the test scores." if "test" in scored_splits(results) else _NO_TEST
    searched = f"The best values were chosen on dev, which flatters their dev scores. {remedy}"
    possible = {
        searched: "select" in results,
        f"In brackets: the gain over {results['baseline']}.": any("gain" in c for c in cells),
        "Dev scores are selected: each run kept the weights that scored best on dev.": selected,
        _MIXED_SAMPLES: not all(cell["same_training_data"] for cell in cells),
        "* Some runs are missing.": not all(cell["complete"] for cell in cells),
    }
    compared = [
        note
        for cell in cells
        for run in cell["runs"]
        for note in _before_and_after(run, results["metrics"])
    ]
    return compared + [note for note, holds in possible.items() if holds]


def _before_and_after(run: RunEntry, names: list[str]) -> Iterator[str]:
    if "before" not in run:
        return
    before, after = layout.metrics(run["before"]), layout.metrics(run["after"])
    changes = ", ".join(f"{name} {before[name]:.2f} → {after[name]:.2f}" for name in names)
    count = run["before"]["questions"]
    yield f"{run['path']}, before and after training, on {count:,} dev questions: {changes}."
    if after[names[0]] <= before[names[0]]:
        outcome = "so the start was kept" if run["kept_step"] == 0 else "but train.keep is last"
        yield f"Training did not help {run['path']}, {outcome}."


def _markdown(results: Results) -> str:
    def escape(plain: str) -> str:
        return re.sub(r"[\\`*|<\[&]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(plain.split()))

    def table(title: str, grid: Grid) -> str:
        rule = ["---" if n < grid.left else "--:" for n in range(len(grid.headers))]
        rows = (" | ".join(map(escape, row)) for row in (grid.headers, rule, *grid.rows))
        return (f"## {escape(title)}\n\n" if title else "") + "".join(f"| {r} |\n" for r in rows)

    tables = starmap(table, grids(results).items())
    return "\n".join([*tables, *(f"{escape(note)}\n" for note in notes(results))])


def _latex(results: Results) -> str:
    def escape(plain: str) -> str:
        return "".join("\\" + c if c in "&%$#_{}" else _LATEX.get(c, c) for c in plain)

    def table(title: str, grid: Grid) -> str:
        first, *rest = (" & ".join(map(escape, row)) + r" \\" for row in (grid.headers, *grid.rows))
        opening = (
            r"\begin{tabular}{" + "l" * grid.left + "r" * (len(grid.headers) - grid.left) + "}"
        )
        lines = [opening, r"\hline", first, r"\hline", *rest, r"\hline", r"\end{tabular}"]
        return (f"{escape(title)}\n\n" if title else "") + "\n".join(lines)

    tables = starmap(table, grids(results).items())
    return "\n\n".join([*tables, *map(escape, notes(results))]) + "\n"


def _csv(results: Results) -> str:
    def escape(plain: str) -> str:
        """Quote text that a spreadsheet would run as a formula."""
        return "'" + plain if re.match(r"\s*[=+@]|\s*-(?![\d.e-]+$)", plain) else plain

    cells, file = results["cells"], io.StringIO()
    kinds = ["mean", "std", "ensemble"]
    if any("gain" in cell for cell in cells):
        kinds.append("gain")
    columns = list(product(scored_splits(results), results["metrics"], kinds))
    writer = csv.writer(file)
    facts = ["runs", "same_training_data"]
    selected = {one["path"] for one in results.get("selected", [])}
    last = ["selected"] if selected else []
    writer.writerow([*map(escape, cells[0]["settings"]), *facts, *map("_".join, columns), *last])
    for cell in cells:
        settings = [escape(shown(value)) for value in cell["settings"].values()]
        by_kind = {"mean": cell["mean"], "std": cell["std"], "gain": cell.get("gain", {})}
        by_kind["ensemble"] = {split: layout.metrics(s) for split, s in cell["ensemble"].items()}
        scores = [by_kind[kind].get(split, {}).get(metric) for split, metric, kind in columns]
        done = len(cell["runs"]) - len(cell["missing"])
        is_selected = [cell["path"] in selected] if selected else []
        writer.writerow([*settings, done, cell["same_training_data"], *scores, *is_selected])
    return "\ufeff" + file.getvalue()  # without the byte order mark, Excel misreads Chinese


def write_tables(output: str, results: Results) -> None:
    for suffix, make in {"md": _markdown, "tex": _latex, "csv": _csv}.items():
        storage.write(f"{output}/{layout.TABLES}.{suffix}", make(results).encode(errors="replace"))
