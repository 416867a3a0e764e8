"""A model's weights as plain named tensors, the form in which they are stored."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

Weights = dict[str, Tensor]


def weights_of(model: nn.Module) -> Weights:
    """The tensors themselves, frozen ones and stored buffers included. Tied ones appear once."""
    first_names: dict[int, tuple[str, Tensor]] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        first_names.setdefault(id(tensor), (name, tensor))
    return dict(first_names.values())


@torch.no_grad()
def set_weights(model: nn.Module, weights: Mapping[str, Tensor]) -> None:
    tensors = weights_of(model)
    for name in sorted(tensors.keys() | weights.keys()):
        if name not in tensors or name not in weights or tensors[name].shape != weights[name].shape:
            raise ValueError(f"the weight {name} does not fit the model")
        tensors[name].copy_(weights[name])
