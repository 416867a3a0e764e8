"""How often a step would wait for a GPU: each time that the host reads a result of the model."""

from unittest import mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from mrc_dist.nn import packing
from tests.support import train

READS = ("_local_scalar_dense", "nonzero", "masked_select", "equal")


class Waits(TorchDispatchMode):
    """Treats the batch, and whatever is computed from it, as being on the device."""

    def __init__(self, batch):
        super().__init__()
        self.count = 0
        self._on_device = WeakIdKeyDictionary(dict.fromkeys(self._storages(batch)))

    def _storages(self, values):
        return [v.untyped_storage() for v in tree_leaves(values) if isinstance(v, torch.Tensor)]

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        if any(storage in self._on_device for storage in self._storages([arguments, keywords])):
            self._on_device.update(dict.fromkeys(self._storages(result)))
            self.count += function.overloadpacket.__name__ in READS
        return result


@pytest.mark.parametrize("stage", [0, 1, 2, 3])
def test_an_encoders_step_reads_the_device_once(tmp_path, small, encoder, monkeypatch, stage):
    from mrc_dist.training.engine import Engine

    counts, step, tolist = [], Engine.step, torch.Tensor.tolist

    def counted_step(engine, batches, *more):
        with Waits(batches.micro_batches[0].batch) as waits, monkeypatch.context() as patch:

            def read(tensor):
                waits.count += 1
                return tolist(tensor)

            patch.setattr(torch.Tensor, "tolist", read)
            result = step(engine, batches, *more)
        counts.append(waits.count)
        return result

    monkeypatch.setattr(Engine, "step", counted_step)
    monkeypatch.setattr(packing, "MAX_UNPADDED", 0)  # as on a GPU
    recipe, settings = small("extractive")
    settings = settings | {"train.min_steps": 4, "train.clip": 1, "resources.precision": "fp16"}
    assert train(tmp_path, settings, {"resources.zero_stage": stage}, recipe=recipe)["complete"]
    assert counts[-2:] == [1, 1]  # ZeRO-3's first steps also compare the ranks' layers


@pytest.mark.parametrize("question", ["resolves_data_dependency", "handles_memory_backpressure"])
def test_the_device_decides_whether_stage_3_waits(tmp_path, tiny, monkeypatch, question):
    """DeepSpeed asks its accelerator at each layer, and a GPU's answer makes it wait."""
    from mrc_dist.training import engine, zero

    answer, asked, step = mock.Mock(return_value=True), [], engine.Engine.step

    def watched_step(*arguments):
        answer.reset_mock()
        result = step(*arguments)
        asked.append(answer.called)
        return result

    monkeypatch.setattr(zero.deepspeed.get_accelerator(), question, answer)
    monkeypatch.setattr(engine.Engine, "step", watched_step)
    train(tmp_path, tiny, {"resources.zero_stage": 3, "train.max_steps": 2})
    assert asked == [True, True]
