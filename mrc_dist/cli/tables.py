"""Results on stdout."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from mrc_dist.cli.console import console, own_console, table
from mrc_dist.cli.text import duration, plain, size

if TYPE_CHECKING:
    from mrc_dist.checks.doctor import Finding
    from mrc_dist.checks.dry_run import Forecast

PROGRESS_HEADERS = ("step", "loss", "examples/s", "time left")


def progress_cells(run: Mapping[str, Any]) -> list[str]:
    return [
        f"{run['step']}/{run['steps']}" if run.get("steps") else "",
        "" if run.get("loss") is None else f"{run['loss']:.4f}",
        "" if run.get("speed") is None else f"{run['speed']:.1f}",
        duration(run.get("seconds_left")),
    ]


def summary_lines(title: str, manifest: dict[str, Any]) -> Iterator[str]:
    """What preparation kept, repaired and dropped."""
    if "notes" in manifest:
        yield from (f"{subject}: {note}" for subject, note in manifest["notes"].items())
        return
    examples = manifest["examples"]
    labelled = "" if title in ("train", "refined") else f", {manifest['labelled']:,} with answers"
    yield f"{title}: {manifest['records']:,} records gave {examples:,} examples{labelled}"
    for reason, count in manifest["counts"].items():
        amount = f"{count / max(examples, 1):.1f}" if reason.startswith("mean") else f"{count:,}"
        yield f"  {amount:>7}  {reason}"
    if manifest.get("lengths"):
        yield "  length: median {:,.0f}, 95% within {:,.0f}, longest {:,.0f}".format(
            *manifest["lengths"]
        )
    if manifest.get("shared"):
        yield f"  {manifest['shared']:,} of its questions are in the training data too"
    if manifest.get("reachable"):
        best = ", ".join(f"{metric} {value:.2f}" for metric, value in manifest["reachable"].items())
        yield f"  the best answers in what is read would score {best}"
    yield from (f"  {place}" for place in manifest.get("first_skipped", []))


def show_json(value: dict[str, Any]) -> None:
    print(json.dumps(value))


def _breakdown(scores: dict[str, Any], metrics: list[str], digits: int) -> Any:
    groups = {"all": scores} | {
        f"{kind} {name}": group
        for kind, named in scores.get("by", {}).items()
        for name, group in named.items()
    }
    rows = (
        [name, f"{group['questions']:,}", *(f"{group[m]:.{digits}f}" for m in metrics)]
        for name, group in groups.items()
    )
    return table(["", "questions", *metrics], rows)


def _by_class(scores: dict[str, Any]) -> Any:
    measures = ["precision", "recall", "f1"]
    rows = (
        [name, *(f"{found[measure]:.2f}" for measure in measures), *map(str, confused)]
        for (name, found), confused in zip(
            scores["classes"].items(), scores["confusion"], strict=True
        )
    )
    return table(["class", *measures, *(f"as {name}" for name in scores["classes"])], rows)


def show_scores(scores: dict[str, Any]) -> None:
    out = console(sys.stdout)
    out.print(_breakdown(scores, [k for k, v in scores.items() if isinstance(v, float)], 4))
    if "classes" in scores:
        out.print(_by_class(scores))
    if scores["missing"]:
        out.print(f"{scores['missing']:,} questions have no prediction, and count as unanswered.")
    if scores["unmatched"]:
        out.print(f"{scores['unmatched']:,} predictions belong to no question, and are ignored.")


def show_results(output: str, results: dict[str, Any]) -> None:
    from mrc_dist.reports.table import grid, notes, spread

    out, cells = console(sys.stdout), results["cells"]
    splits = [split for split in ("dev", "test") if any(split in cell["mean"] for cell in cells)]
    columns = [(split, metric) for split in splits for metric in results["metrics"]]
    headers = [f"{split} {metric}" for split, metric in columns]

    def scores(entry: dict[str, Any]) -> list[str]:
        return [f"{entry[split][m]:.2f}" if split in entry else "" for split, m in columns]

    out.print(plain(f"\n{output}"), style="bold")
    if len(cells) == 1:
        (cell,) = cells
        mixed = "" if cell["same_training_data"] else " †"
        rows = [[f"seed {run['seed']}", *scores(run)] for run in cell["runs"]]
        rows.append(["mean ± std", *(spread(cell, *column) for column in columns)])
        rows.append(["ensemble" + mixed, *scores(cell["ensemble"])])
        out.print(table(["", *headers], rows))
        if (dev := cell["ensemble"].get("dev", {})).keys() & {"by", "classes"}:
            out.print("\nThe ensemble on dev", style="bold")
            out.print(
                _by_class(dev) if "classes" in dev else _breakdown(dev, results["metrics"], 2)
            )
    else:
        out.print(table(*grid(results)))
    for note in notes(results):
        out.print(plain(note))
    for run in (run for cell in cells for run in cell["runs"]):
        if run["status"] != "done":
            out.print(plain(f"Missing from the ensemble: {run['path']}. {run.get('error', '')}"))


def show_answers(answers: list[dict[str, Any]]) -> None:
    out = console(sys.stdout)
    for found in answers:
        out.print(plain(found["answer"]), style="bold")
        place = f"{found['file']}, characters {found['start']} to {found['end']}"
        out.print(plain(f"  probability {found['probability']:.2f}; {place}"))
        out.print(plain("  " + " ".join(found["context"].split())) + "\n", style="dim")
    if not answers:
        out.print("No answer.")


def show_comparison(comparison: dict[str, Any]) -> None:
    out = console(sys.stdout)
    headers = [comparison["metric"], "questions", "A", "B", "B − A", "95% interval", "ensembles"]
    for pair in comparison["pairs"]:
        out.print(plain(f"\nA: {pair['a']}\nB: {pair['b']}"), style="bold")
        rows = (
            [
                name,
                f"{found['questions']:,}",
                *(f"{found[side]:.2f}" for side in "ab"),
                f"{found['difference']:+.2f}",
                "{:+.2f} to {:+.2f}".format(*found["interval"]),
                f"{found['ensembles']:+.2f}",
            ]
            for name, found in pair["differences"].items()
        )
        out.print(table(headers, rows))
        for side in "ba":
            own = [one for one in pair["flipped"] if one["right"] == side]
            out.print(f"Only {side.upper()}'s ensemble is right on {len(own):,} questions.")
            rows = ([str(one[key])[:40] for key in ("id", "question", "a", "b")] for one in own[:5])
            if own:
                out.print(table(["id", "question", "A", "B"], rows, left=4))
    for folder in comparison["unpaired"]:
        out.print(plain(f"No cell pairs with {folder}."))


def show_forecast(planned: Forecast) -> None:
    out = console(sys.stdout)
    left = sum(not run.done for run in planned.runs)
    out.print(plain(f"{planned.output}: {len(planned.runs)} runs, {left} to train"), style="bold")
    rows = (
        [run.path, str(run.demand), "done" if run.done else ", ".join(run.addresses) or "in turn"]
        for run in planned.runs
    )
    out.print(table(["run", "workers", "where"], rows, left=3))
    for fault in planned.missing:
        out.print(plain(fault))
    if planned.missing:
        out.print("The disk needed can be estimated once those files are there.")
    else:
        free = "" if planned.free_bytes is None else f"; {size(planned.free_bytes)} is free"
        out.print(f"Disk: about {size(planned.peak_bytes)} more at the peak{free}.")


def show_status(status: dict[str, Any]) -> None:
    out = console(sys.stdout)
    for experiment in status["experiments"]:
        driver, runs = experiment["driver"], experiment["runs"]
        held = f"driven by process {driver['pid']} on {driver['host']}" if driver else "no driver"
        out.print(plain(f"{experiment['output']}: {held}"), style="bold")
        rows = ([r["path"], r["state"], *progress_cells(r), duration(r.get("age"))] for r in runs)
        out.print(table(["run", "state", *PROGRESS_HEADERS, "last heard"], rows, left=2))
        for run in runs:
            if run.get("error"):
                out.print(plain(f"{run['path']}: {run['error']}"))


def show_findings(findings: Iterable[Finding]) -> bool:
    """Prints each as it comes, and returns whether all were good."""
    healthy = True
    with own_console(sys.stdout) as out:
        for subject, good, detail in findings:
            line = plain(f"{'ok  ' if good else 'FAIL'}  {subject}: {detail}")
            out.print(line, style=None if good else "red")
            healthy &= good
    return healthy
