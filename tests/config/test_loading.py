import pytest

from mrc_dist.config.loading import load_experiments, split_arguments
from mrc_dist.config.recipes import recipe_names
from mrc_dist.errors import UserError


def load(*arguments):
    return load_experiments(*split_arguments(map(str, arguments)))


def cells(*arguments):
    return [cell.settings for cell in load(*arguments)[0].cells]


@pytest.mark.parametrize("recipe", recipe_names())
def test_every_recipe_parses(recipe):
    assert load(recipe)[0].cells


def test_a_range_that_the_shell_expanded_names_every_file():
    expanded = ["data.train=/a-0.tar", "data.train=/a-1.tar", "train.lr=1", "train.lr=2"]
    config = load("demo", *expanded)[0].config
    assert (config.data.train, config.train.lr) == (["/a-0.tar", "/a-1.tar"], 2)
    assert load("demo", *expanded, "data.train=/b.tar")[0].config.data.train == ["/b.tar"]


def test_no_two_recipes_share_an_output():
    outputs = [load(recipe)[0].config.output for recipe in recipe_names()]
    assert len(set(outputs)) == len(outputs)


@pytest.mark.parametrize(
    ("override", "value"),
    [
        ("train.lr=1e-3", 0.001),
        ("train.max_steps=1e3", 1000),
        ("train.max_steps=null", None),
        ("train.eval_every=50", 50),
        ("data.train=a/*.json", ["a/*.json"]),
        ("data.train=[ab]*.json", ["[ab]*.json"]),
        ('data.train=["a", "b"]', ["a", "b"]),
        ("data.clean=false", False),
        ("output=2024", "2024"),
        ("seeds=7", [7]),
        ("resources.workers=[1,4]", [1, 4]),
    ],
)
def test_overrides_are_read_by_the_keys_type(override, value):
    assert load("demo", override)[0].config.flat()[override.partition("=")[0]] == value


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.dropuot=0.1", "Did you mean model.dropout?"),
        ("lr=0.1", "Did you mean train.lr?"),
        ("train=3", "train is a section"),
        ("train.epochs=many", "train.epochs cannot be 'many'"),
        ("model.dropout=1.5", "less than 1"),
        ("seeds=[1,1]", "a seed twice"),
        ("resources.workers=[4,2]", r"use \[2, 4\]"),
        ("data.encoding=klingon", "not a text encoding"),
        ("sweep.resources.workers=[1,2]", "cannot be swept"),
        ("sweep.model.hiden=[1,2]", "Did you mean model.hidden?"),
    ],
)
def test_mistakes_name_the_key_and_the_remedy(override, message):
    with pytest.raises(UserError, match=message):
        load("demo", override)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task: multidoc\nmodle: {hidden: 3}", "Did you mean model.hidden?"),
        ("task: multidoc\ntrain: {}\ntrain: {}", "line 3: train is given twice"),
        ("task: [", "line 1"),
        ("", "a config is a YAML mapping"),
        ("extends: a.yaml", "extends itself"),
    ],
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load(tmp_path / "a.yaml")


def test_a_sweep_spans_a_grid_that_overrides_narrow(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_text(
        "extends: demo\nsweep:\n  model.dropout: [0.0, 0.2]\n"
        "  source: [{name: a, data.train: a.*}, {name: b, data.train: b.*}]"
    )
    assert len(cells(path)) == 4
    assert cells(path, "model.dropout=0.2", "source=b") == [{"model.dropout": 0.2, "source": "b"}]
    assert [cell["source"] for cell in cells(path, "data.train=a.*")] == ["a", "a"]


def test_an_override_leaves_an_ablations_own_values_alone():
    (experiment,) = load("dureader/ablation", "data.vectors=glove.txt")
    vectors = {cell.settings["variant"]: cell.config.data.vectors for cell in experiment.cells}
    assert (vectors["full"], vectors["no_vectors"]) == ("glove.txt", "random")


def test_a_baseline_is_read_by_its_keys_type():
    swept = ["demo", "sweep.train.lr=[1e-3, 1e-4]"]
    assert load(*swept, "baseline=train.lr=1e-3")[0].config.baseline == "train.lr=0.001"
    with pytest.raises(UserError, match="is no AXIS=VALUE"):
        load(*swept, "baseline=train.lr=1")


def test_with_several_configs_output_is_their_parent():
    experiments = load("demo", "dureader/mixed", "output=out")
    assert [e.config.output for e in experiments] == ["out/demo", "out/dureader-mixed"]
