"""Counts the kernels that a step would launch on a GPU."""

from collections import Counter
from contextlib import ExitStack
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mrc_dist.nn.devices import to_device
from mrc_dist.nn.recurrent import Recurrent
from tests.support.fake_cuda import CUDA, META, fake_cuda, move

_NO_KERNEL = ("device", "empty", "new_empty", "empty_like", "_unsafe_view")


class _Launches(TorchDispatchMode):
    """Counts the operators that compute on the device, and stands in for our kernels."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        found, name = operator(*arguments, **options or {}), operator.overloadpacket.__name__
        tensors = [value for value in tree_leaves(found) if isinstance(value, torch.Tensor)]
        if name not in _NO_KERNEL and not operator.is_view and not all(t.is_cpu for t in tensors):
            self.counts[name] += 1
            # The backward pass is counted without autocast, so this cast's own is counted here.
            if name == "_to_copy" and arguments[0].requires_grad and found.is_cuda:
                self.counts["cast back"] += 1
        return found

    def __getitem__(self, grid):
        return lambda *arguments, **options: self.counts.update(["triton"])


def count(reader, examples):
    """By operator, the launches of a forward and a backward pass in bf16."""
    model, batch = reader.build(pretrained=True).train(), reader.collate(examples, 0)
    for layer in model.modules():
        if isinstance(layer, Recurrent):
            layer.uses_triton = True
    with ExitStack() as stack:
        seen = _Launches()
        for module in ("recurrence", "matching"):
            name = f"mrc_dist.nn.gpu_kernels.{module}"
            stack.enter_context(mock.patch.multiple(name, _forward=seen, _backward=seen))
        stack.enter_context(fake_cuda())
        move(model, CUDA)
        with torch.autocast("cuda", torch.bfloat16), seen:
            reader.losses(model, to_device(batch, CUDA), 0)
        forward = seen.counts.copy()
        loss = reader.losses(move(model, META), to_device(batch, META), 0)["loss"]
        seen.counts = forward
        with seen:
            loss.backward()
    return seen.counts
