"""Repeats the figures that docs/results.md gives for answers from documents, which takes hours.

The public files are looked for anywhere under DATA. Of SQuAD 2.0's dev set, the figures are for
the articles that sheets.py lists.
"""

import json
import sys
from pathlib import Path

import numpy as np

import mrc_dist
from mrc_dist.store.schemas import metrics
from mrc_dist.tasks.extractive.scorer import english as score
from scripts.answers import sheets
from scripts.files import Row, read_lines
from scripts.runs import exit_status
from scripts.work import ROBERTA_SQUAD, Work, run_parts

CMRC = {"data.train": "cmrc2018_train", "data.dev": "cmrc2018_trial"}


def english(work: Work, suffixes: tuple[str, ...] = ("md",)) -> None:
    """SQuAD's articles as Markdown."""
    folder, articles = work.folder / "english", sheets.half_of_squad(_file(work, "dev-v2.0"))
    sheet = sheets.write_sheet(folder / "test.csv", sheets.shuffled_rows(articles)[:500])
    for suffix in suffixes:
        documents = sheets.write_documents(folder / suffix, articles, suffix)
        _report(f"English, {suffix}", ROBERTA_SQUAD, sheet, documents, folder / f"{suffix}.jsonl")


def formats(work: Work) -> None:
    """The same as HTML, as Word and as PDF."""
    english(work, ("html", "docx", "pdf"))


def covid(work: Work) -> None:
    """COVID-QA, before and after training."""
    folder = work.folder / "covid"
    sheets.write_covid(_file(work, "covidQA"), folder)
    test, documents = folder / "test.csv", folder / "documents"
    untrained = {"data.dev": test, "data.corpus": documents, "train.max_steps": 0}
    work.train("answers", "covid/runs/start", untrained)
    trained = {"data.train": folder / "questions.csv", "data.corpus": documents}
    work.train("answers", "covid/runs/answers", trained)
    models = {"start": f"{folder}/runs/start", "trained": f"{folder}/runs/answers"}
    for name, model in ({"checkpoint": ROBERTA_SQUAD} | models).items():
        _report(f"COVID-QA, {name}", model, test, documents, folder / f"{name}.jsonl")


def chinese(work: Work) -> None:
    """CMRC 2018, with a reader that this trains."""
    folder, articles = work.folder / "chinese", sheets.articles_in(_file(work, "cmrc2018_dev"))
    reader = folder / "reader"
    if not reader.exists():
        work.train("chinese", "chinese/run", {key: _file(work, name) for key, name in CMRC.items()})
        _mrc("export", folder / "run", reader)
    sheet = sheets.write_sheet(folder / "test.csv", sheets.shuffled_rows(articles)[:400])
    documents = sheets.write_documents(folder / "documents", articles, "md")
    _report("Chinese", str(reader), sheet, documents, folder / "answers.jsonl")


def confidence(work: Work) -> None:
    """Precisions, where a quarter of the questions are on articles that are missing."""
    folder, articles = work.folder / "confidence", sheets.half_of_squad(_file(work, "dev-v2.0"))
    held, rows = articles[:12], sheets.shuffled_rows(articles)
    documents = sheets.write_documents(folder / "documents", held, "md")
    known = {row["id"] for article in held for row in article.rows}
    answerable = [row for row in rows if row["id"] in known]
    tested, fitted = answerable[:450], answerable[450:900]
    tested += [row for row in rows if row["id"] not in known][: len(tested) // 3]
    test, model = sheets.write_sheet(folder / "test.csv", tested), folder / "model"
    if not model.exists():
        sheet = sheets.write_sheet(folder / "questions.csv", fitted)
        _mrc("calibrate", ROBERTA_SQUAD, sheet, "--corpus", documents, "-o", model)

    def right(line: Row, row: Row) -> bool:
        answers = json.loads(row["answers"]) if row["id"] in known else []
        return any(score(line["answer"] or "", answer)[0] >= 0.5 for answer in answers)

    def answered(name: str, *options: object) -> list[Row]:
        lines = _predict(str(model), test, documents, folder / f"{name}.jsonl", *options)
        pairs = zip(lines, tested, strict=True)
        return [line | {"right": right(line, row)} for line, row in pairs if line["answer"]]

    every = answered("all")
    print(f"Calibration error {_calibration_error(every):.3f}, of {len(every)} answers")
    for asked in (0.8, 0.9):
        given = answered(f"precision-{asked}", "--precision", asked)
        met = np.mean([line["right"] for line in given])
        raw, own = (_most_answers(every, key, asked) for key in ("probability", "confidence"))
        print(
            f"Precision {asked}: met {met:.3f}, coverage {len(given) / len(tested):.3f}. With "
            f"hindsight: {own / len(tested):.3f}, or {raw / len(tested):.3f} by probability"
        )


def _file(work: Work, name: str) -> Path:
    return work.public(f"**/*{name}*.json*")


def _mrc(*words: object) -> None:
    if status := exit_status(*words):
        sys.exit(status)


def _predict(model: str, sheet: Path, documents: Path, output: Path, *options: object) -> list[Row]:
    if not output.exists():
        _mrc("predict", model, sheet, "--corpus", documents, "-o", output, *options)
    return read_lines(output)


def _report(title: str, model: str, sheet: Path, documents: Path, output: Path) -> None:
    _predict(model, sheet, documents, output)
    scores = metrics(mrc_dist.evaluate(output, sheet))
    print(f"{title}: F1 {scores['f1']:.1f}, EM {scores['exact_match']:.1f}", flush=True)


def _calibration_error(lines: list[Row]) -> float:
    """The mean gap between confidence and the share that is right, in ten bins of equal width."""
    stated = np.array([line["confidence"] for line in lines])
    gaps = stated - [line["right"] for line in lines]
    return np.abs(np.bincount(np.minimum(10 * stated, 9).astype(int), gaps)).sum() / len(lines)


def _most_answers(lines: list[Row], key: str, precision: float) -> int:
    """How many the best cut on `key` gives, of all cuts that reach that precision."""
    right = [line["right"] for line in sorted(lines, key=lambda line: -line[key])]
    counts = np.arange(1, len(right) + 1)
    return counts[np.cumsum(right) >= precision * counts].max(initial=0)


if __name__ == "__main__":
    run_parts("scripts.answers", __doc__, [english, formats, covid, chinese, confidence])
