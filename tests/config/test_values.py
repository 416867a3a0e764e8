"""What YAML would read as something else, and the limits on its size."""

import json

import pytest

import mrc_dist
from mrc_dist.errors import UserError
from tests.config.test_loading import cells, load
from tests.support import config_of

NAMES = ["2.50", "2.5", "off", "017", "12:30", "null", "1_0", "0x1F", "2031-02-03", "True", "1e3"]


@pytest.fixture
def config(tmp_path):
    def write(text, name="a.yaml"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return lambda text, **options: write(f"extends: demo\n{text}\n", **options)


def test_a_sweeps_names_stay_as_written(config):
    entries = ", ".join(f"{{name: {name}, train.epochs: {n}}}" for n, name in enumerate(NAMES, 1))
    path = config(f"baseline: v=017\nsweep: {{v: [{entries}]}}")
    for arguments in ([path], ["demo", f"sweep.v=[{entries}]"], [path, f"v=[{','.join(NAMES)}]"]):
        assert cells(*arguments) == [{"v": name} for name in NAMES]
    for name in NAMES:
        (experiment,) = load(path, f"v={name}", f"baseline=v={name}")
        assert [cell.settings for cell in experiment.cells] == [{"v": name}]
        assert experiment.config.baseline == f"v={name}"
    assert cells(path, "v=[2.50, 2.5]") == [{"v": "2.50"}, {"v": "2.5"}]  # which is JSON too
    assert config_of(str(path), {"v": True}).train.epochs == NAMES.index("True") + 1


@pytest.mark.parametrize("text", [*(name for name in NAMES if name != "null"), "0x_"])
def test_text_stays_text(config, text):
    lines = f"output: {text}\ndata: {{dev: [{text}], columns: {{id: {text}, {text}: x}}}}"
    overrides = [f"output={text}", f"data.dev=[{text}]", f"data.columns={{id: {text}, {text}: x}}"]
    for (experiment,) in (load(config(lines)), load("demo", *overrides)):
        assert (experiment.config.output, experiment.config.data.dev) == (text, [text])
        assert experiment.config.data.columns == {"id": text, text: "x"}
    assert cells(config(f"sweep: {{data.test: [{text}]}}")) == [{"data.test": [text]}]


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("train.epochs", "1_000", 1000),
        ("train.epochs", "0x10", 16),
        ("train.lr", "1e-3", 0.001),
        ("train.clip", "~", None),
        ("resources.timeout", "30:00", 1800),
        ("seeds", "[07, 08, 010]", [7, 8, 10]),
        ("data.clean", "off", False),
        ("data.dictionary", "null", None),
        ("model.options", "{a: [no, 1.50], name: null}", {"a": [False, 1.5], "name": None}),
        ("model.options", "{a: &a {b: 1}, c: {<<: *a, b: 2}}", {"a": {"b": 1}, "c": {"b": 2}}),
    ],
)
def test_numbers_and_booleans_keep_their_values(config, key, text, value):
    assert json.dumps(load(config(f"{key}: {text}"))[0].config.flat()[key]) == json.dumps(value)


def test_a_date_that_does_not_exist_needs_quotes(config):
    with pytest.raises(UserError, match=r"line 2: 2031-02-30 is no date.*quotes"):
        load(config("output: 2031-02-30"))
    assert load(config("output: '2031-02-30'"))[0].config.output == "2031-02-30"


def test_an_argument_may_be_longer_than_a_files_name():
    assert load("demo", f"seeds={list(range(200))}")[0].config.seeds == list(range(200))
    for name in ("a" * 300, "~nobody-at-all/a.yaml"):
        with pytest.raises(UserError, match="neither a file nor a recipe"):
            load(name)


def nested(first, each):
    levels = (f"k{n}: &k{n} {each.format(', '.join([f'*k{n - 1}'] * 9))}" for n in range(1, 12))
    return f"{{k0: &k0 {first}, {', '.join(levels)}}}"


AXES = ("model.hidden", "model.embedding", "train.epochs", "train.batch_size", "data.min_count")
TOO_MUCH = {
    "aliases": ("model.options", nested("word", "[{}]"), "too large"),
    "merges": ("model.options", nested("{a: b}", "{{<<: [{}]}}"), "too large"),
    "long aliases": ("data.dev", f"[&a {'a' * 9000}{', *a' * 9000}]", "too large"),
    "cycle": ("data.dev", "&a [*a]", "too deeply"),
    "deep": ("model.options", "{a: " * 3000 + "}" * 3000, "too deeply"),
    "deep JSON": ("seeds", "[" * 3000 + "]" * 3000, "too deeply|nesting depth|seeds cannot be"),
    "fairly deep JSON": ("seeds", "[" * 300 + "]" * 300, "too deeply"),
    "grid": ("sweep", json.dumps({key: list(range(1, 41)) for key in AXES}), "10,000 runs"),
    "seeds": ("seeds", str(list(range(10_001))), "10,000 runs"),
    "digits": ("train.epochs", "9" * 5000, "train.epochs cannot be"),
    "power": ("model.hidden", "10**12", "model.hidden cannot be"),
    "width": ("model.embedding", str(10**12), "or equal to 65536"),
    "depth": ("model.blocks", "1e12", "or equal to 1000"),
}


@pytest.mark.timeout(120)
@pytest.mark.parametrize(("key", "text", "message"), TOO_MUCH.values(), ids=TOO_MUCH)
def test_too_much_is_refused_at_once(config, key, text, message):
    with pytest.raises(UserError, match=message):
        load(config(f"{key}: {text}"))
    if not text.startswith("&"):  # as an override, that is a file's name
        with pytest.raises(UserError, match=message):
            load("demo", f"{key}={text}")


def test_pythons_overrides_have_the_same_limits():
    options = {}
    options["itself"] = options
    with pytest.raises(UserError, match="too deeply"):
        mrc_dist.run("demo", {"model.options": options})


def test_long_settings_are_not_copied_into_many_cells():
    with pytest.raises(UserError, match="Name files with globs"):
        load("demo", f"data.dev={'a' * 50_000}", f"sweep.train.epochs={list(range(1, 1001))}")


def test_extends_may_not_go_round_or_on_for_ever(tmp_path):
    for number in range(200):
        (tmp_path / f"{number}.yaml").write_text(f"extends: {number + 1}.yaml")
    with pytest.raises(UserError, match="more than 100 files"):
        load(tmp_path / "0.yaml")
    (tmp_path / "5.yaml").write_text("extends: 2.yaml")
    with pytest.raises(UserError, match=r"2\.yaml extends itself"):
        load(tmp_path / "0.yaml")
