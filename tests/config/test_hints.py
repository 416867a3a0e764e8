import re

import pytest

from mrc_dist.errors import UserError
from tests.config.test_loading import load


def message(*arguments):
    with pytest.raises(UserError) as raised:
        load(*arguments)
    return str(raised.value)


@pytest.mark.parametrize(
    ("recipe", "key", "meant"),
    [
        ("demo", "train.learning_rate", "train.lr"),
        ("demo", "--learning-rate", "train.lr"),
        ("demo", "train.learnig_rate", "train.lr"),
        ("demo", "train.rl", "train.lr"),
        ("demo", "train.epoch", "train.epochs"),
        ("demo", "num_train_epochs", "train.epochs"),
        ("demo", "train.steps", "train.max_steps"),
        ("demo", "train.device", "resources.gpus_per_worker"),
        ("demo", "seed", "seeds"),
        ("demo", "data.validation", "data.dev"),
        ("demo", "train.dropout", "model.dropout"),
        ("demo", "max_seq_length", "data.passage_words"),
        ("fewshot/span", "max_seq_length", "data.window_pieces"),
    ],
)
def test_the_key_that_was_meant(recipe, key, meant):
    assert f"mean {meant}?" in message(recipe, f"{key}=1")


def test_no_key_is_guessed_wildly():
    assert "mrc config" in message("demo", "train.momentum=1")
    assert re.search("of extractive.* multidoc", message("demo", "model.gates=1"))


@pytest.mark.parametrize(
    ("override", "remedy"),
    [
        ("train.lr=[1e-3,1e-4]", "sweep.train.lr=[1e-3, 1e-4]"),
        ("train.lr=0.1,0.2", "sweep.train.lr=[0.1, 0.2]"),
        ("model.type=[mixed, bidaf]", "sweep.model.type=[mixed, bidaf]"),
        ("sweep.train.lr=0.1,0.2", "sweep.train.lr=[0.1, 0.2]"),
        ("seeds=1,2", "seeds=[1, 2]"),
    ],
)
def test_several_values_get_a_remedy_that_works(override, remedy):
    assert re.search("'([^']*)'.$", message("demo", override))[1] == remedy
    assert load("demo", remedy)


def test_a_key_that_cannot_be_swept_is_not_told_to():
    assert "sweep" not in message("demo", "resources.retries=[1,2]")


def test_a_fault_is_laid_where_its_key_was_set(tmp_path):
    mine, base = tmp_path / "mine.yaml", tmp_path / "base.yaml"
    mine.write_text("extends: demo\ntask: opinion")
    assert "data.train_passages in the recipe demo" in message(mine)
    mine.write_text("extends: base.yaml\nseeds: 1")
    for text, parts in {
        "train: {epohcs: 1}": [f"train.epohcs in {base}"],
        "train: {lr: 0}": ["train.lr", "greater than 0", f"in {base}"],
        "sweep: {train.epohcs: [1]}": [f"train.epohcs in the sweep of {base}"],
    }.items():
        base.write_text(f"extends: demo\n{text}")
        assert all(part in message(mine) for part in parts)


def test_a_recipes_baseline_goes_with_its_sweep(tmp_path):
    (mine := tmp_path / "mine.yaml").write_text("extends: fewshot/small\nsweep: {train.lr: [1, 2]}")
    assert load(mine)[0].config.baseline is None


def test_a_missing_file_that_a_recipe_names(mrc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "from the recipe dureader/mixed: set data.train=PATH" in mrc("run", "dureader/mixed").err
    assert "recipe" not in mrc("run", "dureader/mixed", "data.train=mine.json").err
    assert "from the sweep of the recipe fewshot/paper" in mrc("run", "fewshot/paper").err
