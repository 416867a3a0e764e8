"""An experiment's scores as results.md, results.tex and results.csv."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import product, starmap
from typing import Literal, NamedTuple

from mrc_dist.config.sweep import shown
from mrc_dist.formats.cells import inert
from mrc_dist.store import layout, schemas, storage
from mrc_dist.store.schemas import CellResult, Results, RunEntry
from mrc_dist.tasks import task_named

RULE = "rule"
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
    return [
        split for split in schemas.SCORED_SPLITS if any(split in cell["mean"] for cell in cells)
    ]


def score_text(scores: schemas.Scores | None, metric: str, digits: int = 2) -> str:
    value = schemas.metrics(scores).get(metric) if scores else None
    return "" if value is None else f"{value:.{digits}f}"


def mean_and_std(cell: CellResult, split: str, metric: str) -> str:
    """A single run shows no std: "± 0.00" would claim that seeds agree."""
    if metric not in cell["mean"].get(split, {}):
        return ""
    text = f"{cell['mean'][split][metric]:.2f}"
    if len(cell["runs"]) - len(cell["missing"]) > 1:
        text += f" ± {cell['std'][split][metric]:.2f}"
    return text


def _mean(cell: CellResult, split: str, metric: str) -> str:
    text = mean_and_std(cell, split, metric)
    if metric in (gain := cell.get("gain", {}).get(split, {})):
        text += f" ({gain[metric]:+.2f})"
    return f"{text} *" if text and not cell["complete"] else text


def _ensemble(cell: CellResult, split: str, metric: str) -> str:
    text = score_text(cell["ensemble"].get(split), metric)
    return f"{text} †" if text and not cell["same_training_data"] else text


def rule_scores(cell: CellResult, split: str) -> schemas.Scores | None:
    return cell.get("against", {}).get(split, {}).get("rule")


def grids(results: Results) -> dict[str, Grid]:
    """By title. The table of all cells has none, unless the selected cells' comes before it."""
    every_cell = _grid(results, results["cells"], [])
    if not results.get("selected"):
        return {"": every_cell} | gain_grids(results)
    title = f"With the best {' and '.join(results['select'])}, by mean dev {results['metrics'][0]}"
    selected = _grid(results, schemas.leading_cells(results), results["select"])
    return {title: selected, "All cells": every_cell} | gain_grids(results)


def gain_grids(results: Results) -> dict[str, Grid]:
    """One, by its title, if the task has a rule. It is on test if that was scored."""
    cells = [cell for cell in schemas.leading_cells(results) if "against" in cell]
    if not cells:
        return {}
    split = "test" if all("test" in cell["against"] for cell in cells) else "dev"
    rows = []
    for cell in cells:
        against, settings = cell["against"][split], list(map(shown, cell["settings"].values()))
        gains = {"its members' mean": against.get("over_members"), "the rule": against["over_rule"]}
        for rival, gain in gains.items():
            if gain:
                low, high = gain["interval"]
                figures = f"{gain['difference']:+.2f}", f"{low:+.2f} to {high:+.2f}"
                rows.append([*settings, rival, *figures, "yes" if low <= 0 <= high else "no"])
    headers = [*cells[0]["settings"], "over", "gain", "95% interval", "could be chance"]
    whose = "The ensemble's" if any(len(cell["runs"]) > 1 for cell in cells) else "The"
    title = f"{whose} gain in {split} {results['metrics'][0]}"
    return {title: Grid(headers, rows, len(headers) - 3)}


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
    rules: dict[tuple[str, ...], dict[str, str]] = {}
    for (kind, render), cell in product(kinds.items(), cells):
        name = tuple(shown(cell["settings"][axis]) for axis in axes)
        row = rows.setdefault(name, {})
        shots = f", {cell['settings'][_SHOTS]} shots" if shots_as_columns else ""
        row |= {axis + shots: shown(cell["settings"][axis]) for axis in picked}
        for split, metric in product(splits, metrics):
            row[column := f"{kind}{split} {metric}{shots}"] = render(cell, split, metric)
            if rule := rule_scores(cell, split):
                rules.setdefault(name, {})[column] = score_text(rule, metric)
    if rules and not axes:
        axes, rows = [""], {("trained",): rows[()]}
    rows |= _rule_rows(rules, len(axes))
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    body = [[*key, *(row.get(column, "") for column in columns)] for key, row in rows.items()]
    return Grid(axes + columns, body, len(axes))


