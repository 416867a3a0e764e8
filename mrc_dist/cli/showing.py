"""Results on stdout."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, cast

from rich.console import RenderableType

from mrc_dist.cli.console import console, table, uncaptured_console
from mrc_dist.cli.counts import count_lines, retrieval_warning
from mrc_dist.cli.text import counted, duration, plain, shortened, size
from mrc_dist.documents.passages import Passage, Place, Shown, page_word
from mrc_dist.reports.table import (
    RULE,
    gain_grids,
    grids,
    mean_and_std,
    notes,
    rule_scores,
    score_text,
    scored_splits,
)
from mrc_dist.store import schemas
from mrc_dist.training.run import Progress

if TYPE_CHECKING:
    from mrc_dist.checks.doctor import Finding
    from mrc_dist.checks.dry_run import DryRun, Memory
    from mrc_dist.confidence.calibration import Calibration
    from mrc_dist.evaluation.pairs import Comparison
    from mrc_dist.inference.citing import Cited, Source
    from mrc_dist.reports.status import ExperimentStatus

PROGRESS_HEADERS = ("step", "loss", "examples/s", "time left")
_OTHER_SOURCES = 4  # shown for an answer


def progress_cells(run: Progress) -> list[str]:
    return [
        f"{run.step}/{run.steps}" if run.steps else "",
        "" if run.loss is None else f"{run.loss:.4f}",
        "" if run.speed is None else f"{run.speed:.1f}",
        duration(run.seconds_left),
    ]


def summary_lines(title: str, manifest: schemas.Manifest | schemas.AssetsManifest) -> Iterator[str]:
    """What preparation kept, repaired and dropped."""
    if "notes" in manifest:  # of assets
        yield from (f"{subject}: {note}" for subject, note in manifest["notes"].items())
        return
    examples = manifest["examples"]
    labelled = "" if title in ("train", "augmented") else f", {manifest['labelled']:,} with answers"
    records = counted(manifest["records"], "record")
    yield f"{title}: {records} gave {counted(examples, 'example')}{labelled}"
    yield from count_lines(manifest["counts"], examples)
    yield from retrieval_warning(manifest["counts"])
    if lengths := manifest.get("lengths"):
        yield "  length: median {:,.0f}, 95% within {:,.0f}, longest {:,.0f}".format(*lengths)
    if shared := manifest.get("shared"):
        yield f"  the training data holds {shared:,} of its questions too"
    if reachable := manifest.get("reachable"):
        best = ", ".join(f"{metric} {value:.2f}" for metric, value in reachable.items())
        yield f"  the best answers in what is read would score {best}"
    yield from (f"  {place}" for place in manifest.get("first_skipped", []))


def _show(*contents: RenderableType, style: str | None = None) -> None:
    for content in contents:
        escaped = plain(content) if isinstance(content, str) else content
        console(sys.stdout).print(escaped, style=style)


def show_json(value: Mapping[str, object]) -> None:
    print(json.dumps(value))


def _by_group(scores: schemas.Scores, metrics: list[str], digits: int) -> RenderableType:
    groups = {"all": scores}
    for kind, named in scores.get("by", {}).items():
        groups |= {f"{kind} {name}": group for name, group in named.items()}
    rows = (
        [name, f"{group['questions']:,}", *_formatted(group, metrics, digits)]
        for name, group in groups.items()
    )
    return table(["", "questions", *metrics], rows)


def _by_class(scores: schemas.Scores) -> RenderableType:
    metrics, classes = ["precision", "recall", "f1"], scores["classes"]
    rows = (
        [name, *_formatted(classes[name], metrics), *map(str, confused)]
        for name, confused in zip(classes, scores["confusion"], strict=True)
    )
    return table(["class", *metrics, *(f"as {name}" for name in classes)], rows)


def _formatted(scores: schemas.Scores | None, metrics: list[str], digits: int = 2) -> list[str]:
    return [score_text(scores, name, digits) for name in metrics]


def show_scores(scores: schemas.Scores) -> None:
    _show(_by_group(scores, list(schemas.metrics(scores)), 4))
    if "classes" in scores:
        _show(_by_class(scores))
    if "withheld" in scores:
        given, right = scores["given"], scores["right"]
        precision = f": precision {right / given:.3f}" if given else ""
        _show(
            f"{counted(scores['withheld'], 'answer was', 'answers were')} withheld. "
            f"Of the {given:,} given, {counted(right, 'is', 'are')} right{precision}."
        )
    if missing := scores["missing"]:
        _show(f"Counted as unanswered: {counted(missing, 'question')} without a prediction.")
    if unmatched := scores["unmatched"]:
        _show(f"Ignored: {counted(unmatched, 'prediction')} without a question.")
    _show(*_unscored_lines(scores))


def _unscored_lines(scores: schemas.Scores) -> Iterator[str]:
    if unlabelled := scores.get("unlabelled"):
        yield f"Not scored: {counted(unlabelled, 'more question')} without a right answer."
    if skipped := scores.get("skipped"):
        yield f"Counted as unanswered: {counted(skipped, 'record')} that cannot be read."


def show_results(output: str, results: schemas.Results) -> None:
    cells, metrics = results["cells"], results["metrics"]
    splits = scored_splits(results)
    columns = [(split, metric) for split in splits for metric in metrics]

    def row(title: str, by_split: list[schemas.Scores | None]) -> list[str]:
        return [title, *(text for scores in by_split for text in _formatted(scores, metrics))]

    _show(f"\n{output}", style="bold")
    if len(cells) == 1:
        (cell,) = cells
        rows = [row(f"seed {run['seed']}", [run.get(s) for s in splits]) for run in cell["runs"]]
        if several := len(cell["runs"]) > 1:
            rows.append(["mean ± std", *(mean_and_std(cell, *column) for column in columns)])
            title = "ensemble" if cell["same_training_data"] else "ensemble †"
            rows.append(row(title, [cell["ensemble"].get(split) for split in splits]))
        if "against" in cell:
            rows.append(row(RULE, [rule_scores(cell, split) for split in splits]))
        _show(table(["", *map(" ".join, columns)], rows))
        dev = cell["ensemble"].get("dev")
        if dev and ("by" in dev or "classes" in dev):
            _show("\nThe ensemble on dev" if several else "\nOn dev", style="bold")
            _show(_by_class(dev) if "classes" in dev else _by_group(dev, metrics, 2))
    for title, grid in (gain_grids if len(cells) == 1 else grids)(results).items():
        if title:
            _show(f"\n{title}", style="bold")
        _show(table(*grid))
    on_dev = (cell["ensemble"]["dev"] for cell in cells if "dev" in cell["ensemble"])
    unscored = (line for scores in on_dev for line in _unscored_lines(scores))
    _show(*notes(results), *(f"On dev, {line.lower()}" for line in dict.fromkeys(unscored)))
    for run in (run for cell in cells for run in cell["runs"]):
        if run["status"] != "done":
            _show(f"Missing from the ensemble: {run['path']}. {run.get('error', '')}")


def show_calibration(calibration: Calibration) -> None:
    from mrc_dist.confidence.summary import described, precision_table

    _show("\nPrecision against coverage", style="bold")
    _show(table(*precision_table(calibration), left=0))
    _show(*described(calibration))


def _where(file: str, place: Place, start: int, end: int) -> str:
    parts = [file, *(f"{key} {place.get(key)}" for key in ("sheet", "row") if key in place)]
    parts += [f"{page_word(file)} {place['page']}"] if "page" in place else []
    parts += [f'under "{place["heading"]}"'] if "heading" in place else []
    return ", ".join([*parts, f"characters {start} to {end}"])


def _place(source: Source) -> str:
    return _where(source["file"], source, source["start"], source["end"])


def show_passages(passages: Iterable[Passage], as_json: bool) -> None:
    for one in passages:
        if as_json:
            show_json(one.shown())
        else:
            place = one.place(one.start)
            place |= {"heading": " > ".join(one.headings)} if one.headings else {}
            text = "\n".join(one.text.expandtabs().splitlines())
            print(plain(f"── {_where(one.file, place, one.start, one.end)}\n{text}\n"))


def show_answers(answers: list[Cited]) -> None:
    for answer in answers:
        _show(answer["answer"], style="bold")
        best, *others = map(_place, answer["sources"])
        confidence = f"confidence {answer['confidence']:.2f}, " if "confidence" in answer else ""
        _show(f"  {confidence}probability {answer['probability']:.2f}; {best}")
        for place in others[:_OTHER_SOURCES]:
            _show(f"  also {place}")
        if "source_count" in answer:
            _show(f"  and {answer['source_count'] - 1 - _OTHER_SOURCES:,} more")
        elif more := len(others[_OTHER_SOURCES:]):
            _show(f"  and {more:,} more, which --json lists")
        if (evidence := answer["evidence"]["text"]) != answer["answer"]:
            _show(_indented(evidence), style="dim")
        _show("")
    if not answers:
        _show("No sure answer.")


def show_nearest(passages: list[Shown]) -> None:
    for one in passages:
        place = cast(Place, {key: value for key, value in one.items() if value})
        _show(f"\nNearest: {_where(one['file'], place, one['start'], one['end'])}")
        _show(_indented(one["text"]), style="dim")


def _indented(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.expandtabs().splitlines() if line.strip())


def show_comparison(comparison: Comparison) -> None:
    headers = [comparison["metric"], "questions", "A", "B", "B − A", "95% interval", "ensembles"]
    shown, of_side = (7, "'s ensemble") if comparison["seeds"] else (6, "")
    for pair in comparison["pairs"]:
        _show(f"\nA: {pair['a']}\nB: {pair['b']}", style="bold")
        rows = []
        for name, group in pair["differences"].items():
            interval = "{:+.2f} to {:+.2f}".format(*group["interval"])
            means = [f"{group['a']:.2f}", f"{group['b']:.2f}", f"{group['difference']:+.2f}"]
            ensembles = f"{group['ensembles']:+.2f}"
            rows.append([name, f"{group['questions']:,}", *means, interval, ensembles])
        _show(table(headers[:shown], (row[:shown] for row in rows)))
        for side in ("b", "a"):
            wins = [question for question in pair["flipped"] if question["right"] == side]
            _show(f"Only {side.upper()}{of_side} is right on {counted(len(wins), 'question')}.")
            if wins:
                rows = [
                    [shortened(q[key]) for key in ("id", "question", "a", "b")] for q in wins[:5]
                ]
                _show(table(["id", "question", "A", "B"], rows, left=4))
    for folder in comparison["unpaired"]:
        _show(f"No cell pairs with {folder}.")
    _show(*comparison["notes"])


def show_dry_run(plan: DryRun) -> None:
    left = sum(not run.done for run in plan.runs)
    runs = counted(len(plan.runs), "run")
    _show(f"{plan.output}: {runs}, {left} to train", style="bold")
    columns = {name: [run.facts[name] for run in plan.runs] for name in plan.runs[0].facts}
    if any(run.memory for run in plan.runs):
        peaks = [f"about {size(run.memory.peak)}" if run.memory else "" for run in plan.runs]
        columns["a worker's memory"] = peaks
    for name in [name for name, values in columns.items() if len(set(values)) == 1]:
        _show(f"  {name}: {columns.pop(name)[0]}")
    places = ["done" if run.done else ", ".join(run.addresses) or "in turn" for run in plan.runs]
    columns = {"run": [run.path for run in plan.runs], **columns, "where": places}
    _show(table(list(columns), zip(*columns.values(), strict=True), left=len(columns)))
    waiting = [(run.memory, run.path) for run in plan.runs if run.memory and not run.done]
    if waiting:
        _show_ways(*max(waiting, key=lambda one: one[0].peak))
    if plan.missing:
        _show(*plan.missing, "The disk needed can be estimated once those files are there.")
    else:
        free = "" if plan.free_bytes is None else f"; {size(plan.free_bytes)} is free"
        _show(f"Disk: about {size(plan.peak_bytes)} more at the peak{free}.")


def _show_ways(memory: Memory, path: str) -> None:
    for gigabytes, ways in memory.ways.items():
        if ways == [{}]:
            _show(f"On GPUs of {gigabytes} GB or more, {path} fits as it is.")
            return
        lines = (" ".join(f"{key}={json.dumps(v)}" for key, v in way.items()) for way in ways)
        verdict = "fits with any one of these:" if ways else "does not fit."
        _show(f"On GPUs of {gigabytes} GB, {path} {verdict}", *(f"  {line}" for line in lines))


def show_status(experiments: list[ExperimentStatus]) -> None:
    for experiment in experiments:
        driver, runs = experiment["driver"], experiment["runs"]
        held = f"driven by process {driver['pid']} on {driver['host']}" if driver else "no driver"
        _show(f"{experiment['output']}: {held}", style="bold")
        rows = []
        for run in runs:
            step, steps = run.get("step") or 0, run.get("steps") or 0
            pace = run.get("loss"), run.get("speed"), run.get("seconds_left")
            cells = progress_cells(Progress(run["path"], run["state"], step, steps, *pace))
            rows.append([run["path"], run["state"], *cells, duration(run.get("age"))])
        _show(table(["run", "state", *PROGRESS_HEADERS, "last heard"], rows, left=2))
        for run in runs:
            if run.get("error"):
                _show(f"{run['path']}: {run['error']}")


def show_findings(findings: Iterable[Finding]) -> bool:
    """Prints each as it comes, and returns whether all were good."""
    healthy = True
    with uncaptured_console(sys.stdout) as out:
        for subject, good, detail in findings:
            line = plain(f"{'ok  ' if good else 'FAIL'}  {subject}: {detail}")
            out.print(line, style=None if good else "red")
            healthy &= good
    return healthy
