"""What each kind of damage leads to. scripts/faults.py tries every file in turn."""

import json
import shutil
from pathlib import Path

import pytest

import mrc_dist
from mrc_dist.errors import UserError
from mrc_dist.experiment import averaging
from scripts.damage import outcome
from tests.support import arguments, train


@pytest.fixture
def output(tmp_path, trained):
    return shutil.copytree(trained, tmp_path / "output")


@pytest.fixture
def again(mrc, output, tiny):
    return lambda *more: mrc(
        "run", "demo", "--inline", *arguments(tiny), f"output={output}", "seeds=[1,2]", *more
    )


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "pattern",
    [
        "experiment.json",
        "prepared/train-*/shard-000000.tar",
        "prepared/assets-*/vocabulary.json",
        "main/ensemble.json",
        "main/submission.test.*",
        "main/analysis/dev.npy",
        "main/seed-2/result.json",
        "main/seed-2/model/model.json",
        "main/seed-2/model/vocabulary.json",
        "main/seed-2/probabilities/dev/shard-000000.tar",
    ],
)
@pytest.mark.parametrize("harm", [flip, pytest.param(Path.unlink, marks=pytest.mark.slow)])
def test_the_same_command_makes_it_again_without_training(output, trained, again, pattern, harm):
    (path,) = output.glob(pattern)
    harm(path)
    ended = again()
    assert (ended.status, "Runs train on" in ended.err) == (0, False)
    assert outcome(output) == outcome(trained)


def test_flipped_weights_are_refused_by_name_and_the_remedy_works(mrc, output, trained, again):
    path = output / "main/seed-2/model/model.safetensors"
    flip(path)
    message = f"{path} is missing or damaged. Restore it from a copy, or delete {path.parents[1]} "
    with pytest.raises(UserError) as refused:
        mrc_dist.load(output)
    assert message in str(refused.value)
    for ended in (again(), mrc("export", output, output.parent / "export")):
        assert (ended.status, message in ended.err) == (2, True)
    assert not (output.parent / "export").exists()
    shutil.rmtree(path.parents[1])
    assert again().status == 0
    assert outcome(output) == outcome(trained)


def test_a_lost_result_blocks_no_other_run(mrc, output, trained, again):
    (output / "main/seed-1/result.json").write_text('{"format": 1, "sta')
    (output / "results.json").unlink()
    states = json.loads(mrc("status", output, "--json").out)["experiments"][0]["runs"]
    assert [run["state"] for run in states] == ["damaged", "done"]
    ended = again()
    assert (ended.status, f"delete {output}/main/seed-1 and run" in ended.err) == (2, True)
    runs = json.loads((output / "results.json").read_text())["cells"][0]["runs"]
    assert [run["status"] for run in runs] == ["failed", "done"]
    assert len(mrc_dist.load(output).ensemble.members) == 2
    shutil.rmtree(output / "main/seed-1")
    assert again().status == 0
    assert outcome(output) == outcome(trained)


def test_a_cut_log_costs_only_its_curve(output, again):
    log = output / "main/seed-1/metrics.jsonl"
    log.write_bytes(log.read_bytes().partition(b"\n")[0] + b"\n")
    ended = again()
    assert (ended.status, f"{log} is missing or damaged" in ended.err) == (0, True)
    assert (output / "report.html").read_text("utf-8").count('"loss": []') == 1


def test_without_a_model_lost_probabilities_matter_only_for_averaging_again(output, again):
    shutil.rmtree(output / "main/seed-1/model")
    shutil.rmtree(output / "main/seed-1/probabilities")
    assert again().status == 0
    (output / "main/predictions.dev.jsonl").unlink()
    ended = again()
    assert (ended.status, f"delete {output}/main/seed-1 and run" in ended.err) == (2, True)


def test_the_old_ensemble_serves_until_the_new_one_stands(output, tiny, trained, monkeypatch):
    def fail(self, decoder):
        raise OSError("the store is down")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="is down"):
        patch.setattr(averaging.Averaging, "_answer_dev", fail)
        train(output, tiny, {"seeds": [1, 2, 3]})
    questions = tiny["data.test"]
    assert mrc_dist.load(output).predict(questions) == mrc_dist.load(trained).predict(questions)
    train(output, tiny, {"seeds": [1, 2, 3]})
    assert len(mrc_dist.load(output).ensemble.members) == 3


def test_without_a_registry_runs_are_taken_up_only_by_their_own_settings(output, trained, again):
    for path in output.glob("experiment*.json"):
        path.unlink()
    assert "other settings or data (train.lr)" in again("train.lr=0.1").err
    assert again().status == 0
    assert outcome(output) == outcome(trained)


@pytest.mark.parametrize("members", [[], None, "seed-1", [1]])
def test_an_ensemble_without_members_is_named(output, members):
    (output / "main/ensemble.json").write_text(json.dumps({"format": 1, "members": members}))
    with pytest.raises(UserError, match=r"ensemble\.json is missing or damaged"):
        mrc_dist.load(output)


def test_compare_names_a_damaged_analysis(mrc, output, trained):
    flip(output / "main/analysis/dev.npy")
    ended = mrc("compare", output, trained)
    assert (ended.status, "dev.npy is missing or damaged" in ended.err) == (2, True)
