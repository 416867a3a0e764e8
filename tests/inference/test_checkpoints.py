"""transformers checkpoints as readers and rerankers."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import mrc_dist
from mrc_dist.errors import UserError
from mrc_dist.inference.model import Model
from mrc_dist.saved_models.origins import origins_of
from mrc_dist.text import hub
from scripts.gpu_check.encoders import TINY, save_encoder
from tests.support import read_lines, write_lines

ROW = {"id": 1, "question": "the market", "context": "the town is 7 a b market c 9 the d"}
TEXTS = ["the market is a b", "a town market 7", "market 9 c d e", "x y z the market town"]


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("reader"), head="ForQuestionAnswering")


@pytest.fixture
def documents(tmp_path):
    (folder := tmp_path / "documents").mkdir()
    for number, text in enumerate(TEXTS):
        (folder / f"{number}.txt").write_text(text)
    return folder


def test_a_checkpoint_answers_as_in_transformers_and_so_does_its_export(mrc, tmp_path, reader):
    library = hub.transformers()
    inputs = library.AutoTokenizer.from_pretrained(reader)(
        ROW["question"], ROW["context"], return_tensors="pt"
    )
    with torch.no_grad():
        output = library.AutoModelForQuestionAnswering.from_pretrained(reader)(**inputs)
    allowed = [0, *range(4, 15)]  # [CLS] and the context
    start, end = (x[0, allowed].softmax(0) for x in (output.start_logits, output.end_logits))
    best = max(start[0] * end[0], torch.outer(start[1:], end[1:]).triu().max())
    (found,) = mrc_dist.load(reader, device="cpu").predict([ROW])
    assert found["probability"] == pytest.approx(float(best), rel=1e-4)

    assert mrc("export", reader, tmp_path / "export").status == 0
    assert reader not in (tmp_path / "export/member-1/model.json").read_text()
    rows, out = write_lines(tmp_path / "rows.jsonl", [ROW]), tmp_path / "out"
    ended = mrc("predict", tmp_path / "export", rows, "--with", reader, "-o", out, "--device=cpu")
    assert ended.err == f"Wrote 1 answer to {out}.\n"
    assert read_lines(out) == [found | {"probability": pytest.approx(found["probability"])}]


def test_a_short_encoder_gets_short_windows(tmp_path):
    sizes = TINY | {"max_position_embeddings": 32}
    short = save_encoder(tmp_path, head="ForQuestionAnswering", sizes=sizes)
    (found,) = mrc_dist.load(short).predict([{"question": "a " * 50, "context": "b c " * 50}])
    assert found["probability"] > 0


def test_unfit_checkpoints_are_refused_with_the_cause(mrc, tmp_path, reader, encoder, documents):
    ended = mrc("export", encoder, tmp_path / "export")
    assert (ended.status, (tmp_path / "export").exists()) == (2, False)
    assert ended.err.startswith(f"mrc: {encoder} has no head for question answering")
    with pytest.raises(UserError, match="no head that gives a passage one score"):
        mrc_dist.load(reader).ask("market", documents, reranker=reader)
    broken = shutil.copytree(reader, tmp_path / "broken")
    (broken / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(UserError, match="weights are damaged"):
        mrc_dist.load(broken)
    (broken / "tokenizer.json").unlink()
    with pytest.raises(UserError, match="lacks its tokenizer"):
        mrc_dist.load(broken)


def test_only_an_owner_that_is_not_here_is_looked_for_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    assert origins_of("some-one/reader_2.0") == [("some-one/reader_2.0", True)]
    for name in ("mine/a", "runs/a", "./a", "a", "a/b/c", "a/b/", "../a", "模型/a", Path("a/b")):
        with pytest.raises(UserError, match="there is no such folder"):
            origins_of(name)


def test_a_cross_encoder_chooses_the_passages(mrc, tmp_path, reader, documents, trained):
    sizes, library = TINY | {"num_labels": 1}, hub.transformers()
    reranker = save_encoder(tmp_path / "cross", head="ForSequenceClassification", sizes=sizes)
    tokenizer = library.AutoTokenizer.from_pretrained(reranker)
    inputs = tokenizer(["market"] * len(TEXTS), TEXTS, padding=True, return_tensors="pt")
    network = library.AutoModelForSequenceClassification.from_pretrained(reranker)
    with torch.no_grad():
        shares, order = network(**inputs).logits[:, 0].softmax(0).topk(2)
    model = Model([reader], "cpu")

    def best(count):
        retriever = model.retriever([documents], "utf-8", count, None, reranker)
        (record,) = model.answering(retriever, None).with_passages([model.asked("market")])
        return record.retrieved

    chosen = best(2)
    assert [one["file"] for one in chosen] == [f"{documents}/{n}.txt" for n in order.tolist()]
    assert [one["reranked"] for one in chosen] == pytest.approx(shares.tolist(), rel=1e-4)
    options = ["--json", "--passages=1", "--reranker", reranker]
    for path in documents.iterdir():  # so that the Chinese model can read them
        path.write_text(path.read_text() + " 门票")
    chosen = best(1)
    found = json.loads(mrc("ask", trained, "market", documents, *options).out)
    assert {answer["file"] for answer in found["answers"]} == {chosen[0]["file"]}
    assert "no passage" in model.ask("nothing", documents, reranker=reranker)["reason"]
    with pytest.raises(UserError, match="task is multidoc"):
        model.ask("market", documents, reranker=trained)
    with pytest.raises(UserError, match="chosen from a corpus"):
        model.predict([ROW], reranker=reranker)
