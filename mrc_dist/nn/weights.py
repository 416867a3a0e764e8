"""A model's weights as plain named tensors, the form in which they are stored."""

from collections.abc import Mapping

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from mrc_dist.nn.encoder import Encoder

Weights = dict[str, Tensor]


def weights_of(model: nn.Module) -> Weights:
    """The tensors themselves, with stored buffers, but without those beneath adapters.

    Tied ones appear once.
    """
    apart = {id(weight) for weight in frozen_weights(model).values()}
    first_names: dict[int, tuple[str, Tensor]] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        first_names.setdefault(id(tensor), (name, tensor))
    return dict(named for key, named in first_names.items() if key not in apart)


def frozen_weights(model: nn.Module) -> Weights:
    """Those beneath adapters, which have a file of their own."""
    encoders = (module for module in model.modules() if isinstance(module, Encoder))
    return {name: weight for encoder in encoders for name, weight in encoder.frozen.items()}


def allocate(weight: Tensor, device: torch.device) -> None:
    """Give memory to a weight on the meta device. It stays the same object, and so stays tied."""
    if weight.is_meta:
        empty = torch.empty(weight.shape, dtype=weight.dtype, device=device)
        torch.utils.swap_tensors(weight, nn.Parameter(empty, weight.requires_grad))


@torch.no_grad()
def load_whole(encoder: Encoder) -> None:
    """Give all its weights memory on the host, and read those that it was built without."""
    for weight in encoder.parameters():
        allocate(weight, torch.device("cpu"))
    if encoder.unloaded:
        stored = load_file(encoder.unloaded.file)
        for name, tensor in encoder.unloaded.weights.items():
            tensor.copy_(stored[name])
    encoder.unloaded = None


@torch.no_grad()
def set_weights(model: nn.Module, weights: Mapping[str, Tensor]) -> None:
    tensors = weights_of(model)
    for name in sorted(tensors.keys() | weights.keys()):
        if name not in tensors or name not in weights or tensors[name].shape != weights[name].shape:
            raise ValueError(f"the weight {name} does not fit the model")
        tensors[name].copy_(weights[name])
