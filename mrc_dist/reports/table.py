"""An experiment's scores as results.md, results.tex and results.csv."""

import csv
import io
import re
from typing import Any

from mrc_dist import storage
from mrc_dist.config.sweep import shown

Results = dict[str, Any]
_COLUMNS = "data.shots"  # where it is swept, it runs across the page, as in the papers
_MIXED_SAMPLES = (
    "† The ensemble's members were trained on different samples, so it has seen more examples "
    "than any one run."
)
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"±": r"$\pm$", "†": r"$\dagger$", "<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}"}


def add_gains(results: Results, baseline: str | None) -> None:
    """Each cell's mean minus that of the cell that differs from it only by being the baseline."""
    axis, _, value = (baseline or "").partition("=")

    def others(cell: dict[str, Any]) -> str:
        return repr({key: found for key, found in cell["settings"].items() if key != axis})

    cells = [cell for cell in results["cells"] if axis in cell["settings"] and cell["mean"]]
    bases = {others(cell): cell for cell in cells if shown(cell["settings"][axis]) == value}
    for cell in cells:
        if (base := bases.get(others(cell), cell)) is not cell:
            cell["gain"] = {
                split: {
                    metric: mean - base["mean"][split][metric] for metric, mean in means.items()
                }
                for split, means in cell["mean"].items()
                if split in base["mean"]
            }


def _splits(results: Results) -> list[str]:
    return [s for s in ("dev", "test") if any(s in cell["mean"] for cell in results["cells"])]


def spread(cell: dict[str, Any], split: str, metric: str) -> str:
    """One run has none, and "± 0.00" would claim that seeds agree."""
    if split not in cell["mean"]:
        return ""
    several = len(cell["runs"]) - len(cell["missing"]) > 1
    return f"{cell['mean'][split][metric]:.2f}" + f" ± {cell['std'][split][metric]:.2f}" * several


def _mean(cell: dict[str, Any], split: str, metric: str) -> str:
    if split not in cell["mean"]:
        return ""
    gain = cell.get("gain", {}).get(split)
    text = spread(cell, split, metric)
    return text + (f" ({gain[metric]:+.2f})" if gain else "") + " *" * (not cell["complete"])


def _ensemble(cell: dict[str, Any], split: str, metric: str) -> str:
    if split not in cell["ensemble"]:
        return ""
    return f"{cell['ensemble'][split][metric]:.2f}" + " †" * (not cell["same_training_data"])


def grid(results: Results) -> tuple[list[str], list[list[str]], int]:
    """Headers, rows, and how many columns hold settings."""
    cells, metrics = results["cells"], results["metrics"]
    across = len({shown(cell["settings"].get(_COLUMNS)) for cell in cells}) > 1
    axes = [axis for axis in cells[0]["settings"] if not (across and axis == _COLUMNS)]
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    kinds = {"": _mean}
    if any(len(cell["runs"]) > 1 for cell in cells):  # one run is its own ensemble
        kinds["ensemble "] = _ensemble
    for kind, text in kinds.items():
        for cell in cells:
            row = rows.setdefault(tuple(shown(cell["settings"][axis]) for axis in axes), {})
            shots = f", {cell['settings'][_COLUMNS]} shots" if across else ""
            for split in _splits(results):
                for metric in metrics[:1] if across else metrics:
                    row[f"{kind}{split} {metric}{shots}"] = text(cell, split, metric)
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    body = [[*key, *(row.get(column, "") for column in columns)] for key, row in rows.items()]
    return axes + columns, body, len(axes)


def notes(results: Results) -> list[str]:
    cells = results["cells"]
    selected = any(run.get("selected_on_dev") for cell in cells for run in cell["runs"])
    possible = {
        f"In brackets: the gain over {results['baseline']}.": any("gain" in c for c in cells),
        "Dev scores are selected: each run kept the weights that scored best on dev.": selected,
        _MIXED_SAMPLES: not all(cell["same_training_data"] for cell in cells),
        "* Some runs are missing.": not all(cell["complete"] for cell in cells),
    }
    return [note for note, holds in possible.items() if holds]


def _markdown(results: Results) -> str:
    def text(plain: str) -> str:
        return re.sub(r"[\\`*|<\[&]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(plain.split()))

    headers, rows, left = grid(results)
    rule = ["---" if n < left else "--:" for n in range(len(headers))]
    lines = ["| " + " | ".join(map(text, row)) + " |\n" for row in (headers, rule, *rows)]
    return "".join(lines + [f"\n{text(note)}\n" for note in notes(results)])


def _latex(results: Results) -> str:
    def text(plain: str) -> str:
        return "".join("\\" + c if c in "&%$#_{}" else _LATEX.get(c, c) for c in plain)

    headers, rows, left = grid(results)
    first, *rest = (" & ".join(map(text, row)) + r" \\" for row in (headers, *rows))
    opening = r"\begin{tabular}{" + "l" * left + "r" * (len(headers) - left) + "}"
    lines = [opening, r"\hline", first, r"\hline", *rest, r"\hline", r"\end{tabular}"]
    return "\n".join(lines + [f"\n{text(note)}" for note in notes(results)]) + "\n"


def _csv(results: Results) -> str:
    def text(plain: str) -> str:
        """A spreadsheet would run it as a formula."""
        return "'" + plain if re.match(r"\s*[=+@]|\s*-(?![\d.e-]+$)", plain) else plain

    cells, file = results["cells"], io.StringIO()
    kinds = ["mean", "std", "ensemble"] + ["gain"] * any("gain" in cell for cell in cells)
    columns = [(s, m, kind) for s in _splits(results) for m in results["metrics"] for kind in kinds]
    writer = csv.writer(file)
    facts = ["runs", "same_training_data"]
    writer.writerow([*map(text, cells[0]["settings"]), *facts, *map("_".join, columns)])
    for cell in cells:
        settings = [text(shown(value)) for value in cell["settings"].values()]
        scores = [cell.get(kind, {}).get(split, {}).get(metric) for split, metric, kind in columns]
        done = len(cell["runs"]) - len(cell["missing"])
        writer.writerow([*settings, done, cell["same_training_data"], *scores])
    return "\ufeff" + file.getvalue()  # without the mark, Excel misreads Chinese


def write_tables(output: str, results: Results) -> None:
    for suffix, make in {"md": _markdown, "tex": _latex, "csv": _csv}.items():
        storage.write(f"{output}/results.{suffix}", make(results).encode(errors="replace"))
