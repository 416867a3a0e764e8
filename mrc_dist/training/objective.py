"""The module that DeepSpeed is given in place of the model.

ZeRO needs all ranks to gather weights and finish gradients in one order. An encoder that
always calls its layers in the same order is handled layer by layer. Any other part of a model may
branch on its batch, so its weights are gathered together and their gradients finish together.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from mrc_dist.nn.encoder import Encoder


class Objective(nn.Module):
    """Its only child is the encoder's network. All other weights are its direct parameters."""

    def __init__(self, model: nn.Module, encoder: Encoder | None) -> None:
        super().__init__()
        self.network = encoder.network if encoder else None
        layered = set(self.parameters())
        for number, weight in enumerate(model.parameters()):
            if weight not in layered:
                self.register_parameter(f"weight_{number}", weight)

    def forward(self, origin: Tensor, work: Callable[[], Tensor]) -> Tensor:
        """`origin` is a dummy input. ZeRO-3 ends the backward pass when that gets its gradient."""
        direct = (weight for weight in self.parameters(recurse=False) if weight.requires_grad)
        anchor = _Anchor.apply(origin, *direct)
        return anchor + work()


class _Anchor(torch.autograd.Function):
    """A zero that depends on the given weights.

    It is created first, so its backward runs last and completes their gradients in one fixed
    order, whatever the lengths in the batch and whichever of them it left unused.
    """

    @staticmethod
    def forward(context: Any, *weights: Tensor) -> Tensor:
        context.shapes = [weight.shape for weight in weights]
        return weights[0].new_zeros(())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        zero = torch.zeros_like(gradient)
        return tuple(zero.expand(shape) for shape in context.shapes)
