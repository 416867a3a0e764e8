"""LoRA through PEFT, and the frozen weights beneath the adapters."""

import threading
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

_WRAPPED = ".base_layer"  # PEFT puts this into the name of each weight that it adapts
_ADAPTER = "default"
_MOST_REUSED = 2**24  # weights
_THIS_THREAD = threading.local()


def linear_maps(network: nn.Module) -> dict[str, nn.Module]:
    """Those within its layers, by name."""
    from transformers.pytorch_utils import Conv1D

    stacks = [one for one in network.modules() if isinstance(one, nn.ModuleList)]
    within = {module for stack in stacks for module in stack.modules()}
    return {
        name: module
        for name, module in network.named_modules()
        if module in within and isinstance(module, nn.Linear | Conv1D)
    }


def lora_config(network: Any, rank: int, **options: Any) -> Any:
    from peft import LoraConfig

    maps = linear_maps(network.base_model)
    is_transposed = not all(isinstance(one, nn.Linear) for one in maps.values())  # as in GPT-2
    return LoraConfig(
        r=rank, lora_alpha=2 * rank, target_modules=[*maps], fan_in_fan_out=is_transposed, **options
    )


def add_adapters(network: Any, rank: int) -> None:
    """The rest of its base model is frozen. A head and its pooler go on training."""
    from peft import inject_adapter_in_model

    base, pooler = set(network.base_model.parameters()), getattr(network.base_model, "pooler", None)
    if network.can_generate():
        base = set(network.parameters())
    elif pooler is not None:
        base -= set(pooler.parameters())
    inject_adapter_in_model(lora_config(network, rank), network, _ADAPTER)
    for weight in network.parameters():
        weight.requires_grad_(weight not in base)
    for layer in _adapted(network).values():
        layer.forward = partial(_adapted_forward, layer)
        if layer.weight.is_meta:  # PEFT has followed the base, which is yet to be loaded
            for part in (layer.lora_A, layer.lora_B):
                part.to_empty(device="cpu")
            layer.reset_lora_parameters(_ADAPTER, True)


def _adapted_forward(layer: Any, inputs: Tensor) -> Tensor:
    """PEFT's, but it scales the narrow product, which saves two passes over the wide one."""
    narrow = layer.lora_A[_ADAPTER](inputs) * layer.scaling[_ADAPTER]
    return layer.base_layer(inputs) + layer.lora_B[_ADAPTER](narrow)


def adapter_weights(network: Any) -> dict[str, Tensor]:
    return {name: w for name, w in network.base_model.named_parameters() if ".lora_" in name}


def remove_adapters(model: nn.Module, merge: bool) -> None:
    """Leaves an ordinary fp32 model. Without `merge`, it is the one beneath the adapters."""
    model.float()
    for name, layer in _adapted(model).items():
        if merge:
            layer.merge()
        model.set_submodule(name, layer.get_base_layer())
    for module in model.modules():
        vars(module).pop("peft_config", None)
        if isinstance(module, _Narrow):
            module.__class__ = module.__class__.__bases__[-1]


def _adapted(network: nn.Module) -> dict[str, Any]:
    from peft.tuners.lora import LoraLayer

    return {name: one for name, one in network.named_modules() if isinstance(one, LoraLayer)}


def pretrained_name(name: str) -> str:
    """A weight's name before there were adapters."""
    return name.replace(_WRAPPED, "")


def narrowable(network: Any) -> set[Tensor]:
    """The weights that `hold_in_bf16` would change, if they were frozen."""
    # T5 would round the inputs of `wo` to its weight's type.
    modules = (one for name, one in network.named_modules() if ".wo." not in f"{name}.")
    # Of the embeddings only the tokens', since DeBERTa reads its positions' without calling them.
    tokens = network.get_input_embeddings()
    plain = [
        one for one in modules if type(one) is nn.Linear or (one is tokens and type(one) in _NARROW)
    ]
    others = set(network.modules()) - set(plain)
    shared = {weight for module in others for weight in module.parameters(recurse=False)}
    return {one for module in plain if (one := module.get_parameter("weight")) not in shared}


def hold_in_bf16(network: nn.Module) -> None:
    """Frozen matrices take half the memory. What is computed with them keeps its precision."""
    weights = {weight for weight in narrowable(network) if not weight.requires_grad}
    for module in network.modules():
        if type(module) in _NARROW and module.weight in weights:
            module.__class__ = _NARROW[type(module)]
    for weight in weights:
        weight.data = weight.data.bfloat16()


class _Narrow:
    """A layer whose weight is frozen, and in bf16."""


class _NarrowLinear(_Narrow, nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        kind = inputs.device.type
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32
        product = _Product.apply(inputs.to(dtype), self.weight)
        return product if self.bias is None else product + self.bias.to(dtype)


class _NarrowEmbedding(_Narrow, nn.Embedding):
    def forward(self, ids: Tensor) -> Tensor:
        return super().forward(ids).float()


class _Product(torch.autograd.Function):
    """Unlike torch's, it keeps no widened copy of the weight for the backward pass."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(weight)
        return nn.functional.linear(inputs, _widened(weight, inputs.dtype))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (weight,) = context.saved_tensors
        return gradient @ _widened(weight, gradient.dtype), None


def _widened(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """Valid until the next call. On a CPU, a new copy each time would leave holes in the heap."""
    if not weight.is_cpu or dtype != torch.float32 or weight.numel() > _MOST_REUSED:
        return weight.to(dtype)
    if not hasattr(_THIS_THREAD, "room"):
        _THIS_THREAD.room = torch.empty(_MOST_REUSED)  # it takes memory only where it is written
    return _THIS_THREAD.room[: weight.numel()].view(weight.shape).copy_(weight)


_NARROW: dict[type, type] = {nn.Linear: _NarrowLinear, nn.Embedding: _NarrowEmbedding}
