import ctypes
import os
from collections.abc import Mapping
from importlib.util import find_spec

import numpy as np
import torch
from torch import nn

from mrc_dist.errors import UserError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_LARGE_LAYER = 250_000  # weights
_HAS_NUMBA = find_spec("numba") is not None
_MATMUL = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]


class _Process:
    may_use_onednn = False


def tune_cpu() -> None:
    """Changes the whole process, so use it only in ours. Call it before any tensor operation."""
    # Denormal numbers slow LSTMs several times over. Threads inherit the flag when they start.
    torch.set_flush_denormal(True)
    keep_freed_memory(True)
    # Cache kernels for the shapes of a few steps. Keeping more would only fragment the heap.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "256")
    # On AMD, oneDNN multiplies up to twice as fast as MKL. torch calls it only where it may round
    # to bf16, which it cannot do without AMX. The product below proves that it does not.
    cpu = torch.cpu.get_capabilities()
    if "AMD" in cpu.get("cpu_name", "") and not cpu.get("amx_bf16"):
        _MATMUL.fp32_precision = "bf16"
        probe = torch.full((256, 256), 1 + 2.0**-20)
        _Process.may_use_onednn = (probe @ torch.eye(256)).equal(probe)
        _MATMUL.fp32_precision = "bf16" if _Process.may_use_onednn else "ieee"


def tune_gpu() -> None:
    # cuDNN's attention builds a plan for each new shape, and nearly every batch has a new one.
    torch.backends.cuda.enable_cudnn_sdp(False)
    # A weight's gradient is a product over all words. cuBLAS would add its parts in 16 bits.
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False


def tune_products(model: nn.Module) -> None:
    """Chooses the library for the model that computes next, if `tune_cpu` left a choice.

    oneDNN compiles code for each new shape, which only large layers repay. The two round
    differently, so the choice depends on the model alone: it then answers as it did in its run.
    """
    if _Process.may_use_onednn:
        layers = (m for m in model.modules() if not isinstance(m, nn.Embedding | nn.EmbeddingBag))
        weights = (weight for layer in layers for weight in layer.parameters(recurse=False))
        is_large = any(weight.numel() >= _LARGE_LAYER for weight in weights)
        _MATMUL.fp32_precision = "bf16" if is_large else "ieee"


def keep_freed_memory(keep: bool) -> None:
    """glibc would give each large tensor back to the kernel, and fault it in again a step later.

    Keeping them is quicker, but tensors of many sizes leave holes that add to the peak.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_MAX, 0 if keep else 65536)
        mallopt(_M_MMAP_THRESHOLD, 1 << 20)
        mallopt(_M_TRIM_THRESHOLD, -1)


def choose_device(name: str | None) -> torch.device:
    """The named device or, by default, a GPU if there is one."""
    try:
        device = name or ("cuda" if torch.cuda.is_available() else "cpu")
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UserError(f"The device {name} cannot be used here. Try cpu or cuda.") from error


def has_kernels(device: torch.device) -> bool:
    """Whether `nn.kernels` can be used. The small install with just torch added has none."""
    return device.type == "cpu" and _HAS_NUMBA


def multiplies_in_kernels(device: torch.device) -> bool:
    """Whether large products go to `nn.kernels` too. They are fp32, so bf16 stays with torch."""
    return has_kernels(device) and not torch.is_autocast_enabled(device.type)


def as_tensors(batch: Mapping[str, object]) -> dict[str, object]:
    """Arrays become tensors, but for lengths: reading those from a GPU would wait for it."""
    return {
        key: torch.from_numpy(value)
        if isinstance(value, np.ndarray) and not key.endswith("lengths")
        else value
        for key, value in batch.items()
    }


def to_device(batch: Mapping[str, object], device: torch.device) -> dict[str, object]:
    return {
        key: value.to(device, non_blocking=True) if isinstance(value, torch.Tensor) else value
        for key, value in as_tensors(batch).items()
    }
