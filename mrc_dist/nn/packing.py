"""One pass of a transformers encoder over a batch's tokens, with no padding outside attention.

The network is given each token as a sequence of length one, with its position. Every layer
but attention treats tokens independently, and `_attention` below reassembles the sequences.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mrc_dist.nn.padding import Padding, Sequences

_COUNT_FROM_ZERO = ("albert", "bert", "distilbert", "electra", "ernie", "modernbert", "splinter")
_COUNT_FROM_PADDING = ("camembert", "roberta", "xlm-roberta")
# The values of `model_type` whose tokens interact only in attention, and take explicit positions.
FAMILIES = _COUNT_FROM_ZERO + _COUNT_FROM_PADDING

_ATTENTION = "mrc_dist_packed"
# What one more call of attention costs in every layer, in padded tokens. The GPU's is an estimate.
_GROUP_COST = {"cpu": 200, "cuda": 4000}


class _Layout(NamedTuple):
    padding: Padding
    masks: list[Tensor]  # for each group (sequences, 1, 1, width), True on tokens to attend to


def can_pack(config: Any) -> bool:
    return config.model_type in FAMILIES and not getattr(config, "is_decoder", False)


def packed_inputs(config: Any, sequences: Sequences, attended: Tensor) -> dict[str, Any]:
    """Switch a network to packed attention, and return its arguments besides (tokens, 1) ids."""
    from transformers import AttentionInterface

    AttentionInterface.register(_ATTENTION, _attention)
    config._attn_implementation = _ATTENTION
    positions = np.concatenate([np.arange(length) for length in sequences.lengths])
    if config.model_type in _COUNT_FROM_PADDING:
        positions += config.pad_token_id + 1
    padding = sequences.in_groups(_GROUP_COST.get(attended.device.type, _GROUP_COST["cuda"]))
    masks = [
        (padded & group.mask)[:, None, None]
        for padded, group in zip(padding.pad(attended.bool()), padding.groups, strict=True)
    ]
    return {
        "position_ids": sequences.tensor(positions[:, None]),
        "layout": _Layout(padding, masks),
        # It goes unused, but without one Splinter waits for the GPU to look for padding.
        "attention_mask": attended[:, None],
    }


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    layout: _Layout,
    dropout: float = 0.0,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:
    """Each input is (tokens, heads, 1, head width). Returns (tokens, 1, heads, head width)."""
    padded = (layout.padding.pad(part.squeeze(2)) for part in (query, key, value))
    attended = []
    for mask, queries, keys, values in zip(layout.masks, *padded, strict=True):
        if sliding_window is not None:
            positions = torch.arange(mask.shape[-1], device=mask.device)
            mask = mask & ((positions[:, None] - positions).abs() < sliding_window)
        by_head = nn.functional.scaled_dot_product_attention(
            queries.transpose(1, 2),
            keys.transpose(1, 2),
            values.transpose(1, 2),
            attn_mask=mask,
            dropout_p=dropout,
            scale=scaling,
        )
        attended.append(by_head.transpose(1, 2))
    return layout.padding.flatten(attended).unsqueeze(1), None
