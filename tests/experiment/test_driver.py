import errno
import json
import os
import statistics
from pathlib import Path

import numpy as np
import pytest

import mrc_dist
from mrc_dist.errors import UserError
from mrc_dist.shards.dataset import Dataset
from tests.support import arguments, read_lines, same_weights, train, weights


def stamps(output):
    return {path: path.stat().st_mtime_ns for path in output.rglob("model.safetensors")}


def test_results_hold_members_their_spread_and_the_ensemble(trained, tiny):
    results = json.loads((trained / "results.json").read_text())
    (cell,) = results["cells"]
    assert (results["format"], cell["path"], cell["complete"]) == (2, "main", True)
    assert [(run["seed"], run["status"]) for run in cell["runs"]] == [(1, "done"), (2, "done")]
    scores = [run["dev"]["rouge_l"] for run in cell["runs"]]
    assert cell["mean"]["dev"]["rouge_l"] == pytest.approx(statistics.mean(scores))
    assert cell["std"]["dev"]["rouge_l"] == pytest.approx(statistics.stdev(scores))
    rescored = mrc_dist.evaluate(trained / "main/predictions.dev.jsonl", tiny["data.dev"])
    assert rescored["rouge_l"] == pytest.approx(cell["ensemble"]["dev"]["rouge_l"])
    assert not list(trained.rglob("checkpoints"))


def test_the_ensemble_decodes_the_mean_of_the_probabilities(trained):
    members = [Dataset(str(trained / f"main/seed-{seed}/probabilities/dev")) for seed in (1, 2)]
    predictions = read_lines(trained / "main/predictions.dev.jsonl")
    for prediction, one, other in zip(predictions, *members, strict=True):
        joint = np.outer(one["start"] + other["start"], one["end"] + other["end"]) / 4
        documents = one["positions"][:, 0]
        best = np.triu(joint * (documents[:, None] == documents)).max()
        assert prediction["probability"] == pytest.approx(best)


def test_only_new_seeds_and_sweep_values_are_trained(tmp_path, tiny):
    short = tiny | {"train.max_steps": 2}
    train(tmp_path, short, {"sweep": {"model.dropout": [0.1]}})
    before = stamps(tmp_path)
    wider = {"sweep": {"model.dropout": [0, 0.1]}, "seeds": [1, 2], "resources.zero_stage": 2}
    train(tmp_path, short, wider)
    assert len(stamps(tmp_path)) == 4
    assert before.items() < stamps(tmp_path).items()
    assert (tmp_path / "model.dropout=0.1/seed-2/model").is_dir()


def test_other_changes_are_refused_with_the_difference(tmp_path, tiny):
    data = tmp_path / "train.jsonl"
    data.write_bytes(Path(tiny["data.train"]).read_bytes())
    short = tiny | {"train.max_steps": 1, "data.train": data}
    train(tmp_path, short)
    with pytest.raises(UserError, match=r"train\.lr: 0\.005 → 0\.1"):
        train(tmp_path, short, {"train.lr": 0.1})
    data.write_bytes(data.read_bytes().partition(b"\n")[2])
    with pytest.raises(UserError, match=r"data\.train: the content of .* has changed"):
        train(tmp_path, short)


def test_the_same_command_repeats_exactly_and_seeds_differ(tmp_path, tiny, trained):
    train(tmp_path, tiny)
    assert same_weights(weights(tmp_path), weights(trained))
    assert not same_weights(weights(trained, seed=2), weights(trained))


def test_a_failed_run_stops_no_other_and_is_tried_again(mrc, tmp_path, tiny, monkeypatch):
    from mrc_dist.training import worker

    command = ["run", "demo", "--inline", *arguments(tiny), f"output={tmp_path}", "seeds=[1,2]"]
    command.append("train.max_steps=2")
    finish = worker._finish
    with monkeypatch.context() as patch:
        patch.setattr(worker, "_finish", lambda t, *a: finish(t, *a) if t.run.seed > 1 else 1 / 0)
        ended = mrc(*command)
    (cell,) = json.loads((tmp_path / "results.json").read_text())["cells"]
    assert ended.status == 1
    assert "Missing from the ensemble: main/seed-1" in ended.out
    assert ([run["status"] for run in cell["runs"]], cell["missing"]) == (["failed", "done"], [1])
    assert cell["ensemble"]["dev"] == cell["runs"][1]["dev"]
    assert mrc(*command).status == 0


def test_a_full_disk_stops_everything_with_one_message(mrc, tmp_path, tiny, trained, monkeypatch):
    def replace(source, target, real=os.replace):
        if "/checkpoints/step-000000008" in str(target):
            raise OSError(errno.ENOSPC, "No space left on device", source)
        real(source, target)

    command = ["run", "demo", "--inline", *arguments(tiny), f"output={tmp_path}", "seeds=[1,2]"]
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace)
        ended = mrc(*command, "train.checkpoint_every=4")
    assert (ended.status, ended.err.count("The disk is full")) == (1, 1)
    assert not (tmp_path / "main/seed-2").exists()
    assert "stopped" in mrc("status", tmp_path).out
    assert "continuing after step 4" in mrc(*command).err
    assert same_weights(weights(tmp_path), weights(trained))


def test_a_dry_run_writes_nothing_and_estimates_the_disk(mrc, tmp_path, tiny, trained):
    ended = mrc("run", "demo", "--dry-run", *arguments(tiny), f"output={tmp_path}/o", "seeds=[1,2]")
    assert "2 runs, 2 to train" in ended.out
    assert not (tmp_path / "o").exists()
    estimate = float(ended.out.partition("Disk: about ")[2].split()[0]) * 1e6
    used = sum(path.stat().st_size for path in trained.rglob("*"))
    assert used / 3 < estimate < used * 3


def test_an_output_in_a_jobs_temporary_folder_is_refused(tmp_path, tiny):
    with pytest.raises(UserError, match="temporary folder"):
        train(tmp_path / "runtime_resources/working_dir_files/x/runs", tiny)


def test_an_inline_run_leaves_no_variable_that_misleads_a_later_job(tmp_path, tiny, monkeypatch):
    names = {"GLOO_SOCKET_IFNAME", "DS_ACCELERATOR", "LOCAL_RANK"}
    for name in names:
        monkeypatch.delenv(name, raising=False)
    assert train(tmp_path, tiny, {"train.max_steps": 1})["complete"]
    assert not names & os.environ.keys()
