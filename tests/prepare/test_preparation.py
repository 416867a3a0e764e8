import json
import subprocess
import sys
from pathlib import Path

import pytest

from mrc_dist.prepare import conversion
from tests.support import arguments, read_lines, train, weights, write_lines

GOOD = '{"question_id": 1, "question": "a", "documents": [{"paragraphs": "b"}], "answers": "b"}\n'


def prepare(mrc, folder, *overrides):
    merged = {key: value for some in overrides for key, value in some.items()}
    return mrc("prepare", "demo", "--inline", *arguments(merged | {"output": folder / "out"}))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD + GOOD[:40], "line 2: the JSON is cut off"),
        (GOOD + '{"question_id": 2, "question": "a"}', "line 2: the field documents is missing"),
        (GOOD.replace('"b"}]', "{}}]"), "line 1: the field documents[0].paragraphs[0] should be"),
        ("question,answer\na,b\n", "line 1: this is not JSON"),
        ('{"query": "a", "passage": "b"}', "line 1: this is neither DuReader's form"),
        ("\n", "line 1: the file is empty"),
    ],
)
def test_bad_input_stops_with_file_line_and_cause(mrc, tmp_path, tiny, content, message):
    (tmp_path / "bad.json").write_text(content)
    ended = prepare(mrc, tmp_path, tiny, {"data.train": tmp_path / "bad.json"})
    assert ended.status == 2
    assert f"{tmp_path}/bad.json, {message}" in ended.err
    assert not list(tmp_path.rglob("manifest.json"))


def test_skipped_records_are_counted_and_count_against_dev(tmp_path, tiny, trained):
    dev = tmp_path / "dev.jsonl"
    dev.write_bytes(Path(tiny["data.dev"]).read_bytes() + b"{broken\n")
    cell = train(tmp_path, tiny, {"data.dev": dev, "data.skip_bad_records": True})
    whole = json.loads((trained / "results.json").read_text())["cells"][0]["runs"][0]["dev"]
    assert cell["ensemble"]["dev"]["questions"] == 10
    assert cell["runs"][0]["dev"]["rouge_l"] == pytest.approx(whole["rouge_l"] * 0.9)


def test_a_repeated_dev_id_is_reported(mrc, tmp_path, tiny):
    (tmp_path / "dev.json").write_text(GOOD * 2)
    ended = prepare(mrc, tmp_path, tiny, {"data.dev": tmp_path / "dev.json"})
    assert "line 2: an earlier record has the same id (1)" in ended.err


def test_shards_do_not_depend_on_how_the_work_was_divided(mrc, tmp_path, tiny, monkeypatch):
    assert "train: 35 records gave 35 examples" in prepare(mrc, tmp_path / "a", tiny).out
    monkeypatch.setattr(conversion, "_CHUNK_RECORDS", 4)
    prepare(mrc, tmp_path / "b", tiny)
    one, other = (
        {p.parent.name: p.read_bytes() for p in (tmp_path / name).rglob("*.tar")} for name in "ab"
    )
    assert len(one) == 3
    assert one == other


def test_experiments_share_a_cache(mrc, tmp_path, tiny, monkeypatch):
    shared = {"data.cache": tmp_path / "cache"}
    prepare(mrc, tmp_path / "a", tiny, shared)
    monkeypatch.delattr(conversion, "_convert_chunk")
    assert prepare(mrc, tmp_path / "b", tiny, shared, {"model.hidden": 9}).status == 0


def test_squads_nested_form_trains(tmp_path, tiny):
    answers = [{"text": "Paris", "answer_start": 6}]
    questions = [{"id": f"q.{n}", "question": "Where?", "answers": answers} for n in range(3)]
    articles = [{"paragraphs": [{"context": "It is Paris, they say.", "qas": questions}]}]
    path = write_lines(tmp_path / "squad.json", [{"version": "1.1", "data": articles}])
    train(tmp_path, tiny, {"data.train": path, "data.dev": path, "train.epochs": 20})
    found = read_lines(tmp_path / "main/predictions.dev.jsonl")
    assert [(line["id"], line["answer"]) for line in found] == [(f"q.{n}", "Paris") for n in "012"]


def test_word2vec_learns_from_a_further_corpus_too(tmp_path, tiny):
    (tmp_path / "corpus.txt").write_text("游客在周末可以露营\n" * 50, "utf-8")
    settings = {"data.vectors": "word2vec", "train.max_steps": 0}
    train(tmp_path / "a", tiny, settings)
    train(tmp_path / "b", tiny, settings)
    train(tmp_path / "c", tiny, settings, {"data.vector_corpus": tmp_path / "corpus.txt"})
    a, b, c = (weights(tmp_path / name)["embedding.weight"] for name in "abc")
    assert a.equal(b)
    assert not a.equal(c)


def test_fetching_an_encoder_leaves_deepspeed_to_the_workers(tmp_path, small):
    recipe, settings = small("extractive")
    script = (
        "import sys; from mrc_dist.cli.main import app\n"
        "app(sys.argv[1:], standalone_mode=False)\n"
        "assert 'deepspeed' not in sys.modules"
    )
    command = ["prepare", recipe, "--inline", *arguments(settings | {"output": tmp_path})]
    subprocess.run([sys.executable, "-c", script, *command], check=True)
    assert list(tmp_path.glob("prepared/assets-*/*/model.safetensors"))
