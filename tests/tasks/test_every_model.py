"""What every model of every task must do."""

import numpy as np
import pytest
import torch

import mrc_dist
from tests.support import PAPER_TASKS, config_of, logged, parts, read_lines, train
from tests.support.models import MODELS, built_in_types, settings_of, trained_weights

# Each of these is a switch on another model. Only `scripts/test --all` gives them whole runs.
VARIANTS = {"bidaf", "residual", "characters", "word_pos", "one_gate", "three_gates", "pooling"}
variants_are_slow = pytest.mark.parametrize(
    "model",
    [pytest.param(name, marks=[pytest.mark.slow] if name in VARIANTS else []) for name in MODELS],
    indirect=True,
)


@pytest.fixture(params=MODELS)
def model(request, small, encoder):
    recipe, settings = settings_of(request.param, small, encoder)
    return recipe, settings | {"model.dropout": 0}


def test_no_built_in_model_is_left_out(small, encoder):
    configs = [config_of(*settings_of(name, small, encoder)) for name in MODELS]
    assert {(config.task, config.model.type) for config in configs} == built_in_types()


def test_every_weight_gets_a_gradient_and_batch_mates_change_nothing(tmp_path, model):
    reader, _, examples, questions = parts(tmp_path, *model)
    torch.manual_seed(0)
    network = reader.build(pretrained=True).train()

    def loss(some):
        return reader.losses(network, reader.collate(some, seed=3), epoch=0)["loss"]

    together = loss(examples)
    together.backward()
    trained = trained_weights(network)
    assert [name for name, w in trained.items() if w.grad is None] == []
    # A softmax ignores a bias that shifts all its inputs alike.
    unmoved = [name for name, w in trained.items() if not w.grad.any()]
    assert [name for name in unmoved if not name.endswith("bias")] == []
    apart = sum(loss([one]) for one in examples)
    if getattr(reader.config, "contrasts", False):  # batch mates are its further wrong answers
        assert together > apart
    else:
        torch.testing.assert_close(together, apart, atol=1e-3, rtol=1e-4)
    with torch.no_grad():
        batched = reader.predictor(network.eval(), torch.device("cpu"))(questions)
        for question, expected in zip(questions, batched, strict=True):
            (alone,) = reader.predictor(network, torch.device("cpu"))([question])
            for key in expected:
                np.testing.assert_allclose(alone[key], expected[key], atol=1e-5)


@variants_are_slow
def test_it_fits_a_small_batch_and_predicts_the_same_after_loading(tmp_path, model):
    recipe, settings = model
    cell = train(tmp_path, settings, {"train.min_steps": 50, "train.lr": 0.01}, recipe=recipe)
    assert cell["complete"], cell["runs"]
    scores = cell["ensemble"]["dev"]
    assert next(iter(scores.values())) >= 80
    own = read_lines(tmp_path / "main/predictions.dev.jsonl")
    loaded = mrc_dist.load(tmp_path, device="cpu").predict(settings["data.dev"])
    assert [line["answer"] for line in loaded] == [line["answer"] for line in own]
    for one, other in zip(loaded, own, strict=True):
        assert one["probability"] == pytest.approx(other["probability"], abs=1e-5)
    submissions = list(tmp_path.glob("main/submission.*"))
    assert submissions
    task = config_of(recipe, settings).task
    named = None if task in PAPER_TASKS else task  # these must be told from their files
    for file in [*submissions, tmp_path / "main/predictions.dev.jsonl"]:
        assert mrc_dist.evaluate(file, settings["data.dev"], task=named).items() >= scores.items()


@variants_are_slow
def test_low_precision_and_zero_3_give_like_losses(tmp_path, model):
    recipe, settings = model
    train(tmp_path / "a", settings, recipe=recipe)
    others = {"resources.precision": "bf16", "resources.zero_stage": 3}
    assert train(tmp_path / "b", settings, others, recipe=recipe)["complete"]
    assert logged(tmp_path / "b") == pytest.approx(logged(tmp_path / "a"), rel=0.05, abs=0.02)
