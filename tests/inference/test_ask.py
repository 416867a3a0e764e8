import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import mrc_dist
from mrc_dist.errors import UserError
from tests.support import PAPER_TASKS, SAMPLES, read_lines, train, weights, write_lines

GUIDE = SAMPLES / "guide"


@pytest.mark.parametrize("task", PAPER_TASKS)
def test_an_export_answers_from_files_as_the_command_does(mrc, tmp_path, small, task):
    recipe, settings = small(task)
    train(tmp_path / "out", settings, {"seeds": [1, 2]}, recipe=recipe)
    model, documents = tmp_path / "model", tmp_path / "documents"
    assert mrc("export", tmp_path / "out", model).status == 0
    assert mrc("export", tmp_path / "out", model).status == 2
    shutil.rmtree(tmp_path / "out")
    stored = b"".join(path.read_bytes() for path in model.rglob("*") if path.is_file())
    for private in (read_lines(settings["data.train"])[0]["question"], settings["data.train"]):
        assert private.encode() not in stored
    documents.mkdir()
    text = (GUIDE / "documents/towns-1.md").read_text("utf-8")
    (documents / "a.md").write_bytes(text.replace("\n", "\r\n").encode())

    asked, loaded = "门票多少钱 特产", mrc_dist.load(model, device="cpu")
    options = "--json", "--device=cpu", "--min-probability=0"
    found = json.loads(mrc("ask", model, asked, documents, *options).out)
    first, *further = loaded.ask(asked, documents)["answers"]
    assert first == found["answers"][0] and all(one["probability"] >= 0.15 for one in further)
    with ThreadPoolExecutor(4) as threads:
        assert (
            list(threads.map(lambda q: loaded.ask(q, documents, min_probability=0), [asked] * 8))
            == [found] * 8
        )
    shares = [answer["probability"] for answer in found["answers"]]
    assert (len(shares), shares) == (3, sorted(shares, reverse=True))
    for answer in found["answers"]:
        there = Path(answer["file"]).read_bytes().decode()[answer["start"] : answer["end"]]
        assert there in answer["context"]
        assert (
            answer["evidence"]["start"]
            <= answer["start"]
            < answer["end"]
            <= answer["evidence"]["end"]
        )
        assert answer["answer"] in (("Yes", "No", "Depends") if task == "opinion" else [there])
    assert mrc("ask", model, asked, documents, "--min-probability=1").out.startswith(
        "No sure answer.\n"
    )
    assert loaded.ask("nothing like this", documents)["answers"] == []

    line, lost = (
        loaded.predict([q], corpus=documents, top=3)[0] for q in (asked, "nothing at all")
    )
    assert line["answers"] == found["answers"]
    assert found["answers"][0].items() < line.items()
    assert (lost["file"], lost["answers"]) == (None, [])
    assert "answers" not in loaded.predict([asked], corpus=documents)[0]

    rows, out = settings["data.dev"], tmp_path / "top.jsonl"
    assert mrc("predict", model, rows, "--top=2", "-o", out, "--device=cpu").status == 0
    for line, alone in zip(read_lines(out), loaded.predict(rows), strict=True):
        first, second = line["answers"]
        assert first["answer"] == line["answer"] == alone["answer"] != second["answer"]
        if task in ("extractive", "selection"):
            assert line["answer"] in line["evidence"]["text"]
    assert mrc_dist.evaluate(out, rows)["missing"] == 0


def test_a_gb18030_sheet_beside_utf_8_documents_is_predicted_and_scored(mrc, tmp_path, trained):
    sheet = tmp_path / "a.csv"
    sheet.write_bytes((GUIDE / "questions.csv").read_text("utf-8").encode("gb18030"))
    reading = ["--encoding=gb18030", "--columns={question: 问题, answer: 答案}"]
    corpus = f"--corpus={GUIDE / 'documents'}"
    assert mrc("predict", trained, sheet, "-o", tmp_path / "p", corpus, *reading).status == 0
    scores = json.loads(mrc("evaluate", tmp_path / "p", sheet, "--json", *reading).out)
    assert (scores["questions"], scores["missing"]) == (200, 0)


def test_new_rows_move_no_held_out_question(tmp_path):
    header, *rows = (GUIDE / "questions.csv").read_text("utf-8").splitlines(keepends=True)
    settings = {
        "data.columns": {"question": "问题", "answer": "答案"},
        "data.corpus": GUIDE / "documents",
    }
    settings |= {"seeds": [1], "train.max_steps": 0, "resources.gpus_per_worker": 0}
    settings |= {"resources.cpus_per_worker": 1}
    held = []
    for name, some in {"a": rows[:100], "b": rows[::-1] * 2}.items():
        (tmp_path / f"{name}.csv").write_text(header + "".join(some), "utf-8")
        train(
            tmp_path / name, settings, {"data.train": tmp_path / f"{name}.csv"}, recipe="documents"
        )
        held.append(
            {
                q["id"]: q["question"]
                for q in read_lines(tmp_path / name / "main/analysis/dev.jsonl")
            }
        )
    old = {row.partition(",")[0] for row in rows[:100]}
    assert held[0] == {k: q for k, q in held[1].items() if q in old and not k.endswith("-2")} != {}
    assert 20 <= len(held[1]) <= 60


@pytest.mark.parametrize("task", PAPER_TASKS)
def test_training_goes_on_from_a_model(tmp_path, small, task):
    recipe, settings = small(task)
    train(tmp_path / "old", settings, recipe=recipe)
    more = write_lines(tmp_path / "more.jsonl", read_lines(SAMPLES / f"{task}.dev.jsonl")[:9])
    own = {"data.train": more, "train.init_from": tmp_path / "old", "train.max_steps": 0}
    assert train(tmp_path / "new", settings, own, recipe=recipe)["complete"]
    old, new = weights(tmp_path / "old"), weights(tmp_path / "new")
    assert all(new[name][: len(weight)].equal(weight) for name, weight in old.items())
    if task != "extractive":
        words = [
            json.loads((tmp_path / f"{n}/main/seed-1/model/vocabulary.json").read_bytes())
            for n in ("old", "new")
        ]
        assert words[1][: len(words[0])] == words[0] != words[1]
        with pytest.raises(UserError, match=r"has model\.hidden=16"):
            train(tmp_path / "other", settings, own, {"model.hidden": 8}, recipe=recipe)
