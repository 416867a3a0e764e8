import json
import subprocess
import sys
from itertools import repeat
from pathlib import Path

import pytest

from mrc_dist.errors import UserError
from mrc_dist.formats.records import Record
from mrc_dist.prepare import conversion
from mrc_dist.settings import DataSettings
from mrc_dist.tasks import task_named
from mrc_dist.tasks.selection import formats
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


@pytest.mark.parametrize("task", ["multidoc", "opinion", "extractive"])
def test_the_spaces_around_a_cell_are_no_part_of_its_rows_id(tmp_path, task):
    (tmp_path / "rows.csv").write_bytes(b'question,context,answer\nOpen?," Yes,\r\nat six. ",Yes\n')
    row = {"question": "Open?", "context": "Yes,\nat six.", "answer": "Yes"}
    files, scorer = task_named(task).files, task_named(task).scorer
    paths = [tmp_path / "rows.csv", write_lines(tmp_path / "rows.jsonl", [row])]
    one, other = (next(files.records(str(path), DataSettings())) for path in paths)
    assert scorer.reference(one)[0] == scorer.reference(other)[0]


def test_columns_are_named_for_rows_under_data(mrc, tmp_path, tiny):
    rows = [{"q": "Where?", "text": "It is in Paris.", "a": "Paris"}]
    path = write_lines(tmp_path / "rows.json", [{"data": rows}])
    columns = {"question": "q", "context": "text", "answer": "a"}
    files = {"data.train": path, "data.dev": path, "data.test": [], "data.columns": columns}
    assert "1 record gave 1 example" in prepare(mrc, tmp_path, tiny, files).out


def test_a_run_counts_the_dev_questions_that_it_cannot_score(tmp_path, tiny):
    rows = [*read_lines(tiny["data.dev"]), *read_lines(tiny["data.test"])]
    dev = {"data.dev": write_lines(tmp_path / "dev.jsonl", rows), "train.max_steps": 1}
    cell = train(tmp_path, tiny, dev)
    for scores in (cell["runs"][0]["dev"], cell["ensemble"]["dev"]):
        assert (scores["questions"], scores["unlabelled"]) == (9, 4)


def test_a_selection_file_of_bad_rows_is_not_held_whole(monkeypatch):
    monkeypatch.setattr(formats, "_MOST_BAD_ROWS", 3)
    with pytest.raises(UserError, match="Over 3 rows are bad"):
        next(formats.grouped(repeat(Record("rows.json", "item", 0))))
