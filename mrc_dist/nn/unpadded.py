"""Attention on a CPU, one sequence at a time, so that there is no padding and scores stay cached.

torch's fused kernel has no dropout there. Its fallback keeps three floats for each score, where
this keeps one byte and computes the scores again.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mrc_dist.nn.dropout import Mask


@dataclass(frozen=True)
class Stretch:
    """One sequence."""

    tokens: slice
    bias: Tensor | None  # is added to its (heads, tokens, tokens) scores


class UnpaddedAttention(torch.autograd.Function):
    """The query, the key, the value and the result are (tokens, heads, head width)."""

    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.float32)
    def forward(context: Any, *arguments: Any) -> Tensor:
        query, key, value, stretches, scale, dropout = arguments
        result, kept, context.boost = value.new_empty(value.shape), [], 1.0
        for stretch in stretches:
            queries, keys, values = _by_head(stretch, query, key, value)
            weights = _weights(queries * scale, keys, stretch)
            if dropout:
                mask = Mask.draw(weights.shape, dropout)
                weights, context.boost = mask.select(weights), mask.scale
                kept.append(mask.kept)
            torch.mul((weights @ values).transpose(0, 1), context.boost, out=result[stretch.tokens])
        context.save_for_backward(query, key, value, result, *kept)
        context.stretches, context.scale = stretches, scale
        return result

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, result, *kept = context.saved_tensors
        totals = [part.new_empty(part.shape) for part in (query, key, value)]
        # Softmax's gradient subtracts, from each weight's, their mean under the weights.
        means = (gradient * result).sum(-1, keepdim=True)
        inputs = query * context.scale, key, value, gradient * context.boost, means
        for number, stretch in enumerate(context.stretches):
            queries, keys, values, of_result, mean = _by_head(stretch, *inputs)
            weights = _weights(queries, keys, stretch)
            used = Mask(kept[number], context.boost).select(weights) if kept else weights
            of_scores = (of_result @ values.mT).mul_(used).addcmul_(weights, mean, value=-1)
            parts = (of_scores @ keys).mul_(context.scale), of_scores.mT @ queries
            for total, part in zip(totals, (*parts, used.mT @ of_result), strict=True):
                total[stretch.tokens] = part.transpose(0, 1)
        return *totals, None, None, None


def _by_head(stretch: Stretch, *tensors: Tensor) -> Iterator[Tensor]:
    return (tensor[stretch.tokens].transpose(0, 1).contiguous() for tensor in tensors)


def _weights(queries: Tensor, keys: Tensor, stretch: Stretch) -> Tensor:
    scores = queries @ keys.mT
    return (scores if stretch.bias is None else scores.add_(stretch.bias)).softmax(-1)
