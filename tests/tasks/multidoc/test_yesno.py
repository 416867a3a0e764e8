"""model.yesno_head, on questions whose answer no span holds."""

import json

import numpy as np
import pytest

import mrc_dist
from mrc_dist.inference.model import Model
from tests.support import parts, read_lines, train, write_lines

THINGS = ("fox", "owl", "elk", "bat", "cat", "dog")


def rows(things=THINGS):
    for thing in things:
        for verb, answer in (("may", "是"), ("cannot", "否")):
            context = f"the {thing} {verb} enter"
            yield {"question": f"can the {thing} enter", "context": context, "answer": answer}
        yield {"question": "who will enter", "context": f"the {thing} may enter", "answer": thing}


@pytest.fixture(scope="module")
def settings(tmp_path_factory, tiny):
    path = write_lines(tmp_path_factory.mktemp("rows") / "rows.jsonl", rows())
    changes = dict.fromkeys(["data.train", "data.dev"], str(path))
    changes |= {"data.test": None, "train.eval_every": "end"}
    return tiny | changes | {"model.yesno_head": True, "train.epochs": 25, "train.lr": 0.02}


@pytest.fixture(scope="module")
def output(tmp_path_factory, settings):
    train(folder := tmp_path_factory.mktemp("yesno"), settings)
    return folder


def test_it_answers_with_the_label_where_the_references_do(output):
    questions = list(rows(["yak"]))
    found = mrc_dist.load(output).predict([row | {"answer": None} for row in questions])
    assert [one["answer"] for one in found] == [row["answer"] for row in questions]
    assert [one.get("yesno") for one in found] == ["Yes", "No", None]
    assert [len(one["spans"]) for one in found] == [0, 0, 1]


def test_a_question_of_another_type_gets_a_span(output):
    row = {"question": "can the fox enter", "documents": ["the fox may enter"]}
    typed = [row | {"id": kind, "question_type": kind} for kind in ("yes_no", "entity")]
    assert [one["answer"] == "是" for one in mrc_dist.load(output).predict(typed)] == [True, False]


def test_the_tables_show_its_accuracy_beside_always_yes(output):
    header, _, trained, rule = (output / "results.md").read_text("utf-8").splitlines()[:4]
    assert header.endswith("| dev yesno_accuracy |")
    assert trained.endswith("| 100.00 |")
    assert rule.startswith("| rule |")
    assert rule.endswith("| 50.00 |")


def test_asking_cites_the_passage(output, tmp_path):
    (tmp_path / "rules.txt").write_text(text := "the fox cannot enter")
    best = mrc_dist.load(output).ask("can the fox enter", tmp_path)["answers"][0]
    assert (best["answer"], best["start"], best["end"]) == ("否", 0, len(text))


def test_it_averages_with_a_model_that_has_no_head(output, trained, settings):
    for models in ([output, trained], [trained, output]):
        found = Model(models, "cpu").predict(settings["data.dev"])
        assert [one["answer"] == "是" for one in found[:2]] == [models[0] == output, False]


def test_a_student_learns_it_from_unlabelled_questions(output, settings, tmp_path):
    labelled = write_lines(tmp_path / "few.jsonl", rows(["ant"]))
    asked = [{key: row[key] for key in ("question", "context")} for row in rows()]
    changes = {"data.train": labelled, "data.unlabelled": write_lines(tmp_path / "u.jsonl", asked)}
    cell = train(tmp_path / "out", settings, changes, {"train.teacher": output})
    assert cell["ensemble"]["dev"]["rouge_l"] == 100


def test_a_teacher_without_a_head_teaches_the_head_nothing(trained, settings, tmp_path):
    asked = [{key: row[key] for key in ("question", "context")} for row in rows()] * 3
    unlabelled = write_lines(tmp_path / "u.jsonl", [row | {"id": n} for n, row in enumerate(asked)])
    changes = {"data.unlabelled": unlabelled, "train.teacher": trained}
    assert train(tmp_path / "out", settings, changes)["ensemble"]["dev"]["yesno_accuracy"] == 100


def test_further_training_on_one_label_keeps_the_word_for_the_other(output, settings, tmp_path):
    agreed = (row | {"answer": "对"} for row in rows() if row["answer"] == "是")
    changes = {"data.train": write_lines(tmp_path / "yes.jsonl", agreed), "train.max_steps": 0}
    train(tmp_path / "out", settings, changes, {"train.init_from": output})
    found = mrc_dist.load(tmp_path / "out").predict(settings["data.dev"])
    assert [one["answer"] for one in found[:2]] == ["对", "否"]


@pytest.mark.parametrize(
    ("wording", "expected"),
    [
        ({"Yes": "是", "No": "否"}, ("否", "No")),
        ({"Yes": "是", "No": ""}, ("fox", "No")),
        ({}, ("fox", "Yes")),
    ],
)
def test_a_label_is_given_only_as_far_as_it_was_learned(settings, tmp_path, wording, expected):
    _, decoder, _, _ = parts(tmp_path, "demo", settings)
    decoder.wording = wording
    example = {"id": 1, "type": "YES_NO", "texts": {"0 0": "fox"}}
    sure = {"positions": np.array([[0, 0, 0, 3, 0]]), "start": np.ones(1), "end": np.ones(1)}
    no = {"yesno": np.array([0.1, 0.9, 0, 1])}
    found = decoder.decode(example, sure | no)
    assert (found["answer"], found["yesno"]) == expected


def test_a_head_without_labels_learns_no_wording(settings, tmp_path):
    spans = write_lines(tmp_path / "spans.jsonl", (r for r in rows() if r["answer"] in THINGS))
    assert parts(tmp_path, "demo", settings, {"data.train": str(spans)})[1].wording == {}


def test_without_the_head_the_dropped_rows_name_it(settings, tmp_path):
    train(tmp_path, settings, {"model.yesno_head": False, "train.max_steps": 0})
    (manifest,) = tmp_path.glob("prepared/train-*/manifest.json")
    counts = json.loads(manifest.read_text())["counts"]
    assert [count for reason, count in counts.items() if "model.yesno_head" in reason] == [12]
    assert read_lines(tmp_path / "main/analysis/dev.jsonl")[0]["missed"] == "wrong yes or no"


def test_accuracy_counts_only_questions_that_have_a_label(tmp_path):
    stated = {"question_type": "YES_NO", "answers": ["it is", "hardly"]}
    pairs = [
        (stated | {"yesno_answers": ["yes", "no"]}, {"answer": "it", "yesno": "No"}),
        (stated | {"yesno_answers": ["Depends"]}, {"answer": "it", "yesno": "No"}),
        ({"answers": ["是的。"]}, {"answer": "Yes"}),
        ({"answers": ["no"]}, None),
        ({"answers": ["no"], "question_type": "ENTITY"}, {"answer": "no"}),
    ]
    references = [{"id": n, "question": "", "documents": []} | r for n, (r, _) in enumerate(pairs)]
    predictions = [{"id": n} | one for n, (_, one) in enumerate(pairs) if one]
    scores = mrc_dist.evaluate(
        write_lines(tmp_path / "p.jsonl", predictions),
        write_lines(tmp_path / "r.jsonl", references),
    )
    assert scores["yesno_accuracy"] == 50
    assert "yesno_accuracy" not in scores["by"]["type"]["ENTITY"]
