"""Self-attention within each sequence. Scores are made a block at a time, and never stored.

A block's scores are (keys, queries), so that sums over the keys vectorise along the queries.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mrc_dist.nn.kernels.functions import dot, exp
from mrc_dist.nn.kernels.products import add_product, panels_of
from mrc_dist.nn.kernels.running import F32, Arrays, Share, compiled, run, shares

_BLOCK = 128  # queries


@compiled
def _against(left: F32, right: F32) -> F32:
    """left @ right.T"""
    sums = np.zeros((len(left), len(right)), np.float32)
    add_product(sums, left, panels_of(right.T))
    return sums


@compiled
def _forward(share: Share, arrays: Arrays) -> None:
    queries, keys, values, attended, peaks, totals = arrays
    for first, length in zip(share.firsts, share.lengths):  # noqa: B905
        own = slice(first, first + length)
        panels = panels_of(values[own])
        for start in range(first, first + length, _BLOCK):
            block = slice(start, min(start + _BLOCK, first + length))
            scores, peak, total = _against(keys[own], queries[block]), peaks[block], totals[block]
            for k in range(length):
                for q in range(len(peak)):
                    peak[q] = scores[k, q] if scores[k, q] > peak[q] else peak[q]
            for k in range(length):
                for q in range(len(peak)):
                    scores[k, q] = exp(scores[k, q] - peak[q])
                    total[q] += scores[k, q]
            for k in range(length):
                for q in range(len(peak)):
                    scores[k, q] /= total[q]
            add_product(attended[block], scores.T, panels)


@compiled
def _backward(share: Share, arrays: Arrays) -> None:
    queries, keys, values, attended, peaks, totals = arrays[:6]
    d_attended, d_queries, d_keys, d_values = arrays[6:]
    means = np.empty(_BLOCK, np.float32)  # of the weights' gradients, under the weights
    for first, length in zip(share.firsts, share.lengths):  # noqa: B905
        own = slice(first, first + length)
        panels = panels_of(keys[own])
        for start in range(first, first + length, _BLOCK):
            block = slice(start, min(start + _BLOCK, first + length))
            weights, peak, total = _against(keys[own], queries[block]), peaks[block], totals[block]
            d_scores = _against(values[own], d_attended[block])
            for q in range(len(peak)):
                means[q] = dot(attended[start + q], d_attended[start + q])
            for k in range(length):
                for q in range(len(peak)):
                    weights[k, q] = exp(weights[k, q] - peak[q]) / total[q]
                for q in range(len(peak)):
                    d_scores[k, q] = weights[k, q] * (d_scores[k, q] - means[q])
            add_product(d_values[own], weights, panels_of(d_attended[block]))
            add_product(d_keys[own], d_scores, panels_of(queries[block]))
            add_product(d_queries[block], d_scores.T, panels)


class Attending(torch.autograd.Function):
    """softmax(queries @ keys.T) @ values. Each is (words, width), and contiguous."""

    @staticmethod
    def forward(context: Any, lengths: np.ndarray, *given: Tensor) -> Tensor:
        attended = torch.zeros_like(given[2])
        totals = attended.new_zeros(len(attended))  # each query's sum of exp(score - peak)
        peaks = torch.full_like(totals, -np.inf)
        run(_forward, shares(lengths), *given, attended, peaks, totals)
        context.save_for_backward(*given, attended, peaks, totals)
        context.lengths = lengths
        return attended

    @staticmethod
    def backward(context: Any, d_attended: Tensor) -> tuple[Tensor | None, ...]:
        saved = context.saved_tensors
        gradients = [torch.zeros_like(tensor) for tensor in saved[:3]]
        run(_backward, shares(context.lengths), *saved, d_attended.contiguous(), *gradients)
        return None, *gradients
