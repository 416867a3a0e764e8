"""A linear layer whose matrix differs from one sequence to the next."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mrc_dist.nn.kernels.functions import dot
from mrc_dist.nn.kernels.products import WIDTH, add_product, new_panels, panels_of
from mrc_dist.nn.kernels.running import Arrays, Share, compiled, run, shares

_BLOCK = 48  # rows of a matrix's gradient that are made, and then used while still in the cache


@compiled
def _forward(share: Share, arrays: Arrays) -> None:
    words, base, scales, scaled, mixes, own_rows, sums = arrays
    bases, scaleds, matrix = panels_of(base), panels_of(scaled), new_panels(*base.shape)
    for index, first, length in zip(share.indices, share.firsts, share.lengths):  # noqa: B905
        own, scale = slice(first, first + length), scales[index]
        for p in range(len(matrix)):
            for k in range(len(base)):
                factor = scale[k]
                for j in range(WIDTH):
                    matrix[p, k, j] = bases[p, k, j] + factor * scaleds[p, k, j]
        sums[own] = 0
        add_product(sums[own], words[own], matrix)
        add_product(sums[own], mixes[own], panels_of(own_rows[index]))


@compiled
def _backward(share: Share, arrays: Arrays) -> None:
    words, base, scales, scaled, mixes, own_rows, d_sums = arrays[:7]
    d_words, d_bases, d_scales, d_scaleds, d_mixes, d_own_rows = arrays[7:]
    d_base, d_scaled = d_bases[share.number], d_scaleds[share.number]
    bases, scaleds, matrix = panels_of(base.T), panels_of(scaled.T), new_panels(*base.T.shape)
    for index, first, length in zip(share.indices, share.firsts, share.lengths):  # noqa: B905
        own, scale = slice(first, first + length), panels_of(scales[index : index + 1])
        for p in range(len(matrix)):
            for k in range(matrix.shape[1]):
                for j in range(WIDTH):
                    matrix[p, k, j] = bases[p, k, j] + scale[p, 0, j] * scaleds[p, k, j]
        add_product(d_words[own], d_sums[own], matrix)
        add_product(d_mixes[own], d_sums[own], panels_of(own_rows[index].T))
        panels = panels_of(d_sums[own])
        add_product(d_own_rows[index], mixes[own].T, panels)
        for start in range(0, len(base), _BLOCK):
            columns = words[own, start : start + _BLOCK].T
            d_matrix = np.zeros((len(columns), base.shape[1]), np.float32)
            add_product(d_matrix, columns, panels)
            for k in range(start, start + len(columns)):
                d_row = d_matrix[k - start]
                d_scales[index, k], factor = dot(d_row, scaled[k]), scales[index, k]
                for j in range(len(d_row)):
                    d_base[k, j] += d_row[j]
                for j in range(len(d_row)):
                    d_scaled[k, j] += factor * d_row[j]


class Projecting(torch.autograd.Function):
    """For sequence s: words @ (base + scales[s, :, None] * scaled) + mixes @ own_rows[s].

    The tensors are given in that order, and are contiguous.
    """

    @staticmethod
    def forward(context: Any, lengths: np.ndarray, *given: Tensor) -> Tensor:
        words, base, *_ = given
        sums = words.new_empty(len(words), base.shape[1])
        run(_forward, shares(lengths), *given, sums)
        context.save_for_backward(*given)
        context.lengths = lengths
        return sums

    @staticmethod
    def backward(context: Any, d_sums: Tensor) -> tuple[Tensor | None, ...]:
        given, work = context.saved_tensors, shares(context.lengths)
        d_words, _, d_scales, _, d_mixes, d_own_rows = map(torch.zeros_like, given)
        d_bases, d_scaleds = d_sums.new_zeros(2, len(work), *given[1].shape)  # each thread's own
        gradients = d_words, d_bases, d_scales, d_scaleds, d_mixes, d_own_rows
        run(_backward, work, *given, d_sums.contiguous(), *gradients)
        return None, d_words, d_bases.sum(0), d_scales, d_scaleds.sum(0), d_mixes, d_own_rows
