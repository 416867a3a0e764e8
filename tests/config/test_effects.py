"""Settings that do nothing get a warning, and no others do."""

import shutil

import pytest

import mrc_dist
from mrc_dist.config.recipes import RECIPES, recipe_names
from mrc_dist.experiment import driver
from tests.config.test_loading import load


def warnings(command, *more):
    return [text for one in load(*str(command).split(), *more) for text in one.warnings]


@pytest.mark.parametrize("recipe", recipe_names())
def test_no_recipe_warns_nor_does_a_copy_of_it(tmp_path, recipe):
    assert not warnings(recipe)
    assert not warnings(shutil.copy(RECIPES / f"{recipe}.yaml", tmp_path))


@pytest.mark.parametrize(
    ("recipe", "override", "remedy"),
    [
        ("demo", "model.encoder=a/b", "model.type=frozen or generative or transformer"),
        ("demo", "model.heads=2", "model.type=qanet"),
        ("demo", "model.options={a: 1}", "model.type=package.module:Class"),
        ("demo", "data.vector_epochs=9", "data.vectors=word2vec"),
        ("demo", "data.holdout=0.3", "data.dev=null"),
        ("demo train.eval_every=end", "train.patience=2", "train.eval_every=epoch"),
        (
            "dureader/pretrained",
            "model.gradient_checkpointing=true",
            "model.type=generative or transformer",
        ),
        ("dureader/transformer", "model.hidden=8", "model.type=bidaf"),
        ("dureader/transformer", "data.segmenter=rjieba", "model.type=bidaf"),
        ("opinion/transformer", "data.vectors=random", "model.type=bidaf"),
        ("opinion/demo model.joint=false", "model.joint_decay=0.2", "model.joint=true"),
        ("selection/bert_lstm", "model.embedding=8", "model.encoder=null"),
        ("selection/bert_lstm", "data.min_count=3", "model.encoder=null"),
        ("selection/demo model.lstm=false", "model.hidden=8", "model.lstm=true"),
        ("selection/cross_encoder", "model.margin=0.3", "model.type=siamese"),
        ("fewshot/span", "model.gates=3", "model.type=calibrated"),
        ("fewshot/demo model.kl=dropout", "model.smoothing=0.2", "model.kl=smoothed"),
        ("fewshot/pretrain", "data.window_advance=9", "data.recurring_spans=false"),
    ],
)
def test_an_unread_key_is_named_with_a_remedy_that_works(recipe, override, remedy):
    (warning,) = warnings(recipe, override)
    assert warning.startswith(f"{override.partition('=')[0]} has no effect")
    assert remedy in warning
    key, values = remedy.split("=")
    assert not any(warnings(recipe, override, f"{key}={one}") for one in values.split(" or "))


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("demo data.text_encoding=gbk", "is data.encoding"),
        ("demo train.max_steps=0 train.lr=0.1", "train.lr has no effect"),
        ("demo baseline=a=b", "baseline has no effect"),
        ("demo model.type=own:Reader model.encoder=a/b", "model.encoder has no effect"),
        ("demo sweep.model.blocks=[1,2]", "model.blocks has no effect"),
        ("selection/demo model.gradient_checkpointing=true", "only with a model.encoder"),
        ("demo fewshot/span model.features=[] model.gates=1", "fewshot-span: model.gates has no"),
        ("finance/ablation model.type=qanet", "keeps only qanet"),
        ("dureader/readers model.type=transformer", "keeps only transformer"),
        ("opinion/depth model.layers=6", "3 values of model.layers"),
        ("demo sweep.train.lr=[0.01,1e-2,1]", "3 cells become 2"),
        ("opinion/ablation model.tokens=mixed model.joint_decay=0.1", None),
        ("finance/ablation model.heads=2", None),
        ("finance/ablation variant=[full,bidaf]", None),
        ("opinion/depth model.layers=[2]", None),
        ("demo model.type=transformer model.encoder=a/b data.clean=false", None),
        ("dureader/transformer model.type=mixed model.encoder=null", None),
        ("demo model.type=own:Reader model.heads=3 model.options={a:1}", None),
        ("demo fewshot/span model.encoder=a/b", None),
    ],
)
def test_the_one_warning_of_a_command(command, expected):
    assert [expected in text for text in warnings(command)] == ([True] if expected else [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("extends: base.yaml\nmodel: {type: bidaf}", "model.self_attention has no effect"),
        ("extends: base.yaml\nsweep: {model.self_attention: [true, false]}", None),
        ("extends: demo\ntrain: {lr: 1}\ntrain.lr: 2", "train.lr is given both"),
        ("extends: opinion/depth\nmodel: {layers: 5}", "model.layers has no effect outside"),
        ("extends: dureader/ablation\ndata: {clean: false}", "no_cleaning is reported as variant="),
        ("extends: demo\nsweep: {v: [{name: a}, {name: a, train.lr: 1}]}", "2 entries named a"),
    ],
)
def test_the_one_warning_of_a_file(tmp_path, text, expected):
    (tmp_path / "base.yaml").write_text("extends: demo\nmodel: {self_attention: false}")
    (tmp_path / "a.yaml").write_text(text)
    found = warnings(tmp_path / "a.yaml")
    assert [expected in text for text in found] == ([True] if expected else [])


def test_python_gets_a_warning_and_the_run_goes_on(monkeypatch):
    monkeypatch.setattr(driver, "run_experiments", lambda *_: ["results"])
    with pytest.warns(UserWarning, match="model.blocks has no effect") as caught:
        assert mrc_dist.run("demo", {"model.blocks": 2}) == "results"
    assert caught[0].filename == __file__
