import json
import shutil
import subprocess
import sys

import pytest

import mrc_dist
from mrc_dist.errors import UserError
from tests.support import as_a_run_writes, read_lines


def test_predict_repeats_the_runs_own_files_without_ray_or_deepspeed(tmp_path, tiny, trained):
    script = (
        "import sys; from mrc_dist.cli.main import app\n"
        "for more in ([sys.argv[2], '-o', 'dev'], [sys.argv[3], '-o', 'test', '--submission']):\n"
        "    app(['predict', sys.argv[1], '--device', 'cpu', *more], standalone_mode=False)\n"
        "assert not {'ray', 'deepspeed'} & sys.modules.keys()"
    )
    given = [trained, tiny["data.dev"], tiny["data.test"]]
    subprocess.run([sys.executable, "-c", script, *given], cwd=tmp_path, check=True)
    assert (tmp_path / "test").read_bytes() == (trained / "main/submission.test.json").read_bytes()
    assert [line["question_id"] for line in read_lines(tmp_path / "test")] == [501, 502, 503, 504]
    own = read_lines(trained / "main/predictions.dev.jsonl")
    assert as_a_run_writes(read_lines(tmp_path / "dev")) == [
        line | {"probability": pytest.approx(line["probability"])} for line in own
    ]


def test_a_model_works_when_copied_and_holds_no_path(tmp_path, tiny, trained):
    shutil.copytree(trained / "main/seed-1/model", tmp_path / "copy")
    copied, original = mrc_dist.load(tmp_path / "copy"), mrc_dist.load(trained / "main/seed-1")
    assert copied.predict(tiny["data.dev"]) == original.predict(tiny["data.dev"])
    assert tiny["data.train"] not in (tmp_path / "copy/model.json").read_text()


def test_answers_are_slices_of_the_users_text(tiny, trained):
    questions = read_lines(tiny["data.dev"])
    for question in questions:
        for page in question["documents"]:
            page["paragraphs"] = [p for p in page["paragraphs"] if "<p>" not in p]
    for question, found in zip(questions, mrc_dist.load(trained).predict(questions), strict=True):
        paragraphs = question["documents"][found["document"]]["paragraphs"]
        pieces = [paragraphs[s["paragraph"]][s["start"] : s["end"]] for s in found["spans"]]
        assert found["answer"] == "".join(pieces) != ""


@pytest.mark.parametrize("documents", [[], [{"paragraphs": []}], [{"paragraphs": [" ", "<p>"]}]])
def test_a_question_with_nothing_to_read_gets_an_empty_answer(trained, documents):
    (found,) = mrc_dist.load(trained).predict([{"id": 1, "question": "", "documents": documents}])
    assert (found["answer"], found["probability"]) == ("", 0)


def test_damaged_newer_and_absent_models_are_named(tmp_path, trained):
    with pytest.raises(UserError, match="holds no trained model"):
        mrc_dist.load(tmp_path)
    model = shutil.copytree(trained / "main/seed-1/model", tmp_path / "model")
    (model / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(UserError, match=r"model\.safetensors is missing or damaged"):
        mrc_dist.load(model)
    (model / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(UserError, match="Upgrade mrc-dist"):
        mrc_dist.load(model)


def test_a_bad_record_leaves_no_output_and_inputs_are_not_overwritten(mrc, tmp_path, tiny, trained):
    questions = shutil.copy(tiny["data.test"], tmp_path / "q.jsonl")
    assert mrc("predict", trained, questions, "-o", questions).status == 2
    questions.write_bytes(questions.read_bytes() + b'{"question"')
    ended = mrc("predict", trained, questions, "-o", tmp_path / "out")
    assert (ended.status, list(tmp_path.iterdir())) == (2, [questions])
    assert "line 5: the JSON is cut off" in ended.err
    assert mrc("predict", trained, questions, "-o", tmp_path / "o", "--skip-bad-records")[0] == 0
    assert len(read_lines(tmp_path / "o")) == 4
