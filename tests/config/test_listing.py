import re

import pytest
import yaml

from mrc_dist.config.recipes import recipe_names
from tests.config.test_loading import load

CHANGED = [
    [
        "dureader/ablation",
        "variant=no_vectors",
        "data.vectors=glove.txt",
        "sweep.train.lr=[1e-5,1]",
    ],
    ["fewshot/small", "data.shots=16", "select=encoder", "train.epochs=3"],
    ["demo", "output=010", "data.columns={question: 问题, answer: 'no'}", "data.test=a: #\n\x1b"],
    [
        "demo",
        "sweep.v=[{name: 1.10}, {name: 'null', train.lr: 1}]",
        "sweep.model.features=[[],[edit]]",
    ],
    ["demo", "model.type=own:Reader", "model.options={a: [1e-3, '2', null]}"],
]


@pytest.mark.parametrize("command", [[name] for name in recipe_names()] + CHANGED, ids=str)
def test_what_config_prints_is_the_same_experiment(mrc, tmp_path, command):
    (tmp_path / "again.yaml").write_text(mrc("config", *command).out, "utf-8")
    (first,), (again,) = load(*command), load(tmp_path / "again.yaml")

    def cells(experiment):  # a baseline that was narrowed away gives no gains
        return [(cell.settings, cell.config.flat() | {"baseline": 0}) for cell in experiment.cells]

    assert cells(again) == cells(first)
    if len(command) == 1:
        assert again.config.baseline == first.config.baseline
        given = {text.split()[0] for text in again.warnings}  # that a recipe's base sets in vain
        assert given <= first.from_recipes.keys()


def test_each_setting_says_where_it_came_from(mrc, tmp_path):
    (mine := tmp_path / "mine.yaml").write_text("extends: dureader/ablation\ntrain: {epochs: 3}")
    printed = mrc("config", mine, "train.lr=5e-4").out
    settings = yaml.safe_load(printed)
    assert (settings["train"]["lr"], settings["train"]["warmup"]) == (0.0005, 0)
    origins = dict(re.findall(r"^ *(\w+):.*  # (.*)", printed, re.M))
    assert {key: origins[key] for key in ("lr", "epochs", "seeds", "hidden", "warmup")} == {
        "lr": "the command line",
        "epochs": str(mine),
        "seeds": "the recipe dureader/ablation",
        "hidden": "the recipe dureader/mixed",
        "warmup": "default",
    }
    assert origins["variant"] == "the recipe dureader/ablation"
