"""Every model on fake CUDA tensors, which show device mistakes and waits without a GPU."""

import numpy as np
import pytest
import torch

from mrc_dist.nn.devices import to_device
from mrc_dist.nn.padding import Sequences
from tests.support import parts
from tests.support.fake_cuda import CUDA, META, DeviceMistake, Waits, fake_cuda, move
from tests.support.models import MODELS, settings_of, trained_weights


@pytest.fixture
def prepare(tmp_path, small, encoder):
    def of(name, **more):
        recipe, settings = settings_of(name, small, encoder)
        reader, _, examples, questions = parts(tmp_path, recipe, settings, more)
        return reader, reader.build(pretrained=True), examples[:3], questions[:3]

    return of


def step(reader, model, examples, device, dtype=None):
    batch = to_device(reader.collate(examples, seed=0), device)
    with torch.autocast("cuda", dtype, enabled=dtype is not None):
        losses = reader.losses(model, batch, epoch=0)
    assert {(loss.device, loss.dtype) for loss in losses.values()} == {(device, torch.float32)}
    return losses["loss"]


def train(reader, model, examples):
    move(model, CUDA).train()
    for dtype in (None, torch.bfloat16, torch.float16):
        step(reader, model, examples, CUDA, dtype)
    step(reader, move(model, META), examples, META).backward()
    assert [name for name, w in trained_weights(model).items() if w.grad is None] == []


@pytest.mark.parametrize("name", MODELS)
def test_training_never_waits_and_prediction_reaches_the_host(prepare, name):
    settings = {"model.dropout": 0.1}
    if name.endswith("match_lstm"):  # it runs operators for each word
        settings["data.passage_words"] = 18
    reader, model, examples, questions = prepare(name, **settings)
    with torch.no_grad():
        expected = reader.predictor(model.eval(), torch.device("cpu"))(questions)
    with fake_cuda() as device:
        train(reader, model, examples)
        device.may_wait = True
        with torch.no_grad():
            found = reader.predictor(move(model, CUDA).eval(), CUDA)(questions)
    for one, other in zip(found, expected, strict=True):
        assert {k: np.shape(v) for k, v in one.items()} == {k: v.shape for k, v in other.items()}


@pytest.mark.parametrize("name", ["stacked", "reader", "classifier"])
def test_gradient_checkpointing_never_waits(prepare, name):
    reader, model, examples, _ = prepare(name, **{"model.gradient_checkpointing": True})
    with fake_cuda():
        train(reader, model, examples)


@pytest.mark.parametrize("name", ["reader", "classifier"])
def test_no_encoder_would_fetch_a_gpus_kernels_from_the_hub(prepare, name):
    """transformers does, at the first `train()` or `eval()` on a GPU, unless USE_HUB_KERNELS=NO."""
    _, model, _, _ = prepare(name)
    assert not any(getattr(module, "use_kernels", False) for module in model.modules())


def test_a_model_that_leaves_its_indices_on_the_host_is_caught(prepare, monkeypatch):
    reader, model, examples, _ = prepare("stacked")
    monkeypatch.setattr(Sequences, "tensor", lambda self, array: torch.from_numpy(array))
    with fake_cuda(), pytest.raises(DeviceMistake, match=r"two devices, at .*lstm\.py"):
        train(reader, model, examples)


@pytest.mark.parametrize(
    ("mistake", "kind"),
    [
        (lambda x: x + torch.ones(3), DeviceMistake),
        (lambda x: torch.ones(3)[x.long()], DeviceMistake),
        (lambda x: x.index_add(0, x.long(), x.half()), DeviceMistake),
        (lambda x: x.sum().item(), Waits),
        (lambda x: x.tolist(), Waits),
        (lambda x: bool(x.any()), Waits),
        (lambda x: x.nonzero(), Waits),
        (lambda x: x[x > 0], Waits),
        (lambda x: x[[0, 2]], Waits),
        (lambda x: x[np.arange(2)], Waits),
        (lambda x: x.repeat_interleave(x.long()), Waits),
        (lambda x: x.cpu(), Waits),
        (lambda x: torch.ones(3).to(x.device), Waits),
        (lambda x: x.new_tensor([1, 2]), Waits),
    ],
)
def test_a_planted_mistake_is_caught(mistake, kind):
    with fake_cuda(), pytest.raises(kind) as caught:
        mistake(torch.ones(3, device=CUDA))
    assert caught.type is kind


def test_autocast_follows_cudas_rules():
    with fake_cuda(), torch.autocast("cuda", torch.bfloat16):
        square = torch.ones(3, 3, device=CUDA)
        assert (square @ square).dtype == torch.bfloat16
        assert (square @ square).softmax(-1).dtype == torch.float32
