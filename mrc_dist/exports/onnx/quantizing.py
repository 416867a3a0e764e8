"""Turns an encoder's layers into int8 ones, which can only be traced for ONNX.

ONNX Runtime rounds a layer's input with one scale for the whole sequence, so a few large values
would leave the others hardly any bits. Its own `quantize_dynamic` leaves it at that, and rounds
3 to 10 times as badly as this does.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from mrc_dist.nn.encoder import Encoder, Tokens

_TINY = 1e-12


@torch.no_grad()
def quantize(encoder: Encoder, batches: Sequence[Tokens]) -> None:
    """`batches` show which features are large. That depends on the weights more than the text."""
    for layer, largest in _largest_inputs(encoder, batches).items():
        _quantize_linear(layer, largest)
    words = encoder.network.get_input_embeddings()
    if type(words) is nn.Embedding:
        _add_rounded(words, words.weight)
        words.forward = partial(_look_up, words)  # type: ignore[method-assign]


def _largest_inputs(encoder: Encoder, batches: Sequence[Tokens]) -> dict[nn.Linear, Tensor]:
    """For each linear layer below a classifier's head: (inputs,)."""
    largest: dict[nn.Linear, Tensor] = {}

    def record(layer: Any, inputs: tuple[Tensor]) -> None:
        seen = inputs[0].abs().flatten(0, -2).amax(0)
        largest[layer] = largest.get(layer, seen).maximum(seen)

    layers = (one for one in encoder.network.base_model.modules() if type(one) is nn.Linear)
    hooks = [layer.register_forward_pre_hook(record) for layer in layers]
    for batch in batches:
        encoder(batch)
    for hook in hooks:
        hook.remove()
    return largest


def _quantize_linear(layer: nn.Linear, largest: Tensor) -> None:
    if layer.in_features > layer.out_features:  # after the activation, a few tokens are large
        _add_rounded(layer, layer.weight)
        layer.register_buffer("smoothing", None)
    else:  # a few features are, and the weights take over half of that (SmoothQuant, Xiao et al.)
        moved = (largest.clamp(min=0.1) / layer.weight.abs().amax(0).clamp(min=1e-3)).sqrt()
        _add_rounded(layer, layer.weight * moved)
        layer.register_buffer("smoothing", 1 / moved)
    layer.register_buffer("rounded", layer.get_buffer("rounded").T.contiguous())
    layer.forward = partial(_multiply, layer)  # type: ignore[method-assign]


def _add_rounded(layer: nn.Module, weight: Tensor) -> None:
    """With a scale for each row."""
    scales = weight.abs().amax(1).clamp(min=_TINY) / 127
    layer.register_buffer("rounded", (weight / scales[:, None]).round().to(torch.int8))
    layer.register_buffer("scales", scales)


def _look_up(layer: Any, ids: Tensor) -> Tensor:
    return layer.rounded[ids].float() * layer.scales[ids].unsqueeze(-1)


def _multiply(layer: Any, states: Tensor) -> Tensor:
    if layer.smoothing is None:  # each token is scaled instead
        sizes = states.abs().amax(-1, keepdim=True) + _TINY
        product = _Product.apply(states * (1 / sizes), layer.rounded, layer.scales) * sizes
    else:
        product = _Product.apply(states * layer.smoothing, layer.rounded, layer.scales)
    return product if layer.bias is None else product + layer.bias


class _Product(torch.autograd.Function):
    """ONNX Runtime's operator, which rounds `states` itself. A trace needs only the shape."""

    @staticmethod
    def forward(context: Any, states: Tensor, rounded: Tensor, scales: Tensor) -> Tensor:
        return states.new_zeros(*states.shape[:-1], rounded.shape[1])

    @staticmethod
    def symbolic(graph: Any, states: Any, rounded: Any, scales: Any) -> Any:
        product = graph.op("com.microsoft::DynamicQuantizeMatMul", states, rounded, scales)
        sizes = states.type().varyingSizes()
        shape = sizes and [*sizes[:-1], rounded.type().sizes()[1]]
        return product.setType(states.type().with_sizes(shape) if shape else states.type())
