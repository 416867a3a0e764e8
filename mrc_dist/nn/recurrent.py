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


def choose_kernels(model: nn.Module, kernels: str, device: torch.device) -> None:
    """`auto` is numba's on a CPU. On a GPU it is torch's, until ours have been run on one."""
    for layer in model.modules():
        if isinstance(layer, Recurrent):
            layer.uses_triton = kernels == "triton"
            if layer.uses_triton and (cause := _obstacle(layer, device)):
                raise RunError(f"resources.kernels=triton cannot be used: {cause}.")


def _obstacle(layer: Recurrent, device: torch.device) -> str | None:
    try:
        import triton
    except ModuleNotFoundError:
        return "Triton is not installed"
    if device.type != "cuda":
        return None if triton.knobs.runtime.interpret else "a CPU needs TRITON_INTERPRET=1"
    gpu = torch.cuda.get_device_properties(device)
    if not torch.version.cuda or gpu.major < OLDEST_GPU:
        return f"they need an NVIDIA GPU from Ampere on, and this is a {gpu.name}"
    if gpu.multi_processor_count < _FEWEST_MULTIPROCESSORS:
        return f"they need a GPU with {_FEWEST_MULTIPROCESSORS} multiprocessors"
    if layer.hidden > WIDEST:
        return f"they take a model.hidden of at most {WIDEST}"
    try:
        triton.runtime.driver.active.get_current_target()  # this compiles a little C
    except Exception as error:
        return f"Triton needs gcc, Python's headers and a cache that it can write ({error})"
    return None
