import json

import pytest

import mrc_dist
from mrc_dist.errors import UserError
from tests.support import SAMPLES, write_lines


def evaluate(folder, predictions, references):
    files = write_lines(folder / "p", predictions), write_lines(folder / "r", references)
    return mrc_dist.evaluate(*files)


@pytest.mark.parametrize(
    ("question", "context", "answers", "prediction", "f1", "exact"),
    [
        ("Where?", "In Lund.", ["Lund", "."], "", 0, 0),
        ("Which word?", "The end.", ["The"], "the", 100, 100),
        ("Where?", "钟在南山脚下。", ["南山脚下"], "南山", 200 / 3, 0),
        ("Where?", "It is in a place called 南山脚下.", ["南山脚下"], "南山", 200 / 3, 0),
        ("When?", "钟造于1380年。", ["1380"], "1380年", 200 / 3, 0),
        ("钟在哪里", "It is in the old town.", ["the old town"], "old town", 100, 100),
        ("型号是什么", "型号是 X2. 很旧。", ["X2"], "X2.", 200 / 3, 0),
    ],
)
def test_the_answers_language_picks_the_metric(
    tmp_path, question, context, answers, prediction, f1, exact
):
    row = {"id": "a", "question": question, "context": context, "answers": answers}
    scores = evaluate(tmp_path, [{"a": prediction}], [row])
    assert (scores["f1"], scores["exact_match"]) == pytest.approx((f1, exact))


def test_an_empty_list_of_answers_is_scored_as_unanswerable(tmp_path):
    qas = [{"id": n, "question": "?", "answers": [{"text": "a1"}] * n} for n in (0, 1)]
    squad = {"data": [{"paragraphs": [{"context": "a1", "qas": qas}]}]}
    scores = evaluate(tmp_path, [{"0": "a1", "1": "a1"}], [squad])
    assert (scores["f1"], scores["questions"]) == (50, 2)


@pytest.mark.parametrize(
    ("asked", "label", "predicted"),
    [
        ({"context": "b"}, {"answer": "b"}, {"answer": "b"}),
        ({"documents": ["b"]}, {"answer": "b"}, {"answer": "b"}),
        ({"passage": "b"}, {"answer": False}, {"answer": False}),
        ({"candidates": ["b"]}, {"labels": [1]}, {"probabilities": [1]}),
    ],
)
def test_every_question_is_scored_or_counted(mrc, tmp_path, asked, label, predicted):
    rows = ["damaged", {"id": 0, "question": "?"} | asked | label, {"question": "?"} | asked]
    files = write_lines(tmp_path / "p", [{"id": 0} | predicted]), write_lines(tmp_path / "r", rows)
    command = ["evaluate", *files, "--skip-bad-records"]
    scores = json.loads(mrc(*command, "--json").out)
    assert [scores[key] for key in ("questions", "skipped", "unlabelled")] == [2, 1, 1]
    assert next(iter(scores.values())) == 50
    assert mrc(*command).out.splitlines()[-2:] == [
        "Not scored: 1 more question without a right answer.",
        "Counted as unanswered: 1 record that cannot be read.",
    ]
    with pytest.raises(ValueError, match=r"line 1: .* with --skip-bad-records"):
        mrc_dist.evaluate(*files)


def test_each_question_of_a_broken_paragraph_counts(mrc, tmp_path):
    qas = [{"qid": n, "question": "?", "answers": ["b"]} for n in range(4)]
    lines = [{"context": "b", "qas": qas[:1]}, {"context": ["b"], "qas": qas[1:]}]
    files = write_lines(tmp_path / "p", [{"0": "b"}]), write_lines(tmp_path / "r", lines)
    assert json.loads(mrc("evaluate", *files, "--skip-bad-records", "--json").out)["f1"] == 25


def test_a_submission_is_scored_without_passages(tmp_path):
    assert (
        evaluate(tmp_path, [{"7": "b"}], [{"id": 7, "question": "?", "answer": "b"}])["f1"] == 100
    )


def test_a_file_of_no_task_is_named(tmp_path):
    with pytest.raises(UserError, match=r"fields of no task: prompt, reply\..*--task"):
        evaluate(tmp_path, [{"id": 1, "answer": "b"}], [{"prompt": "?", "reply": "b"}])


def test_limits_of_predictions(tmp_path):
    for passage in ({"context": "b"}, {"documents": "b"}):
        row = {"id": 1, "question": "?", "answer": "b"} | passage
        with pytest.raises(UserError, match=r"line 1: .* more than 100,000 characters"):
            evaluate(tmp_path, [{"id": 1, "answer": "b" * 100_001}], [row])
    (tmp_path / "ranks").write_text("1 0 900000 0 0.5 0\n")
    with pytest.raises(UserError, match="candidates have no score"):
        mrc_dist.evaluate(tmp_path / "ranks", tmp_path / "r", task="selection")


@pytest.mark.parametrize(
    ("header", "cells", "own"),
    [("context", ["", " "], 0), ("context", ["打过电话", ""], 1), ("label", ["价格", "特产"], 0)],
)
def test_a_sheet_with_further_columns_is_scored_whole(mrc, tmp_path, trained, header, cells, own):
    sheet, answers = tmp_path / "sheet.csv", tmp_path / "answers.jsonl"
    rows = map(",".join, zip(["门票多少钱", "有什么特产"], ["40元", "腊肉"], cells, strict=True))
    sheet.write_text("\n".join([f"question,answer,{header}", *rows]), "utf-8")
    ended = mrc("predict", trained, sheet, "--corpus", SAMPLES / "guide/documents", "-o", answers)
    assert ("1  not retrieved: the row has a passage of its own" in ended.err) == bool(own)
    scores = mrc_dist.evaluate(answers, sheet)
    assert (scores["questions"], scores["missing"], scores["unmatched"]) == (2, 0, 0)
