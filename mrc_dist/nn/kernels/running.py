"""Compiles kernels, and spreads a batch's sequences over torch's number of threads."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

F32 = np.ndarray  # of float32
Arrays = tuple[np.ndarray, ...]


class Share(NamedTuple):
    """One thread's sequences, longest first. numba cannot open its cache if this is renamed."""

    number: int  # among the shares of its direction
    direction: int  # 1 reads backwards
    indices: np.ndarray
    firsts: np.ndarray  # where each starts
    lengths: np.ndarray


def compiled(function: Callable[..., Any], signature: str | None = None, **more: Any) -> Any:
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}} | more
    try:
        return numba.njit(signature, cache=True, **options)(function)
    except RuntimeError:  # nowhere to write, as in a read-only container
        return numba.njit(signature, **options)(function)


def shares(lengths: np.ndarray, directions: int = 1) -> list[Share]:
    order, firsts = np.argsort(-lengths, kind="stable"), lengths.cumsum() - lengths
    count = min(math.ceil(torch.get_num_threads() / directions), len(lengths))
    # Dealt back and forth, so that no share gets the longest of every round.
    numbers = np.resize([*range(count), *reversed(range(count))], len(lengths))
    return [
        Share(number, direction, own, firsts[own], lengths[own])
        for direction in range(directions)
        for number, own in enumerate(order[numbers == n] for n in range(count))
    ]


def run(kernel: Callable[[Share, Arrays], None], work: list[Share], *tensors: Tensor) -> None:
    arrays, threads = tuple(tensor.detach().numpy() for tensor in tensors), torch.get_num_threads()
    with ThreadPoolExecutor(threads) as pool:
        list((pool.map if threads > 1 else map)(lambda share: kernel(share, arrays), work))
