import csv
import json

import pytest

from mrc_dist.errors import UserError
from tests.support import read_lines, train, write_lines


def test_a_few_shot_sweep(tmp_path, small):
    recipe, settings = small("extractive")
    heads = [{"name": "=1+1|_", "model.type": "span"}, {"name": "b", "model.type": "qass"}]
    sweep = {"sweep": {"head": heads, "data.shots": [2, 4]}, "baseline": "head=b", "seeds": [1, 2]}
    sweep["data.test"] = None
    settings = {key: value for key, value in settings.items() if key != "data.shots"}
    train(tmp_path, settings, sweep, {"train.save_model": False}, recipe=recipe)
    cells = json.loads((tmp_path / "results.json").read_text())["cells"]

    def sample(cell, seed):
        return set(
            json.loads((tmp_path / cell["path"] / f"seed-{seed}/sample.json").read_text())["ids"]
        )

    assert sample(cells[0], 1) == sample(cells[2], 1) < sample(cells[1], 1) != sample(cells[1], 2)
    assert not list(tmp_path.glob("*/*/model"))
    assert len(list(tmp_path.glob("prepared/questions-*"))) == 1
    assert len(list(tmp_path.glob("prepared/assets-*"))) == 1
    gain = cells[1]["mean"]["dev"]["f1"] - cells[3]["mean"]["dev"]["f1"]
    assert cells[1]["gain"]["dev"]["f1"] == gain
    markdown = (tmp_path / "results.md").read_text()
    assert markdown.startswith("| head | dev f1, 2 shots | dev f1, 4 shots |")
    assert all(part in markdown for part in (f"({gain:+.2f})", r"=1+1\|\_", "different samples"))
    assert "| ensemble dev f1, 2 shots |" in markdown
    assert r"$\pm$" in (tmp_path / "results.tex").read_text()
    rows = list(csv.DictReader((tmp_path / "results.csv").open(encoding="utf-8-sig")))
    assert (rows[1]["head"], float(rows[1]["dev_f1_gain"])) == ("'=1+1|_", gain)


def test_published_samples_are_named_by_seed_and_size(tmp_path, small):
    recipe, settings = small("extractive")
    rows = read_lines(settings["data.train"])
    for seed in (1, 2):
        write_lines(tmp_path / f"{seed}-9.jsonl", rows[: seed + 1])
    by_seed = {
        "data.train": tmp_path / "%seed%-%shots%.jsonl",
        "data.shots": 9,
        "train.min_steps": 0,
    }
    train(tmp_path, settings, by_seed, recipe=recipe)
    cell = train(tmp_path, settings, by_seed, {"seeds": [1, 2]}, recipe=recipe)
    assert [run["examples"] for run in cell["runs"]] == [2, 3]
    assert not cell["same_training_data"]
    for shots in ([3], [3, 4]):
        write_lines(tmp_path / f"{shots[-1]}.jsonl", rows[: shots[-1]])
        sized = {"data.train": tmp_path / "%shots%.jsonl", "sweep": {"data.shots": shots}}
        plain = {key: value for key, value in settings.items() if key != "data.shots"}
        assert train(tmp_path / "sized", plain, sized, recipe=recipe)["complete"]
    of_one_seed = (tmp_path / "sized/results.md").read_text()
    assert "±" not in of_one_seed
    assert "ensemble" not in of_one_seed
    write_lines(tmp_path / "2-9.jsonl", rows)
    with pytest.raises(UserError, match="has changed for seed 2"):
        train(tmp_path, settings, by_seed, {"seeds": [1, 2]}, recipe=recipe)


def test_the_papers_sweep_lists_its_runs_and_missing_files(mrc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ended = mrc("run", "fewshot/paper", "--dry-run")
    assert "840 runs, 840 to train" in ended.out
    assert ended.out.count("No file matches") == 8 * (7 * 5 + 1)
