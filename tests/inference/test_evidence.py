"""A calibration rests only on labelled, distinct questions that the model has not trained on."""

import csv
import json

import pytest

from mrc_dist.inference.ensemble import Ensemble
from tests.support import SAMPLES, read_lines, train, write_lines

TRAIN, DEV = (read_lines(SAMPLES / f"extractive.{split}.jsonl") for split in ("train", "dev"))


@pytest.fixture(scope="module")
def run(tmp_path_factory, small):
    folder, (recipe, settings) = tmp_path_factory.mktemp("evidence"), small("extractive")
    rows = {"data.train": write_lines(folder / "train.jsonl", TRAIN[:70]), "train.max_steps": 2}
    rows["data.dev"] = write_lines(folder / "dev.jsonl", [*DEV[:55], *_anew(TRAIN[:4] + DEV[:3])])
    train(folder / "run", settings, rows, recipe=recipe)
    return folder / "run"


def _anew(rows):
    """The same questions, as someone else would type them."""
    return [
        row | {"id": f"again-{n}", "question": row["question"].upper().strip("?") + " "}
        for n, row in enumerate(rows)
    ]


@pytest.fixture
def refusal(mrc, tmp_path, monkeypatch):
    def of(model, rows, *options):
        monkeypatch.setattr(Ensemble, "readings", None)  # it comes before any question is read
        sheet = write_lines(tmp_path / "sheet.jsonl", rows)
        ended = mrc("calibrate", model, sheet, "-o", tmp_path / "new", *options)
        assert (ended.status, (tmp_path / "new").exists()) == (2, False)
        return ended.err

    return of


def test_a_runs_own_calibration_leaves_out_what_is_no_evidence(run):
    calibration = json.loads((run / "main/ensemble.json").read_bytes())["calibration"]
    assert (calibration["questions"], sorted(calibration["left_out"].values())) == (55, [3, 4])


def test_training_questions_are_refused_wherever_the_model_goes(mrc, refusal, run, small, tmp_path):
    recipe, settings = small("extractive")
    for name, key in {"further": "train.init_from", "upon": "model.encoder"}.items():
        train(tmp_path / name, settings, {key: run}, recipe=recipe)
    assert mrc("export", run, tmp_path / "onnx", "--format=onnx").status == 0
    for model in (run, tmp_path / "further", tmp_path / "upon", tmp_path / "onnx"):
        assert "trained on 70 of these 170" in refusal(model, _anew(TRAIN[:70]) + DEV)
    (tmp_path / "towns.txt").write_text(TRAIN[0]["context"])
    assert "trained on 70 of these 70" in refusal(
        run, TRAIN[:70], "--corpus", tmp_path / "towns.txt"
    )


def test_only_the_drawn_shots_count_as_trained(mrc, small, tmp_path):
    recipe, settings = small("extractive")
    rows = write_lines(tmp_path / "rows.jsonl", TRAIN[:60])
    train(tmp_path / "run", settings, {"data.train": rows, "data.shots": 4}, recipe=recipe)
    ended = mrc("calibrate", tmp_path / "run", rows, "-o", tmp_path / "new")
    assert "on 56 questions. 4 rows are left out: the model was trained" in ended.err


def test_too_few_distinct_questions_are_refused_at_once(refusal, run):
    assert "69 rows are left out: an earlier row" in refusal(run, _anew(DEV[:1] * 70))
    one_question = [row | {"question": "What is it?"} for row in DEV]
    assert "10 questions with answers are too few" in refusal(run, one_question)
    few = [row | {"question": f"What is {n % 9}?"} for n, row in enumerate(DEV)]
    assert "only 9 distinct questions" in refusal(run, few)
    blank = DEV[:30] + [row | {"answer": ""} for row in DEV[30:]]
    assert "70 rows are left out: no answer" in refusal(run, blank)


@pytest.mark.parametrize("cell", ["", "[]"])
@pytest.mark.parametrize("has_corpus", [False, True])
def test_blank_answers_are_counted_with_the_way_to_mark_them(mrc, run, tmp_path, cell, has_corpus):
    with (tmp_path / "sheet.csv").open("w", newline="") as file:
        rows = (
            [f"Row {n}: {row['question']}", row["context"], row["answer"] if n >= 20 else cell]
            for n, row in enumerate(DEV[:80])
        )
        csv.writer(file).writerows([["question", "context", "answer"], *rows])
    (tmp_path / "towns.txt").write_text(DEV[0]["context"])
    corpus = ["--corpus", tmp_path / "towns.txt", "--unanswerable=0"] if has_corpus else []
    ended = mrc("calibrate", run, file.name, "-o", tmp_path / "new", *corpus)
    if cell:
        assert "Fitted on 80 questions. Questions without an answer weigh 25%" in ended.out
    else:
        for text in (ended.err, " ".join(ended.out.split())):
            assert "20 rows are left out: no answer is given. In extractive, write []" in text


@pytest.mark.parametrize(("keep", "margin"), [("best", 0.5), ("last", 0)])
def test_questions_that_chose_the_weights_get_a_margin(mrc, small, tmp_path, keep, margin):
    def margin_of(folder):
        return json.loads((folder / "ensemble.json").read_bytes())["calibration"]["margin"]

    recipe, settings = small("extractive")
    dev = write_lines(tmp_path / "dev.jsonl", DEV[:55])
    choice = {"data.dev": dev, "train.keep": keep, "train.eval_every": 1}
    train(tmp_path / "run", settings, choice, recipe=recipe)
    for name, rows in {"same": dev, "other": write_lines(tmp_path / "b", TRAIN[100:160])}.items():
        assert mrc("calibrate", tmp_path / "run", rows, "-o", tmp_path / name).status == 0
    margins = [margin_of(tmp_path / name) for name in ("run/main", "same", "other")]
    assert margins == [margin, margin, 0]
