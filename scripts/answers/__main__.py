"""Repeats the figures that docs/results.md gives for answers from documents.

    .venv/bin/python -m scripts.answers DATA WORK [PART]... [KEY=VALUE]...

The public files are looked for anywhere under DATA. Of SQuAD 2.0's dev set, the figures are for
the articles that sheets.py lists. The parts are english, formats, covid, chinese and confidence: by
default all, which takes hours. Overrides go to training. What WORK already holds is not made again.
"""

import json
import sys
from pathlib import Path

import numpy as np

import mrc_dist
from mrc_dist.cli.main import main
from mrc_dist.tasks.extractive.scorer import english as score
from scripts.answers import sheets

CHECKPOINT = "deepset/roberta-base-squad2"
CMRC = {"train": "cmrc2018_train", "dev": "cmrc2018_trial"}


class Measurement:
    def __init__(self, data, work, overrides):
        self._data, self._work, self._overrides = data, work, overrides

    def _file(self, name):
        return min(self._data.rglob(f"*{name}*.json*"))

    def _squad(self):
        return sheets.half_of_squad(self._file("dev-v2.0"))

    def _folder(self, name):
        (self._work / name).mkdir(parents=True, exist_ok=True)
        return self._work / name

    def _train(self, recipe, output, *settings):
        _mrc("run", recipe, *settings, f"output={output}", *self._overrides, "--inline")
        return output

    def english(self, suffixes=("md",)):
        folder, articles = self._folder("english"), self._squad()
        sheet = sheets.write_sheet(folder / "test.csv", sheets.shuffled_rows(articles)[:500])
        for suffix in suffixes:
            documents = sheets.write_documents(folder / suffix, articles, suffix)
            _report(f"English, {suffix}", CHECKPOINT, sheet, documents, folder / f"{suffix}.jsonl")

    def formats(self):
        self.english(("html", "docx", "pdf"))

    def covid(self):
        folder = self._folder("covid")
        sheets.write_covid(self._file("covidQA"), folder)
        test, documents = folder / "test.csv", folder / "documents"
        data = f"data.train={folder}/questions.csv", f"data.corpus={documents}"
        untrained = f"data.dev={test}", f"data.corpus={documents}", "train.max_steps=0"
        models = {
            "checkpoint": CHECKPOINT,
            "start": self._train("answers", folder / "runs/start", *untrained),
            "trained": self._train("answers", folder / "runs/answers", *data),
        }
        for name, model in models.items():
            _report(f"COVID-QA, {name}", model, test, documents, folder / f"{name}.jsonl")

    def chinese(self):
        folder, articles = self._folder("chinese"), sheets.articles_in(self._file("cmrc2018_dev"))
        data = (f"data.{k}={self._file(v)}" for k, v in CMRC.items())
        reader = folder / "reader"
        if not reader.exists():
            _mrc("export", self._train("chinese", folder / "run", *data), reader)
        sheet = sheets.write_sheet(folder / "test.csv", sheets.shuffled_rows(articles)[:400])
        documents = sheets.write_documents(folder / "documents", articles, "md")
        _report("Chinese", reader, sheet, documents, folder / "answers.jsonl")

    def confidence(self):
        """A quarter of the tested questions are on articles that the folder has never held."""
        folder, articles = self._folder("confidence"), self._squad()
        held = articles[:12]
        documents, known = sheets.write_documents(folder / "documents", held, "md"), _ids(held)
        rows = sheets.shuffled_rows(articles)
        answerable = [row for row in rows if row["id"] in known]
        tested, fitted = answerable[:450], answerable[450:900]
        tested += [row for row in rows if row["id"] not in known][: len(tested) // 3]
        test, model = sheets.write_sheet(folder / "test.csv", tested), folder / "model"
        if not model.exists():
            sheet = sheets.write_sheet(folder / "questions.csv", fitted)
            _mrc("calibrate", CHECKPOINT, sheet, "--corpus", documents, "-o", model)

        def right(line, row):
            answers = json.loads(row["answers"]) if row["id"] in known else []
            return any(score(line["answer"] or "", answer)[0] >= 0.5 for answer in answers)

        def answered(name, *options):
            lines = _predict(model, test, documents, folder / f"{name}.jsonl", *options)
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


def _ids(articles):
    return {row["id"] for article in articles for row in article.rows}


def _mrc(*arguments):
    try:
        main(list(map(str, arguments)))
    except SystemExit as ended:
        if ended.code:
            raise


def _predict(model, sheet, documents, output, *options):
    if not output.exists():
        _mrc("predict", model, sheet, "--corpus", documents, "-o", output, *options)
    return [json.loads(line) for line in output.read_bytes().splitlines()]


def _report(title, model, sheet, documents, output):
    _predict(model, sheet, documents, output)
    scores = mrc_dist.evaluate(output, sheet)
    print(f"{title}: F1 {scores['f1']:.1f}, EM {scores['exact_match']:.1f}", flush=True)


def _calibration_error(lines):
    """The mean gap between confidence and the share that is right, in ten bins of equal width."""
    confidence = np.array([line["confidence"] for line in lines])
    gaps = confidence - [line["right"] for line in lines]
    return np.abs(np.bincount(np.minimum(10 * confidence, 9).astype(int), gaps)).sum() / len(lines)


def _most_answers(lines, key, precision):
    """How many the best cut on `key` gives, of all cuts that reach that precision."""
    right = [line["right"] for line in sorted(lines, key=lambda line: -line[key])]
    counts = np.arange(1, len(right) + 1)
    return counts[np.cumsum(right) >= precision * counts].max(initial=0)


if __name__ == "__main__":
    data, work, *rest = sys.argv[1:]
    measurement = Measurement(Path(data), Path(work), [one for one in rest if "=" in one])
    parts = [one for one in rest if "=" not in one]
    for part in parts or ("english", "formats", "covid", "chinese", "confidence"):
        getattr(measurement, part)()
