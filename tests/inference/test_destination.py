"""`mrc predict -o` and `mrc run` replace only what is theirs."""

import os
import shutil
import threading

import pytest

from tests.support import PAPER_TASKS, SAMPLES, arguments, read_lines, train, write_lines

ROWS = read_lines(SAMPLES / "multidoc.dev.jsonl")[:3]
FOREIGN = {
    "notes.md": "# Prices\n\nTea costs 3.\n",
    "other.csv": "question,answer\nWhen?,today\n",
    "other.jsonl": '{"id": 1, "question": "When?", "answer": "today", "probability": 1}\n',
    "by-hand.jsonl": '{"id": 1, "answer": "today"}\n',
    "settings.json": '{\n  "colour": "red"\n}\n',
    "added-to.jsonl": '{"id": 1, "answer": "a", "probability": 1}\n{"id": 2, "answer": "mine"}\n',
    "flat.json": '{\n"name": "mine",\n"size": {"a": 1}\n}\n',
    "glossary.txt": "tea\t茶\nsalt\t盐\n",
}


@pytest.fixture
def predict(mrc, tmp_path, trained):
    rows = write_lines(tmp_path / "rows.jsonl", ROWS)
    return lambda output, *options: mrc("predict", trained, rows, "-o", output, *options)


@pytest.mark.parametrize("task", PAPER_TASKS)
def test_only_earlier_predictions_are_replaced(mrc, tmp_path, small, task):
    recipe, settings = small(task)
    train(tmp_path / "run", settings, {"train.max_steps": 0}, recipe=recipe)
    command = ["predict", tmp_path / "run", settings["data.dev"], "-o"]
    (output := tmp_path / "answers").touch()
    for options in ([], [], ["--submission"], ["--submission"]):
        assert mrc(*command, output, *options).status == 0
        assert output.stat().st_size
    for name, text in FOREIGN.items():
        (tmp_path / name).write_text(text, "utf-8")
        ended = mrc(*command, tmp_path / name, "--submission")
        assert (ended.status, "no earlier predictions" in ended.err) == (2, True)
        assert (tmp_path / name).read_text("utf-8") == text


def test_what_is_read_or_protected_is_not_replaced(mrc, predict, tmp_path, trained):
    weights = trained / "main/seed-1/model/model.safetensors"
    shutil.copytree(SAMPLES / "guide/documents", documents := tmp_path / "documents")
    earlier = documents / "answers.txt"
    assert predict(earlier).status == 0
    (link := tmp_path / "link").symlink_to(tmp_path / "rows.jsonl")
    shutil.copy(earlier, kept := tmp_path / "kept.jsonl")
    kept.chmod(0o444)
    causes = {earlier: "inputs", link: "inputs", kept: "read-only", weights: "no earlier"}
    for path, cause in causes.items():
        before = path.read_bytes()
        ended = predict(path, "--corpus", documents)
        assert (ended.status, cause in ended.err, path.read_bytes()) == (2, True, before)


@pytest.mark.parametrize("part", [2, 512])
def test_pipes_devices_and_links_are_written_to(predict, tmp_path, monkeypatch, part):
    monkeypatch.setattr("mrc_dist.shards.plan.EVALUATION_ROUND", part)
    (link := tmp_path / "latest").symlink_to(target := tmp_path / "answers.jsonl")
    assert predict(link).status == 0
    assert (link.is_symlink(), len(read_lines(target))) == (True, 3)
    os.mkfifo(pipe := tmp_path / "pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    assert predict(pipe).status == 0
    reader.join()
    assert (pipe.is_fifo(), received) == (True, [target.read_bytes()])
    with (tmp_path / "log").open("ab") as log:  # as a shell's >> opens it
        log.write(b"before\n")
        log.flush()
        assert predict(f"/dev/fd/{log.fileno()}").status == 0
    assert (tmp_path / "log").read_bytes() == b"before\n" + target.read_bytes()


def test_questions_in_a_pipe_are_refused(mrc, tmp_path, trained):
    os.mkfifo(pipe := tmp_path / "questions.jsonl")
    ended = mrc("predict", trained, pipe, "-o", tmp_path / "answers")
    assert (ended.status, "is a pipe" in ended.err) == (2, True)


@pytest.mark.parametrize(
    "name",
    [
        "results.csv",
        "results.md",
        "report.html",
        "threads.json",
        "experiment.json",
        "main/predictions.dev.jsonl",
        "main/seed-1/checkpoints/best.pt",
    ],
)
def test_a_run_leaves_the_users_files_in_its_output(mrc, tmp_path, tiny, name):
    (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    for _ in range(2):  # whatever the first try has left changes nothing
        ended = mrc("run", "demo", *arguments(tiny | {"output": tmp_path}), "--inline")
        assert (ended.status, path.read_text()) == (2, "mine")
        assert "hoose another output" in ended.err