def _rule_rows(
    rules: dict[tuple[str, ...], dict[str, str]], left: int
) -> dict[tuple[str, ...], dict[str, str]]:
    """`rules` has the rule's scores for each row. They differ only if the questions do."""
    if len({tuple(row.items()) for row in rules.values()}) > 1:
        return {(f"{RULE}, for {first}", *rest): row for (first, *rest), row in rules.items()}
    return {(RULE, *[""] * (left - 1)): row for row in rules.values()}


def notes(results: Results) -> list[str]:
    cells = results["cells"]
    selected = any(run.get("selected_on_dev") for cell in cells for run in cell["runs"])
    remedy = "Report the test scores." if "test" in scored_splits(results) else _NO_TEST
    searched = f"The best values were chosen on dev, which flatters their dev scores. {remedy}"
    rule = task_named(results["task"]).scorer.rule
    possible = {
        f"The rule needs no training. It answers with {rule}.": any("against" in c for c in cells),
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
    before, after = schemas.metrics(run["before"]), schemas.metrics(run["after"])
    changes = ", ".join(
        f"{name} {before[name]:.2f} → {after[name]:.2f}" for name in names if name in before
    )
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
        sides = ("l" * grid.left).ljust(len(grid.headers), "r")
        opening = rf"\begin{{tabular}}{{{sides}}}"
        lines = [opening, r"\hline", first, r"\hline", *rest, r"\hline", r"\end{tabular}"]
        return (f"{escape(title)}\n\n" if title else "") + "\n".join(lines)

    tables = starmap(table, grids(results).items())
    return "\n\n".join([*tables, *map(escape, notes(results))]) + "\n"


def _csv(results: Results) -> str:
    cells, file = results["cells"], io.StringIO()
    rows = list(_figures(results))
    columns = dict.fromkeys(column for row in rows for column in row)
    writer = csv.writer(file)
    writer.writerow([*map(inert, cells[0]["settings"]), *columns])
    for cell, row in zip(cells, rows, strict=True):
        settings = (inert(shown(value)) for value in cell["settings"].values())
        writer.writerow([*settings, *map(row.get, columns)])
    return "\ufeff" + file.getvalue()  # without the byte order mark, Excel misreads Chinese


def _figures(results: Results) -> Iterator[dict[str, object]]:
    """Each cell's, by the CSV's column."""
    cells, metrics = results["cells"], results["metrics"]
    splits: Sequence[str] = scored_splits(results)
    has_gains = any("gain" in cell for cell in cells)
    selected = {one["path"] for one in results.get("selected", [])}
    for cell in cells:
        row: dict[str, object] = {"runs": len(cell["runs"]) - len(cell["missing"])}
        row["same_training_data"] = cell["same_training_data"]
        kinds = {"mean": cell["mean"], "std": cell["std"]}
        kinds["ensemble"] = {split: schemas.metrics(s) for split, s in cell["ensemble"].items()}
        if has_gains:
            kinds["gain"] = cell.get("gain", {})
        for split, metric, kind in product(splits, metrics, kinds):
            row[f"{split}_{metric}_{kind}"] = kinds[kind].get(split, {}).get(metric)
        if selected:
            row["selected"] = cell["path"] in selected
        for split, against in cell.get("against", {}).items():
            rule = schemas.metrics(against["rule"])
            row |= {f"{split}_{metric}_rule": rule.get(metric) for metric in metrics}
            gains = {"rule": against["over_rule"], "members": against.get("over_members")}
            for rival, gain in gains.items():
                if gain:
                    name, (low, high) = f"{split}_{metrics[0]}_over_{rival}", gain["interval"]
                    row |= {name: gain["difference"], f"{name}_low": low, f"{name}_high": high}
        yield row


def write_tables(output: str, results: Results) -> None:
    for suffix, make in {"md": _markdown, "tex": _latex, "csv": _csv}.items():
        storage.write(f"{output}/{layout.TABLES}.{suffix}", make(results).encode(errors="replace"))
