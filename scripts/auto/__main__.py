"""Makes mrc_dist/auto/fit.json, and repeats the figures of docs/results.md for `auto`."""

import json
import random
import re
import statistics
import time

import numpy as np

import mrc_dist
from mrc_dist.auto.fit import Fit
from mrc_dist.auto.model import Auto
from mrc_dist.auto.task import EXTRACTIVE
from mrc_dist.confidence.features import candidates
from mrc_dist.confidence.fitting import Fitting
from mrc_dist.formats.locating import holds
from mrc_dist.saved_models.auto import Parts
from scripts.auto import feedback, fitting, sets
from scripts.files import ROOT, Row, read_lines, write_lines
from scripts.reproduce.tables import print_table
from scripts.runs import exit_status
from scripts.search import write_documents
from scripts.work import Work, run_parts


def fit(work: Work) -> None:
    """Writes the file. No question that is measured on takes part."""
    fitted = fitting.fitted(work).model_dump_json()
    rounded = json.loads(fitted, parse_float=lambda number: round(float(number), 4))
    text = json.dumps(rounded, ensure_ascii=False, indent=1)
    text = re.sub(r"\[[^]]*\]", lambda found: json.dumps(json.loads(found[0])), text)
    (ROOT / "mrc_dist/auto/fit.json").write_text(text + "\n", "utf-8")


def mrc(*words: object) -> None:
    if status := exit_status(*words):
        raise SystemExit(status)


def answered(work: Work, name: str, asked: sets.Questions, *model: object) -> list[Row]:
    """`model` may have options. Each line also has its question's `references`."""
    sheet = write_lines(work.folder / f"{name}.questions.jsonl", asked.rows)
    if not (output := work.folder / f"{name}.answers.jsonl").exists():
        mrc("predict", *model, sheet, "--corpus", asked.documents, "-o", output)
    pairs = zip(read_lines(output), asked.rows, strict=True)
    return [
        line | {"question": row["question"], "references": row["answers"]} for line, row in pairs
    ]


def f1(line: Row, text: str | None) -> float:
    reference = EXTRACTIVE.scorer.plain_reference(line["question"], line["references"])
    return 100 * EXTRACTIVE.scorer.measure({"id": 0, "answer": text or ""}, reference)[0]


def _with_answers(asked: sets.Questions) -> sets.Questions:
    return asked._replace(rows=[row for row in asked.rows if row["answers"]])


def _report(work: Work, name: str, asked: sets.Questions, with_rule: bool = False) -> list[Row]:
    lines = answered(work, name, asked, "auto")
    scores, given = (
        [f1(one, one["answer"]) for one in lines],
        [one for one in lines if one["answer"]],
    )
    shares = {
        "F1": np.mean(scores),
        "its standard error": np.std(scores) / len(scores) ** 0.5,
        "no sure answer, %": 100 * (1 - len(given) / len(lines)),
        "answered with a span, %": 100
        * sum(x["answer"] != x["evidence"]["text"] for x in given)
        / len(lines),
    }
    if with_rule:
        model = mrc_dist.load("auto")
        best = (model.search(one["question"], asked.documents, top=1)[0]["text"] for one in lines)
        shares["F1 of the reranker's whole passage"] = np.mean([*map(f1, lines, best)])
    print_table([f"{len(lines)} questions", ""], shares.items())
    return lines


def manual(work: Work) -> None:
    """Questions about a television's manual."""
    _report(work, "manual", sets.manual(work, False), with_rule=True)


def clapnq(work: Work) -> None:
    """Search queries, against the sentences that answer them."""
    _report(work, "clapnq", _with_answers(sets.clapnq(work, False)), with_rule=True)


def squad(work: Work) -> None:
    """SQuAD's articles as files."""
    _report(work, "squad", sets.squad(work, False))


def cmrc(work: Work) -> None:
    """CMRC's passages as files, without a reader."""
    lines = _report(work, "cmrc", sets.cmrc(work, False))
    texts = [line["evidence"]["text"] if line["answer"] else "" for line in lines]
    held = [
        any(holds(text, one) for one in line["references"])
        for line, text in zip(lines, texts, strict=True)
    ]
    length = statistics.median(map(len, filter(None, texts)))
    print(
        f"The evidence holds a reference for {np.mean(held):.1%}. Its median length is {length:g}."
    )


