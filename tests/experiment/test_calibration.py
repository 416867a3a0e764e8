import json
import shutil

import pytest

from mrc_dist.experiment import probabilities
from mrc_dist.prepare import identity
from mrc_dist.prepare.stages import Stages
from mrc_dist.store.schemas import UNANSWERABLE
from tests.support import SAMPLES, read_lines, train

SHEET = {
    "data.train": SAMPLES / "guide/questions.csv",
    "data.corpus": SAMPLES / "guide/documents",
    "data.columns": {"question": "问题", "answer": "答案"},
    "data.holdout": 0.3,
    "seeds": [1],
    "model.embedding": 8,
    "model.hidden": 5,
    "train.max_steps": 0,
    "resources.cpus_per_worker": 1,
    "resources.gpus_per_worker": 0,
}


def calibration_of(output):
    return json.loads((output / "main/ensemble.json").read_bytes()).get("calibration")


def test_a_small_dev_gives_no_confidence(trained):
    assert calibration_of(trained) is None
    assert "confidence" not in read_lines(trained / "main/predictions.dev.jsonl")[0]


def test_a_run_with_a_corpus_is_calibrated_on_withheld_questions_too(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(probabilities, "_predict")  # the driver reads nothing itself
        cell = train(tmp_path, SHEET, recipe="documents")
    calibration, questions = calibration_of(tmp_path), cell["ensemble"]["dev"]["questions"]
    assert (calibration["retrieval"]["passages"], calibration["questions"]) == (3, questions)
    assert calibration["made"] == pytest.approx(questions / 3, abs=8)
    assert calibration["unanswerable"] == pytest.approx(0.25)
    assert "withheld" not in {*cell["ensemble"], *cell["runs"][0], *cell["mean"]}
    lines = read_lines(tmp_path / "main/predictions.dev.jsonl")
    assert all(0 < line["confidence"] < 1 for line in lines)

    shutil.rmtree(tmp_path / "main/seed-1/probabilities/withheld")
    (shard,) = tmp_path.glob("prepared/withheld-*/*.tar")
    shard.unlink()
    assert train(tmp_path, SHEET, recipe="documents")["runs"] == cell["runs"]
    assert (calibration_of(tmp_path), shard.exists()) == (calibration, True)


@pytest.mark.slow
def test_an_output_from_before_calibration_is_left_as_it_is(tmp_path, monkeypatch):
    def unless_unanswerable(stages, stage, *rest, add=Stages._add_split):
        if stage != UNANSWERABLE:
            add(stages, stage, *rest)

    with monkeypatch.context() as earlier:
        earlier.setattr(identity, "reading_code", lambda *_: "earlier")
        earlier.setattr(Stages, "_add_split", unless_unanswerable)
        train(tmp_path, SHEET, recipe="documents")
    before = sorted(tmp_path.glob("prepared/*"))
    assert train(tmp_path, SHEET, {"seeds": [1, 2]}, recipe="documents")["complete"]
    assert (sorted(tmp_path.glob("prepared/*")), calibration_of(tmp_path)) == (before, None)
