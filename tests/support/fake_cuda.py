"""A GPU's tensors without a GPU: shapes, types and devices, but no values.

Tensors on the host stay real. A copy from the device to the host gives random numbers.
"""

import ctypes
import traceback
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, unset_fake_temporarily
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
CUDA = torch.device("cuda:0")
META = torch.device("meta")  # for backward passes: on CUDA autograd asks the driver for streams

_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
# CUDA's kernels refuse a mixture of floating types here, while some fake ones allow it.
_ONE_TYPE = (aten.mm, aten.bmm, aten.addmm, aten.baddbmm, aten.mv, aten.convolution, aten.lerp)
_ONE_TYPE += (aten.index_add, aten.scatter_add, aten.index_put, aten.index_put_)
_NEEDS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class DeviceMistake(AssertionError):
    pass


class Waits(DeviceMistake):
    """The host would wait for the device."""


def _on_device(value):
    return isinstance(value, torch.Tensor) and value.device.type != "cpu"


class _Device(TorchDispatchMode):
    def __init__(self, may_wait):
        super().__init__()
        self.may_wait = may_wait

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        options = options or {}
        if operator is torch.ops.prim.device.default:
            return operator(*arguments)
        tensors = [v for v in tree_leaves((arguments, options)) if isinstance(v, torch.Tensor)]
        target, kind = options.get("device"), operator.overloadpacket
        if not any(map(_on_device, tensors)) and (target is None or target.type == "cpu"):
            with unset_fake_temporarily():
                return operator(*arguments, **options)
        if kind is aten._to_copy and target is not None and target.type == "cpu":
            self._wait("a copy to the host")
            with unset_fake_temporarily():
                return torch.rand(tensors[0].shape).to(options.get("dtype") or tensors[0].dtype)
        if kind is aten._local_scalar_dense and self.may_wait:
            return False
        if kind in (aten._to_copy, aten.copy_):
            blocking = not (options.get("non_blocking") or arguments[2:] == (True,))
            if blocking and not all(map(_on_device, tensors)):
                self._wait("a blocking copy")
        elif kind in _INDEXING:
            self._check_indexing(arguments[0], [i for i in arguments[1] if i is not None])
        elif any(not _on_device(tensor) and tensor.dim() for tensor in tensors):
            raise DeviceMistake(f"{operator} has tensors on two devices, at {_place()}")
        elif _NEEDS_VALUES & set(operator.tags) and options.get("output_size") is None:
            raise Waits(f"{operator} needs values from the device, at {_place()}")
        if kind in _ONE_TYPE and len({t.dtype for t in tensors if t.is_floating_point()}) > 1:
            raise DeviceMistake(f"{operator} has two floating types, at {_place()}")
        return operator(*arguments, **options)

    def _check_indexing(self, indexed, indices):
        if not _on_device(indexed):
            raise DeviceMistake(f"a tensor on the host is indexed from the device, at {_place()}")
        if any(index.dtype == torch.bool for index in indices):
            raise Waits(f"indexing with a mask needs its values, at {_place()}")
        if not all(map(_on_device, indices)):
            self._wait("a blocking copy of indices")

    def _wait(self, cause):
        if not self.may_wait:
            raise Waits(f"{cause} makes the host wait, at {_place()}")


def _place():
    inner = (str(Path(torch.__file__).parent), __file__)
    frame = [f for f in traceback.extract_stack() if not f.filename.startswith(inner)][-1]
    return f"{frame.filename}:{frame.lineno}"


def _lstm(*arguments, **options):
    """Stands in for cuDNN: it asks what cuDNN asks, and its output depends on every weight."""
    packed = isinstance(arguments[1], torch.Tensor)
    words, (starts, weights) = arguments[0], arguments[1 + packed : 3 + packed]
    if packed and (_on_device(arguments[1]) or arguments[1].sum() != len(words)):
        raise DeviceMistake("the steps' sizes must be on the host, and count every word")
    given = [words, *starts, *weights]
    if len({tensor.device for tensor in given}) > 1:
        raise DeviceMistake(f"an LSTM has tensors on two devices, at {_place()}")
    if not torch.is_autocast_enabled(words.device.type) and len({t.dtype for t in given}) > 1:
        raise DeviceMistake(f"an LSTM has two floating types, at {_place()}")
    states = []
    for first in range(0, len(weights), 4):
        of_input, of_state, bias, other_bias = weights[first : first + 4]
        states.append(torch.nn.functional.linear(words, of_input, bias + other_bias) @ of_state)
    return torch.cat(states, dim=-1), *starts


@contextmanager
def _device_guard():
    """A CPU build has nothing with which to select a CUDA device, so lend it the CPU's."""
    if torch.backends.cuda.is_built():
        yield
        return
    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libc10.so"))
    guards = (ctypes.c_void_p * 2).in_dll(library, "_ZN3c104impl26device_guard_impl_registryE")
    cpu, cuda = 0, 1  # in c10::DeviceType
    before, guards[cuda] = guards[cuda], guards[cpu]
    try:
        yield
    finally:
        guards[cuda] = before


@contextmanager
def fake_cuda():
    """Yields the device. Set its `may_wait` to allow copies that make the host wait."""
    autocast, autocasts = torch.autocast, torch.is_autocast_enabled
    replaced = {
        # The meta device has no autocast, not even to turn off.
        "torch.autocast": lambda device_type, *rest, **named: autocast(
            device_type.replace("meta", "cuda"), *rest, **named
        ),
        "torch.is_autocast_enabled": lambda kind="cuda": kind != "meta" and autocasts(kind),
        "torch.lstm": _lstm,
        "torch._VF.lstm": _lstm,
        "torch.nn.LSTM.flatten_parameters": lambda self: None,
        "torch.cuda.amp.common.amp_definitely_not_available": lambda: False,
        "torch.cuda.is_bf16_supported": lambda **_: True,
        # transformers would skip its own looks at the values, and so hide their waits.
        "transformers.utils.import_utils.is_fake_tensor": lambda tensor: False,
    }
    with ExitStack() as stack:
        for name, replacement in replaced.items():
            stack.enter_context(mock.patch(name, replacement))
        stack.enter_context(mock.patch.object(FakeTensor, "tolist", lambda x: x.cpu().tolist()))
        stack.enter_context(_device_guard())
        stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
        yield stack.enter_context(_Device(may_wait=False))


def move(model, device):
    """Like `model.to(device)`, which cannot turn a real tensor into a fake one."""
    moved = {}  # so that tied weights stay tied
    for module in model.modules():
        for tensors in (module._parameters, module._buffers):
            for name, old in tensors.items():
                if old is not None:
                    new = torch.empty(old.shape, dtype=old.dtype, device=device)
                    is_weight = tensors is module._parameters
                    new = torch.nn.Parameter(new, old.requires_grad) if is_weight else new
                    tensors[name] = moved.setdefault(old, new)
    return model
