"""Generative models, adapters and offloading under ZeRO, and where frozen weights are kept."""

import shutil
from itertools import product

import pytest
import torch
from safetensors.torch import load_file

import mrc_dist
from mrc_dist.errors import UserError
from mrc_dist.nn.weights import frozen_weights
from mrc_dist.saved_models import loading
from mrc_dist.saved_models.folder import unchanging
from mrc_dist.store import storage
from tests.support import logged, read_lines, same_weights, train, weights
from tests.support.models import generator_beside, settings_of
from tests.training.test_zero import SCORING, STEPS, assert_same_run

FROZEN = "frozen.model.safetensors"
OFFLOAD = {"resources.offload": True}
# Of MODELS, with further settings.
KINDS = {
    "bart": ("bart", {"model.answer_pieces": 4}),
    "llama": ("llama", {"model.answer_words": 4}),
    "gpt2": ("bart", {"model.answer_pieces": 4}),  # its embedding is also its head
    "adapted llama": ("llama", {"model.answer_words": 4, "model.lora": 4}),
    "adapted bart": (
        "bart",
        {"model.answer_pieces": 4, "model.lora": 4, "model.frozen_bf16": True},
    ),
    "adapted encoder": ("adapted", {"model.frozen_bf16": True}),
}
LAYOUTS = {  # on two ranks
    "3": {"resources.zero_stage": 3, "resources.accumulation": 2},
    "2 offloaded": OFFLOAD | {"resources.accumulation": 2},
    "3 offloaded": OFFLOAD | {"resources.zero_stage": 3, "model.gradient_checkpointing": True},
    "1 offloaded": OFFLOAD | {"resources.zero_stage": 1},
    "2": {"resources.zero_stage": 2},
    "1": {},
}


@pytest.fixture
def model(small, encoder):
    def of(kind):
        name, own = KINDS[kind]
        recipe, settings = settings_of(name, small, encoder)
        if kind == "gpt2":
            settings["model.encoder"] = generator_beside(encoder, kind)
        return recipe, settings | STEPS | SCORING | {"model.dropout": 0, "data.test": []} | own

    return of


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_layout_takes_one_workers_steps(tmp_path, model, on_ranks, kind):
    recipe, settings = model(kind)
    train(tmp_path / "alone", settings, recipe=recipe)
    on_ranks(2)
    for name in ["3", *list(LAYOUTS)[1:][list(KINDS).index(kind) % 2 :: 2]]:  # they take turns
        layout = LAYOUTS[name]
        assert train(tmp_path / name, settings, layout, recipe=recipe)["complete"]
        assert_same_run(tmp_path / name, tmp_path / "alone")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "layout"),
    [
        *product(["bart", "adapted llama"], ["3", "2 offloaded", "3 offloaded"]),
        ("adapted encoder", "1"),
    ],
)
def test_a_continued_run_is_the_unbroken_one(tmp_path, model, on_ranks, kind, layout):
    recipe, settings = model(kind)
    settings |= LAYOUTS[layout] | {"model.dropout": 0.2}
    for output, stop_at in [("whole", 99), ("broken", 2), ("broken", 99)]:
        on_ranks(2, stop_at)
        train(tmp_path / output, settings, recipe=recipe)
        if stop_at == 2 and "adapted" in kind:
            (saved,) = (tmp_path / output).glob("main/seed-1/checkpoints/*")
            assert not [name for name in load_file(saved) if "base_layer" in name]
    assert same_weights(weights(tmp_path / "broken"), weights(tmp_path / "whole"))
    assert logged(tmp_path / "broken") == logged(tmp_path / "whole")


@pytest.fixture(scope="module")
def adapters(tmp_path_factory, small, encoder):
    recipe, settings = settings_of("llama", small, encoder)
    settings |= {"model.lora": 4, "model.answer_words": 4, "seeds": [1, 2], "train.lr": 0.01}
    train(output := tmp_path_factory.mktemp("adapters"), settings, recipe=recipe)
    return output, recipe, settings


def test_frozen_weights_are_stored_once_in_bf16_and_a_model_works_alone(adapters, tmp_path, mrc):
    output, _, settings = adapters
    assert mrc("export", output, tmp_path / "export").status == 0
    for folder, count in [(output, 3), (tmp_path / "export", 2)]:
        inodes = [path.stat().st_ino for path in folder.rglob(FROZEN)]
        assert (len(inodes), len(set(inodes))) == (count, 1)
    assert all(".lora_" in name for name in weights(output))
    stored = load_file(output / "main/seed-1/model" / FROZEN)
    assert {one.dtype for one in stored.values() if one.dim() == 2} == {torch.bfloat16}
    shutil.copytree(output / "main/seed-1/model", tmp_path / "alone")
    answers = [
        mrc_dist.load(one).predict(settings["data.dev"])
        for one in (tmp_path / "alone", output / "main/seed-1")
    ]
    assert answers[0] == answers[1]


def test_a_seed_that_ends_meanwhile_does_not_disturb_loading(adapters, tmp_path):
    folder = adapters[0] / "main/seed-1/model"
    with unchanging(folder):
        storage.share(folder / FROZEN, str(tmp_path / FROZEN))
    assert (tmp_path / FROZEN).samefile(folder / FROZEN)


def test_an_ensemble_holds_one_copy_of_them(adapters, monkeypatch):
    output, _, settings = adapters
    models, forward_on = [], loading.Opened.forward_on

    def recording(self, *arguments):
        models.append(self.model)
        return forward_on(self, *arguments)

    monkeypatch.setattr(loading.Opened, "forward_on", recording)
    lines = mrc_dist.load(output, device="cpu").predict(settings["data.dev"])
    first, second = ([w.data_ptr() for w in frozen_weights(one).values()] for one in models)
    assert first and first == second
    for line, own in zip(lines, read_lines(output / "main/predictions.dev.jsonl"), strict=True):
        assert line["probability"] == pytest.approx(own["probability"], rel=1e-3)


def test_lost_frozen_weights_are_restored_without_training(adapters, tmp_path):
    output, recipe, settings = adapters
    shutil.copytree(output, tmp_path / "copy")
    (lost := tmp_path / "copy/main/seed-1/model" / FROZEN).unlink()
    with pytest.raises(UserError, match=FROZEN):
        mrc_dist.load(tmp_path / "copy").predict(settings["data.dev"])
    assert train(tmp_path / "copy", settings, recipe=recipe)["complete"]
    assert lost.read_bytes() == (output / "main/seed-1/model" / FROZEN).read_bytes()
    assert logged(tmp_path / "copy", "seconds") == logged(output, "seconds")


def test_training_goes_on_from_adapters_only_on_the_same_weights(adapters, tmp_path):
    output, recipe, settings = adapters
    settings = settings | {"train.init_from": str(output), "seeds": [1]}
    train(tmp_path / "same", settings, {"train.max_steps": 0}, recipe=recipe)
    assert same_weights(weights(tmp_path / "same"), weights(output))
    for change, message in [
        ({"model.lora": 2}, "model.lora=4"),
        ({"model.frozen_bf16": False}, "other frozen"),
    ]:
        with pytest.raises(UserError, match=message):
            train(tmp_path / message, settings, change, recipe=recipe)