def precision(work: Work) -> None:
    """A precision of 0.8 on CLAPnq in int8, where half of the questions have no answer."""
    fitted, model = sets.clapnq(work, True), work.folder / "calibrated"
    if not model.exists():
        sheet = write_lines(work.folder / "calibration.jsonl", fitted.rows)
        start = fitting.in_int8(work, "int8", Fit.shipped())
        mrc(
            "calibrate",
            start,
            sheet,
            "--corpus",
            fitted.documents,
            "--unanswerable=0.5",
            "-o",
            model,
        )
    lines = answered(work, "precision", sets.clapnq(work, False), model, "--precision=0.8")
    given = [line for line in lines if line["answer"]]
    print(f"{len(given)} of {len(lines)} questions are answered.")
    for name, is_right in {"as calibrated": _counts_as_right, "by F1 alone": _has_f1}.items():
        print(f"Right, {name}: {sum(map(is_right, given))}.")


def draws(work: Work) -> None:
    """The same for 200 ways to halve the measured questions, none of which the fit has seen."""
    (documents, rows), model = (
        sets.clapnq(work, False),
        Auto(fitting.in_int8(work, "int8", Fit.shipped())),
    )
    retriever = model.retriever([documents], "utf-8", None, None, None)
    assert retriever
    answering = model.answering(retriever, None)
    ensemble, records = answering.ensemble, answering.with_passages(model.rows(rows, retriever))
    asked = [
        (one.example, candidates(ensemble.decoder, one.example, one.members))
        for one in ensemble.read(records)
    ]
    right = {example["id"]: ensemble.is_right(example, found[0].answer) for example, found in asked}
    chance, met = random.Random(0), []
    halves = [
        [
            one
            for one in asked
            if bool(one[0]["reference"] and one[0]["reference"]["answers"]) == has
        ]
        for has in (True, False)
    ]
    for _ in range(200):
        first, second = (chance.sample(half, len(half)) for half in halves)
        fitter = Fitting(lambda example, _: right[example["id"]])
        for example, found in first[:100] + second[:100]:
            fitter.add(example, found[:1])
        calibration, rest = fitter.fit(0.5, retriever.retrieval), first[100:] + second[100:]
        if calibration and (point := calibration.promise(0.8).point):
            given = [
                right[one["id"]]
                for one, (best, *_) in rest
                if best.role == "first" and calibration.confidence(best) >= point.cut
            ]
            met += [(np.mean(given), len(given) / len(rest))] if given else []
    precisions, coverages = np.array(met).T
    print(f"{len(met)} draws answer: precision {precisions.mean():.3f} ± {precisions.std():.3f},")
    print(f"coverage {coverages.mean():.1%}; {np.mean(precisions >= 0.75):.0%} of them reach 0.75.")


def _has_f1(line: Row) -> bool:
    return bool(line["references"]) and f1(line, line["answer"]) >= 50


def _counts_as_right(line: Row) -> bool:
    is_held = any(holds(line["answer"], one) for one in line["references"])
    return is_held or _has_f1(line) or _has_f1(line | {"answer": line["evidence"]["text"]})


def trained(work: Work) -> None:
    """The manual again, after training each part on feedback for its other sections."""
    start, others = fitting.in_int8(work, "int8", Fit.shipped()), sets.manual(work, True)
    sheet = feedback.marked(others, start, work.folder / "feedback.csv")
    data = {"data.train": sheet, "data.corpus": others.documents}
    search = {"data.embedder": work.folder / "search"}
    work.train("search", "search", data | {"model.encoder": Parts().embedder})
    work.train("rerank", "rerank", {**data, **search, "model.encoder": Parts().reranker})
    search["data.reranker"] = work.folder / "rerank"
    work.train("answers", "answers", {**data, **search, "model.encoder": Parts().reader})
    names = {"embedder": "search", "reranker": "rerank", "reader": "answers"}
    options = [f"--{part}={work.folder / name}" for part, name in names.items()]
    lines = answered(work, "trained", sets.manual(work, False), "auto", *options)
    print(f"F1 {np.mean([f1(line, line['answer']) for line in lines]):.1f}")


def speed(work: Work) -> None:
    """One question at a time over SciFact's abstracts, in int8."""
    abstracts = read_lines(work.public("scifact/abstracts.jsonl*"))
    folder = write_documents(work.folder / "abstracts", abstracts, "id")
    model = mrc_dist.load(fitting.in_int8(work, "int8", Fit.shipped()))
    first, *questions = (
        row["question"] for row in read_lines(work.public("scifact/test.jsonl"))[:51]
    )
    model.ask(first, folder)
    seconds = []
    for question in questions:
        started = time.perf_counter()
        model.ask(question, folder)
        seconds.append(time.perf_counter() - started)
    passages = len(model.corpus([folder], "utf-8").view.rows)
    print(
        f"{passages:,} passages: a median of {np.median(seconds):.2f} s, at most {max(seconds):.2f}"
    )


if __name__ == "__main__":
    run_parts(
        "scripts.auto",
        __doc__,
        [fit, manual, clapnq, squad, cmrc, precision, draws, trained, speed],
    )
