import json

import pytest

import mrc_dist
from mrc_dist.errors import UserError
from tests.support import PAPER_TASKS, SAMPLES, as_a_run_writes, read_lines, train, write_lines

GUIDE = SAMPLES / "guide"
SHEET = [GUIDE / "questions.csv", "--columns={question: 问题, answer: 答案}"]
CORPUS = GUIDE / "documents"
QUICK = ("opinion", "selection")


def edit(folder, change):
    path = folder / "ensemble.json"
    record = json.loads(path.read_bytes())
    record.pop("checksum", None)
    change(record["calibration"])
    path.write_text(json.dumps(record))


def cut_at(folder, cut):
    """Makes any precision that cut, since a tiny model has none to offer."""
    edit(folder, lambda calibration: calibration.update(curve=[[cut, 100, 0.5, 1]]))


def first_rows(tmp_path, count):
    lines = SHEET[0].read_text("utf-8").splitlines(keepends=True)
    (tmp_path / "sheet.csv").write_text("".join(lines[: count + 1]), "utf-8")
    return [tmp_path / "sheet.csv", SHEET[1]]


@pytest.mark.parametrize(
    "task", [pytest.param(t, marks=[] if t in QUICK else pytest.mark.slow) for t in PAPER_TASKS]
)
def test_a_run_is_calibrated_and_withholds_answers(mrc, tmp_path, small, task):
    recipe, settings = small(task)
    dev = write_lines(tmp_path / "dev.jsonl", read_lines(SAMPLES / f"{task}.dev.jsonl")[:52])
    train(tmp_path / "run", settings, {"data.dev": dev, "data.test": None}, recipe=recipe)
    model, out = tmp_path / "model", tmp_path / "out"
    assert mrc("export", tmp_path / "run", model).status == 0
    lines = mrc_dist.load(model, device="cpu").predict(dev)
    assert as_a_run_writes(lines) == read_lines(tmp_path / "run/main/predictions.dev.jsonl")

    cut = sorted(line["confidence"] for line in lines)[26]
    cut_at(model, cut)
    assert mrc("predict", model, dev, "-o", out, "--precision=0.9", "--top=3").status == 0
    for line, given in zip(lines, read_lines(out), strict=True):
        if line["confidence"] >= cut:
            assert given == line | {"answers": given["answers"]}
            assert all(answer["confidence"] >= cut for answer in given["answers"])
        else:
            assert (given["answer"], given["answers"]) == (None, [])
            assert "precision 0.9 needs a confidence" in given["reason"]
    scores = mrc_dist.evaluate(out, dev)
    withheld = sum(line["confidence"] < cut for line in lines)
    assert (scores["withheld"], scores["given"]) == (withheld, 52 - withheld)
    assert mrc("predict", model, dev, "-o", out, "--precision=0.9", "--submission").status == 0
    metric = next(iter(scores))
    assert mrc_dist.evaluate(out, dev)[metric] == scores[metric]

    asked = mrc("ask", model, "门票多少钱", CORPUS, "--json")
    assert "confidence" not in json.loads(asked.out)["answers"][0]
    assert "with their own passages" in asked.err


def test_a_calibration_holds_only_as_it_was_fitted(mrc, tmp_path, trained):
    model, sheet = tmp_path / "model", first_rows(tmp_path, 60)
    options = [f"--corpus={CORPUS}", "--passages=2", "--unanswerable=0.1"]
    ended = mrc("calibrate", trained / "main/seed-1", *sheet, "-o", model, *options)
    assert "on 60 questions, and on 7 of them" in ended.out
    assert "weigh 10%" in ended.out
    loaded, question = mrc_dist.load(model, device="cpu"), "门票多少钱"
    answers = loaded.ask(question, CORPUS, passages=2, min_probability=0)["answers"]
    (line,) = loaded.predict([question], corpus=CORPUS, passages=2, top=3)
    assert (line["answers"], line["confidence"]) == (answers, answers[0]["confidence"])
    assert all(0 < answer["confidence"] < 1 for answer in answers)
    cut_at(model, 1)
    with pytest.warns(UserWarning, match="too few to promise precision 0.99"):
        result = mrc_dist.load(model).ask(question, CORPUS, passages=2, precision=0.99)
    assert (result["answers"], "precision 0.99" in result["reason"]) == ([], True)

    own = {"question": question, "context": "门票是40元。"}
    assert "confidence" not in loaded.predict([own], corpus=CORPUS, passages=2)[0]
    with pytest.raises(UserError, match="calibrated on passages from a corpus"):
        loaded.predict([own], precision=0.9)
    for extra, cause in {"--passages=3": "--passages 2", f"--with={trained}": "--with"}.items():
        ended = mrc("ask", model, question, CORPUS, extra)
        assert (ended.status, "confidence" in ended.out, cause in ended.err) == (0, False, True)
        assert mrc("ask", model, question, CORPUS, extra, "--precision=0.9").status == 2

    edit(model, lambda calibration: calibration.update(curve="lost"))
    assert "ensemble.json is missing or damaged" in mrc("ask", model, question, CORPUS).err


@pytest.mark.slow
def test_a_selection_model_is_calibrated_on_a_corpus_and_as_a_reranker(mrc, tmp_path, small):
    recipe, settings = small("selection")
    ranker, copy, model = tmp_path / "ranker", tmp_path / "copy", tmp_path / "model"
    train(ranker, settings, {"seeds": [1, 2]}, recipe=recipe)
    assert mrc("export", ranker / "main/seed-1", copy).status == 0
    options = [f"--corpus={CORPUS}", "--passages=2", f"--reranker={copy}"]
    ended = mrc("calibrate", copy, *first_rows(tmp_path, 50), "-o", model, *options)
    assert "weigh 25%" in ended.out
    loaded = mrc_dist.load(model, device="cpu")
    for reranker in (ranker / "main/seed-1", ranker / "main/seed-2", None):
        result = loaded.ask("门票多少钱", CORPUS, passages=2, reranker=reranker)
        is_same = reranker == ranker / "main/seed-1"
        assert ("confidence" in result["answers"][0]) == is_same
        assert ("with --reranker copy" in result.get("caveat", "")) != is_same


def test_what_cannot_be_calibrated_or_promised_is_refused(mrc, tmp_path, trained):
    def refusal(*arguments):
        ended = mrc("calibrate", trained, *arguments)
        assert (ended.status, (tmp_path / "new").exists()) == (2, False)
        return ended.err

    new = ["-o", tmp_path / "new"]
    assert "49 questions with answers are too few" in refusal(
        *first_rows(tmp_path, 49), *new, f"--corpus={CORPUS}"
    )
    unlabelled = [{"id": n, "question": "谁", "context": "他"} for n in range(50)]
    assert "0 questions" in refusal(write_lines(tmp_path / "a.jsonl", unlabelled), *new)
    assert "is not empty" in refusal(*SHEET, "-o", tmp_path)
    assert "Add --corpus" in refusal(*SHEET, *new, "--unanswerable=0.5")
    assert "not 25" in refusal(*SHEET, *new, "--unanswerable=25", f"--corpus={CORPUS}")
    assert "mrc calibrate" in mrc("ask", trained, "门票", CORPUS, "--precision=0.9").err
