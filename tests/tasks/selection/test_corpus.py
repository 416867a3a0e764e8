"""Training a search on a corpus: its labels, its loss and its scores."""

import math

import numpy as np
import pytest
import torch

import mrc_dist
from mrc_dist.inference.search_models import ModelEmbedder
from mrc_dist.nn.contrast import contrastive_loss
from mrc_dist.shards.dataset import Dataset
from mrc_dist.store import storage
from mrc_dist.tasks import task_named
from tests.support import SAMPLES, config_of, logged, parts, read_lines, train, write_lines
from tests.support.embedders import save_embedder, their_vectors
from tests.support.ranks import slow_except

pytestmark = pytest.mark.usefixtures("reads_here")

LEAVE = "Parental leave lasts sixteen weeks, and both parents may share it as they like."
PAY = "During parental leave the company pays the whole salary for the first eight weeks."
CARS = "Staff may park behind the warehouse, but must leave the first row to visitors."


@pytest.fixture(scope="module")
def settings(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("search")
    lines = (SAMPLES / "guide/questions.csv").read_text("utf-8-sig").splitlines()[1:20]
    rows = [dict(zip(["question", "answer"], line.split(",", 1), strict=True)) for line in lines]
    questions = str(write_lines(folder / "questions.jsonl", rows))
    return {
        "data.train": questions,
        "data.dev": questions,
        "data.corpus": str(SAMPLES / "guide/documents"),
        "data.cache": str(folder / "prepared"),
        "model.encoder": save_embedder(folder / "embedder", encoder, question_prefix="ask: "),
        "train.batch_size": 6,
        "train.epochs": 1,
        "train.lr": 0.01,
        "train.log_every": 1,
        "resources.cpus_per_worker": 1,
        "resources.gpus_per_worker": 0,
    }


def test_a_row_names_a_file_a_passage_or_an_answer_and_none_is_then_wrong(tmp_path, settings):
    (folder := tmp_path / "docs/hr").mkdir(parents=True)
    (folder / "Leave.md").write_text(f"# Length\n\n{LEAVE}\n\n# Pay\n\n{PAY}")
    (folder / "cars.txt").write_text(CARS)
    named = {
        "file": [{"file": "hr/leave.md"}],
        "stem": [{"files": ["Leave", "cars"]}],
        "heading": [{"passage": "Pay"}],
        "nearly": [{"passage": LEAVE.replace("sixteen", "16")}],
        "answer": [{"file": "leave.md", "answer": "eight weeks"}],
        "rows": [{"answer": "sixteen weeks"}, {"answer": "salary"}, {"passage": CARS, "label": 0}],
        "lost": [{"file": "nowhere.md"}],
    }
    rows = [{"question": f"leave lasts {key}", **row} for key in named for row in named[key]]
    files = dict.fromkeys(["data.train", "data.dev"], str(write_lines(tmp_path / "q.jsonl", rows)))
    *_, examples, dev = parts(
        tmp_path / "out", "search", settings, files, {"data.corpus": str(folder)}
    )

    def which(texts):
        return "".join(
            k for k, one in {"L": LEAVE, "P": PAY, "C": CARS}.items() if one in " ".join(texts)
        )

    found = [
        (e["question_text"].split()[-1], which([e["right"]]), which(e["wrong"])) for e in examples
    ]
    assert found == [
        ("file", "L", "C"),
        ("stem", "L", ""),
        ("stem", "C", ""),
        ("heading", "P", "LC"),
        ("nearly", "L", "PC"),
        ("answer", "P", "LC"),
        ("rows", "L", "C"),
        ("rows", "P", "C"),
    ]
    assert len(examples[0]["right_keys"]) == 2
    assert dev[-1]["reference"]["targets"] == [[]]  # it counts as missed


def test_the_loss_takes_each_passage_once_and_no_other_right_one():
    torch.manual_seed(0)
    questions, passages = torch.randn(2, 8), torch.randn(4, 8)[[0, 1, 2, 1, 3]]
    keys, own = torch.tensor([9, 4, 7, 4, 5]), torch.tensor([9, 4])
    loss = contrastive_loss(questions, passages, keys, own, torch.tensor([[7, 9], [4, 4]]), 5)
    scores = 20 * torch.cosine_similarity(questions[:, None], passages, dim=2)
    expected = -scores[0, [0, 1, 4]].log_softmax(0)[0] - scores[1, [1, 0, 2, 4]].log_softmax(0)[0]
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)


def test_a_search_is_scored_on_all_that_it_should_find():
    scorer = task_named("selection").scorer
    prediction = {"entries": [1, 2, 3, 4, 5], "probabilities": [0.4, 0.3, 0.2, 0.05, 0.05]}
    measured = scorer.measure(prediction, {"targets": [[2, 3], [4], [9]]})  # at ranks 2 and 4
    ndcg = (1 / math.log2(3) + 1 / math.log2(5)) / (1 + 1 / math.log2(3) + 1 / 2)
    assert measured == pytest.approx([(1 / 2 + 2 / 4) / 3, 1 / 2, 0, 1, 2 / 3, ndcg])


