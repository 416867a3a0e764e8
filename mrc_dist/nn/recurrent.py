"""Which kernels run a model's recurrent layers. `resources.kernels` is the only switch."""

import torch
from torch import Tensor, nn

from mrc_dist.errors import RunError

WIDEST = 256  # hidden units. The weights of more would not fit a program's shared memory.
OLDEST_GPU = 8  # by compute capability
_FEWEST_MULTIPROCESSORS = 16  # a team of programs at that width must be able to run at once


class Recurrent(nn.Module):
    """A layer that `nn.gpu_kernels` has kernels for."""

    hidden: int
    uses_triton = False


def for_kernels(inputs: Tensor) -> Tensor:
    """On a CPU both numba and Triton's interpreter compute in fp32."""
    return inputs.float() if inputs.device.type == "cpu" else inputs


def choose_kernels(model: nn.Module, kernels: str, device: torch.device) -> str | None:
    """Returns a note if a GPU is left with torch's slower kernels, though nobody asked for them."""
    layers = [module for module in model.modules() if isinstance(module, Recurrent)]
    wanted = kernels == "triton" or (kernels == "auto" and device.type == "cuda")
    obstacles = [_obstacle(layer, device) if wanted else None for layer in layers]
    for layer, obstacle in zip(layers, obstacles, strict=True):
        layer.uses_triton = wanted and not obstacle
    cause = next(filter(None, obstacles), None)
    if cause and kernels == "triton":
        raise RunError(f"resources.kernels=triton cannot be used: {cause}.")
    return cause and f"training with torch's slower kernels: {cause}"


def _obstacle(layer: Recurrent, device: torch.device) -> str | None:
    try:
        import triton
    except ModuleNotFoundError:
        return "Triton is not installed"
    if device.type != "cuda":
        return None if triton.knobs.runtime.interpret else "a CPU needs TRITON_INTERPRET=1"
    gpu = torch.cuda.get_device_properties(device)
    if not torch.version.cuda or gpu.major < OLDEST_GPU:
        return f"ours need an NVIDIA GPU from Ampere on, and this is a {gpu.name}"
    if gpu.multi_processor_count < _FEWEST_MULTIPROCESSORS:
        return f"ours need a GPU with {_FEWEST_MULTIPROCESSORS} multiprocessors"
    if layer.hidden > WIDEST:
        return f"ours take a model.hidden of at most {WIDEST}"
    try:
        triton.runtime.driver.active.get_current_target()  # this compiles a little C
    except Exception as error:
        return f"Triton needs gcc, Python's headers and a cache that it can write ({error})"
    return None
