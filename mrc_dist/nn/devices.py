from typing import Any

import torch

from mrc_dist.errors import UserError


def flush_denormals() -> None:
    """Denormal numbers slow LSTMs on a CPU several times over.

    The flag belongs to a thread and is inherited, so set it before the first tensor operation.
    """
    torch.set_flush_denormal(True)


def choose_device(name: str | None) -> torch.device:
    """The named device or, by default, a GPU if there is one."""
    try:
        return torch.empty(
            0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")
        ).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UserError(f"The device {name} cannot be used here. Try cpu or cuda.") from error


def to_device(batch: dict[str, Any], device: torch.device) -> dict[str, Any]:
    """Tensors move. Anything else, such as lengths in numpy, stays on the host."""
    return {
        key: value.to(device, non_blocking=True) if isinstance(value, torch.Tensor) else value
        for key, value in batch.items()
    }