def test_a_run_scores_the_search_that_its_model_then_gives(tmp_path, settings):
    (run,) = train(tmp_path, settings, {"train.keep": "last"}, recipe="search")["runs"]
    assert run["before"]["ndcg_at_10"] != run["after"]["ndcg_at_10"] == run["dev"]["ndcg_at_10"]
    model, rows = mrc_dist.load(tmp_path), read_lines(settings["data.dev"])
    for row, line in zip(rows, read_lines(tmp_path / "main/predictions.dev.jsonl"), strict=True):
        found = model.search(row["question"], settings["data.corpus"], top=100)
        assert line["answer"].endswith(found[0]["text"])
        assert len(found) == len(line["entries"]) > 20
    assert not any(b"corpus" in path.name.encode() for path in tmp_path.glob("main/*/model/**/*"))


@pytest.mark.parametrize(("size", "stage"), slow_except([], [(2, 1), (3, 2), (2, 3)]))
def test_any_number_of_workers_has_the_same_gradient(tmp_path, settings, on_ranks, size, stage):
    alone = train(tmp_path / "alone", settings, recipe="search")["runs"][0]
    on_ranks(size)  # the last step has one example, and so fillers
    resources = {"resources.zero_stage": stage}
    together = train(tmp_path / "many", settings, resources, recipe="search")["runs"][0]
    for name in ("loss", "gradient_norm"):
        assert logged(tmp_path / "many", name) == pytest.approx(
            logged(tmp_path / "alone", name), rel=2e-3
        )
    assert together["before"] == alone["before"]


@pytest.mark.slow
def test_an_ensemble_is_mended_and_a_member_exports_to_sentence_transformers(
    tmp_path, settings, mrc
):
    cell = train(tmp_path / "out", settings, {"seeds": [1, 2]}, recipe="search")
    member = tmp_path / "out/main/seed-1"
    before = [*Dataset(f"{member}/probabilities/dev")]
    storage.remove(f"{member}/probabilities")
    assert train(tmp_path / "out", settings, {"seeds": [1, 2]}, recipe="search") == cell
    np.testing.assert_equal([*Dataset(f"{member}/probabilities/dev")], before)
    assert mrc("export", member, tmp_path / "theirs", "--format=transformers").status == 0
    ours, (question, passage) = (
        ModelEmbedder(member, "cpu", False),
        their_vectors(tmp_path / "theirs", ["门票"], [LEAVE]),
    )
    assert ours.of_question("门票") == pytest.approx(question[0], abs=1e-5)
    assert ours.of_passages([LEAVE]) == pytest.approx(passage, abs=1e-5)
    assert ModelEmbedder(tmp_path / "theirs", "cpu", False).word_weight == ours.word_weight == 0.3
    assert ModelEmbedder(tmp_path / "out", "cpu", False).of_passages([LEAVE]).shape == (1, 32)


@pytest.mark.slow
def test_a_reader_trains_on_what_a_trained_search_gives_it(tmp_path, settings, encoder):
    search = {"data.embedder": settings["model.encoder"], "model.encoder": encoder}
    (run,) = train(tmp_path / "reranker", settings, search, recipe="rerank")["runs"]
    assert run["before"]["recall_at_20"] == run["after"]["recall_at_20"] > 0
    model, lines = (
        mrc_dist.load(tmp_path / "reranker"),
        tmp_path / "reranker/main/predictions.dev.jsonl",
    )
    corpus, embedder = settings["data.corpus"], search["data.embedder"]
    for row, line in zip(read_lines(settings["data.dev"]), read_lines(lines), strict=True):
        assert line["answer"] == model.search(row["question"], corpus, embedder=embedder)[0]["text"]
    assert all(line["file"] for line in model.predict(settings["data.dev"], corpus=corpus))
    with pytest.raises(ValueError, match="only a run can score it"):
        mrc_dist.evaluate(lines, settings["data.dev"])
    search |= {"data.reranker": str(tmp_path / "reranker"), "model.own_head": False}
    *_, dev = parts(tmp_path / "out", "answers", settings, search, {"data.cache": None})
    (folder,) = tmp_path.glob("out/prepared/questions-*")
    recorded = Dataset(str(folder)).manifest["retrieval"]  # which the cell's calibration takes
    assert (recorded["embedder_name"], recorded["reranker_name"]) == ("embedder", "reranker")
    models = {"embedder": search["data.embedder"], "reranker": search["data.reranker"]}
    given = mrc_dist.load(tmp_path / "reranker").search(
        dev[0]["question_text"], settings["data.corpus"], top=3, **models
    )
    assert [one["rejoined"] for one in dev[0]["retrieved"]] == [one["text"] for one in given]


def test_an_embedder_refuses_accumulation():
    with pytest.raises(ValueError, match="compares all passages"):
        config_of("search", {"resources.accumulation": 2})
