import numpy as np
import pytest

import mrc_dist
from mrc_dist.tasks.multidoc.positions import averaged
from tests.support import parts, read_lines, train, write_lines


def member(positions, start, end):
    return {"positions": np.array(positions), "start": np.array(start), "end": np.array(end)}


def test_members_with_other_tokens_and_passages_meet_on_characters():
    words = member([[0, 0, 0, 2, 0], [0, 0, 2, 4, 0]], [0.2, 0.8], [0.4, 0.6])
    pieces = member([[1, -1, 0, 1, 0], [0, 0, 2, 3, 0], [0, 0, 3, 4, 0]], [0.1, 0.9, 0], [0, 1, 0])
    found = averaged([words, pieces])
    expected = [[0, 0, 0, 2, 0], [0, 0, 2, 3, 0], [0, 0, 3, 4, 0], [1, -1, 0, 1, 1]]
    assert found["positions"].tolist() == expected
    assert found["start"] == pytest.approx([0.1, 0.85, 0, 0.05])
    assert found["end"] == pytest.approx([0.2, 0.5, 0.3, 0])
    assert found["starts"].T.tolist() == [[0.2, 0.8, 0, 0], [0, 0.9, 0, 0.1]]
    assert found["ends"].T.tolist() == [[0.4, 0, 0.6, 0], [0, 1, 0, 0]]


@pytest.mark.parametrize(
    ("average", "answer", "probability"), [("boundaries", "a b c d", 0.25), ("spans", "a b", 0.3)]
)
def test_whole_spans_join_no_members_start_to_anothers_end(
    tmp_path, small, average, answer, probability
):
    row = {"id": 1, "question": "a", "documents": ["a b c d"], "answer": "a b"}
    own = {"data.dev": str(write_lines(tmp_path / "a.jsonl", [row])), "model.average": average}
    _, decoder, _, (example,) = parts(tmp_path, *small("multidoc"), own)
    left = member(example["positions"], [1, 0, 0, 0], [0.4, 0.6, 0, 0])
    right = member(example["positions"], [0, 0, 0.5, 0.5], [0, 0, 0, 1])
    found = decoder.decode(example, decoder.average([left, right]))
    assert (found["answer"], found["probability"]) == (answer, pytest.approx(probability))


def test_a_finished_ensemble_turns_to_whole_spans_without_training(mrc, tmp_path, small):
    recipe, settings = small("multidoc")
    settings = settings | {"seeds": [1, 2]}
    train(tmp_path / "old", settings, recipe=recipe)
    own = {"train.init_from": tmp_path / "old", "train.max_steps": 0, "train.min_steps": 0}
    train(tmp_path / "new", settings, own, {"model.average": "spans"}, recipe=recipe)
    for seed in (1, 2):
        weights = [
            tmp_path / f"{n}/main/seed-{seed}/model/model.safetensors" for n in ("old", "new")
        ]
        assert weights[0].read_bytes() == weights[1].read_bytes()
    assert (
        mrc("predict", tmp_path / "new", settings["data.dev"], "-o", tmp_path / "out").status == 0
    )
    old, new, predicted = (
        [line["probability"] for line in read_lines(tmp_path / name)]
        for name in ("old/main/predictions.dev.jsonl", "new/main/predictions.dev.jsonl", "out")
    )
    assert predicted == pytest.approx(new, rel=1e-5) and new != pytest.approx(old, rel=1e-5)


def test_an_answer_across_sorted_sentences_is_their_slices(tmp_path, small):
    row = {"id": 1, "question": "红狐", "documents": ["甲。乙。红狐。"], "answer": "甲"}
    own = {"data.dev": str(write_lines(tmp_path / "a.jsonl", [row])), "data.dev_passages": "sorted"}
    _, decoder, _, (example,) = parts(tmp_path, *small("multidoc"), own)
    ends = np.eye(example["length"])
    found = decoder.decode(example, member(example["positions"], ends[0], ends[-1]))
    assert found["answer"] == "红狐。甲。乙。"
    assert [(span["start"], span["end"]) for span in found["spans"]] == [(4, 7), (0, 4)]


@pytest.mark.parametrize("way", ["best", "fused", "ranked", "sorted", "by_source"])
def test_removing_the_answers_changes_no_prediction(tmp_path, small, way):
    recipe, settings = small("multidoc")
    rows = read_lines(settings["data.dev"])
    for row in rows:
        for page in row["documents"]:
            del page["is_selected"]
    kept = ("question_id", "question", "question_type", "documents")
    bare = write_lines(tmp_path / "bare.jsonl", [{key: row[key] for key in kept} for row in rows])
    own = {"data.test": bare, "data.dev_passages": way, "data.train_passages": "sorted_by_answer"}
    train(tmp_path, settings, own, {"data.passage_words": 12}, recipe=recipe)
    dev, test = (read_lines(tmp_path / f"main/predictions.{s}.jsonl") for s in ("dev", "test"))
    assert dev == test


def test_predict_averages_with_a_model_of_another_tokenizer(mrc, tmp_path, small, encoder):
    recipe, settings = small("multidoc")
    settings = settings | {"train.min_steps": 50, "train.lr": 0.01}
    train(tmp_path / "a", settings, {"data.dev_passages": "sorted"}, recipe=recipe)
    other = {"model.type": "transformer", "model.encoder": encoder}
    train(tmp_path / "b", settings, other, recipe=recipe)
    given = [tmp_path / "a", settings["data.dev"], "--with", tmp_path / "b"]
    assert mrc("predict", *given, "-o", tmp_path / "out").status == 0
    assert mrc_dist.evaluate(tmp_path / "out", settings["data.dev"])["rouge_l"] > 80
