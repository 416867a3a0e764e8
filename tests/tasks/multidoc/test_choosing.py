"""The rank prior, the document loss, all good labels, and windows."""

import json

import numpy as np
import pytest
import torch

import mrc_dist
from mrc_dist.tasks.multidoc.collator import _windows
from mrc_dist.tasks.multidoc.features import Segmented, word_features
from mrc_dist.tasks.multidoc.formats import DocumentForm
from mrc_dist.tasks.multidoc.labels import good_labels, span_targets
from mrc_dist.tasks.multidoc.passages import Page, choose
from mrc_dist.text.segmenting import Segmenter
from tests.support import parts, train, write_lines

PRIOR = {"model.rank_prior": True}


def question(number, *texts, selected=()):
    documents = [{"paragraphs": [t], "is_selected": n in selected} for n, t in enumerate(texts)]
    return {"id": number, "question": "where", "documents": documents, "answers": ["old den"]}


@pytest.fixture
def on(tmp_path, tiny):
    def settings(*rows):
        path = str(write_lines(tmp_path / f"{len(rows)}.jsonl", rows))
        return tiny | {"data.train": path, "data.dev": path, "data.test": None}

    return settings


def test_the_prior_is_counted_from_the_labels_and_travels_with_the_model(tmp_path, on):
    second = [question(n, "hill", "old den", "lake") for n in range(9)]
    alone = [question(n, "old den") for n in range(9, 50)]  # these say nothing of rank
    train(tmp_path / "out", on(*second, *alone), PRIOR, {"train.max_steps": 0})
    model = tmp_path / "out/main/seed-1/model"
    assert json.loads((model / "ranks.json").read_text()) == [0.25, 2.5, 0.25]
    rows = [question(0, "den", "den", "den", "den"), question(1, "", "den", "den")]
    found = [(one["document"], one["probability"]) for one in mrc_dist.load(model).predict(rows)]
    assert found == [(1, pytest.approx((2.5 / 3.25) ** 2)), (1, pytest.approx((2.5 / 2.75) ** 2))]
    train(tmp_path / "on", on(*alone), PRIOR, {"train.init_from": model, "train.max_steps": 0})
    assert mrc_dist.load(tmp_path / "on").predict(rows)[0]["document"] == 1


def test_the_losses_follow_the_formulas(tmp_path, on):
    rows = [
        question(1, "", "an old den", "old den", "old hill den", selected=(0, 1, 3)),
        question(2, "hill", "old den"),
    ]
    changes = PRIOR | {"model.document_loss": True, "data.labels": "all"}
    reader, _, examples, questions = parts(tmp_path, "demo", on(*rows), changes)
    model = reader.build(pretrained=True)
    marked, unmarked = (
        np.column_stack([one["start"], one["end"]])
        for one in reader.predictor(model, torch.device("cpu"))(questions)
    )
    documents = -(np.log(marked[:3].sum(0)) + np.log(marked[5:].sum(0))).mean() / 2
    exact, near, only = (
        -np.log(p[span, [0, 1]]).sum()
        for p, span in [(marked, [1, 2]), (marked, [5, 7]), (unmarked, [1, 2])]
    )
    losses = reader.losses(model, reader.collate(examples, seed=0), epoch=0)
    expected = {"loss": (exact + 0.8 * near) / 1.8 + only + documents, "document_loss": documents}
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected, rel=1e-5)


def test_every_place_of_every_answer_is_a_label():
    passages = [list("ab..ab"), list("a"), list(".cde.")]
    found = good_labels(passages, [list("ab"), list("cdef"), []], best_f1=1)
    assert found == [(0, 0, 1, 1), (0, 4, 5, 1), (2, 1, 3, pytest.approx(6 / 7))]


def test_all_labels_lie_in_a_gold_passage_that_was_cut(tmp_path, on):
    long = "old den " + "filler " * 30 + "old den filler old den"
    changes = {"data.labels": "all", "data.train_passages": "gold", "data.passage_words": 6}
    rows = question(1, "filler " * 30 + "old den filler old den", long)
    _, _, (example,), _ = parts(tmp_path, "demo", on(rows), changes)
    words, targets = np.array(" ".join(example["passages"]).split()), span_targets(example)
    assert {*words[targets[:, 0] > 0]} | {*words[targets[:, 1] > 0]} == {"old", "den"}
    assert targets.sum(0) == pytest.approx([1, 1])
    assert example["spans"] == [[2, 3, 1], [6, 7, 1]]


@pytest.mark.parametrize(
    ("offset", "starts"), [({}, [0.5, 0, 0.5]), ({"answer_start": 8}, [0, 0, 1])]
)
def test_only_a_stated_offset_keeps_one_place(tmp_path, on, offset, starts):
    row = {"question": "where", "context": "den old den", "answers": [{"text": "den"} | offset]}
    _, _, (example,), _ = parts(tmp_path, "demo", on(row), {"data.labels": "all"})
    assert span_targets(example)[:, 0].tolist() == starts


@pytest.mark.parametrize("overlap", [0, 6, 1000])
@pytest.mark.parametrize("size", [1, 20, 21, 95])
def test_windows_score_each_token_once_with_text_around_it(size, overlap):
    windows = list(_windows(np.arange(size), 20, overlap))
    assert np.concatenate([ids[scored] for ids, scored in windows]).tolist() == [*range(size)]
    assert (len(windows) == 1) == (size <= 20)
    for ids, scored in windows:
        margin = min(overlap, 10) // 2
        assert len(ids) <= 20
        assert (ids[0], ids[-1]) == (
            max(ids[scored[0]] - margin, 0),
            min(ids[scored[-1]] + margin, size - 1),
        )


def test_features_show_paragraphs_titles_and_the_type():
    page = Page(0, DocumentForm(paragraphs=["a b . c", "d e"]), Segmenter("rjieba"))
    asked = Segmented(["a", "d", "e", "z"], "ENTITY", [choose("fused", page, [], "", 9)], ["A y"])
    layout, topic, kind = (
        word_features([n], asked).T.tolist() for n in ("layout", "topic", "type")
    )
    marks = ["".join(str(int(value)) for value in column) for column in layout[:4]]
    assert marks == ["100010", "000101", "100110", "001101"]
    assert topic == [[0.25] * 4 + [0.5] * 2, [0.25] * 6, [0.5] * 6]
    assert kind == [[1] * 6, [0] * 6]
    assert word_features(["layout", "type"], Segmented([], "", [], [])).shape == (0, 10)


def test_an_encoders_features_compare_text_and_not_ids(tmp_path, on, encoder):
    row = {"question": "门票", "documents": ["门口。票"], "answer": "票"}
    changes = {"model.type": "frozen", "model.encoder": encoder}
    changes["model.features"] = ["in_question", "layout"]
    _, _, (example,), _ = parts(tmp_path, "demo", on(row), changes)
    assert example["features"][:, [0, 1, 5]].T.tolist() == [[1, 0, 0, 1]] * 2 + [[0, 0, 1, 1]]
