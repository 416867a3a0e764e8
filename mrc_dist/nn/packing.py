"""One pass of a transformers model over a batch's tokens, with no padding outside attention.

The network is given each token as a sequence of length one, with its position. Every layer
but attention treats tokens independently, and `_attention` below reassembles the sequences.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mrc_dist.nn.attention import mask_scores
from mrc_dist.nn.padding import Sequences
from mrc_dist.nn.unpadded import Stretch, UnpaddedAttention

_COUNT_FROM_ZERO = ("albert", "bert", "distilbert", "electra", "ernie", "modernbert", "splinter")
_COUNT_FROM_PADDING = ("camembert", "roberta", "xlm-roberta")
# The values of `model_type` whose tokens interact only in attention, and take explicit positions.
FAMILIES = _COUNT_FROM_ZERO + _COUNT_FROM_PADDING
DECODERS = ("gemma", "gpt2", "gpt_neox", "llama", "mistral", "olmo2", "phi3", "qwen2", "qwen3")

_ATTENTION = "mrc_dist_packed"
# What one more call of attention costs in every layer, in padded tokens. The GPU's is an estimate.
_GROUP_COST = {"cpu": 200, "cuda": 4000}
MAX_UNPADDED = 1024  # tokens. A longer sequence's scores take too much memory to hold at once.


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
    is_causal = config.model_type in DECODERS
    one_by_one = attended.device.type == "cpu" and sequences.lengths.max() <= MAX_UNPADDED
    return {
        "position_ids": sequences.tensor(positions[:, None]),
        "layout": (_OneByOne if one_by_one else _InGroups)(sequences, attended.bool(), is_causal),
        # It goes unused, but without one Splinter waits for the GPU to look for padding.
        "attention_mask": attended[:, None],
    }


class _InGroups:
    """torch's fused attention, on padded groups of like length."""

    def __init__(self, sequences: Sequences, attended: Tensor, is_causal: bool) -> None:
        self._is_causal = is_causal
        cost = _GROUP_COST.get(attended.device.type, _GROUP_COST["cuda"])
        self._padding = padding = sequences.in_groups(cost)
        self._masks = [  # (sequences, 1, 1, width), True on tokens to attend to
            (padded & group.mask)[:, None, None]
            for padded, group in zip(padding.pad(attended), padding.groups, strict=True)
        ]

    def attend(
        self, inputs: list[Tensor], scale: float, dropout: float, window: int | None
    ) -> Tensor:
        attended = []
        for mask, *padded in zip(self._masks, *map(self._padding.pad, inputs), strict=True):
            queries, keys, values = (part.transpose(1, 2) for part in padded)
            seen = _within(window, self._is_causal, mask)
            by_head = nn.functional.scaled_dot_product_attention(
                queries, keys, values, seen, dropout_p=dropout, scale=scale
            )
            attended.append(by_head.transpose(1, 2))
        return self._padding.flatten(attended)


class _OneByOne:
    def __init__(self, sequences: Sequences, attended: Tensor, is_causal: bool) -> None:
        self._is_causal = is_causal
        self._tokens = list(map(slice, sequences.firsts, sequences.firsts + sequences.lengths))
        self._attended = attended
        self._stretches: dict[int | None, list[Stretch]] = {}  # by window

    def attend(
        self, inputs: list[Tensor], scale: float, dropout: float, window: int | None
    ) -> Tensor:
        if window not in self._stretches:
            self._stretches[window] = [self._stretch(tokens, window) for tokens in self._tokens]
        return UnpaddedAttention.apply(*inputs, self._stretches[window], scale, dropout)

    def _stretch(self, tokens: slice, window: int | None) -> Stretch:
        mask = _within(window, self._is_causal, self._attended[tokens])
        bias = None if mask.all() else mask_scores(torch.zeros(mask.shape), mask)
        return Stretch(tokens, bias)


def _within(window: int | None, is_causal: bool, mask: Tensor) -> Tensor:
    """A mask of keys, narrowed for each query to those nearer than `window`, and not after it."""
    if window is None and not is_causal:
        return mask
    positions = torch.arange(mask.shape[-1], device=mask.device)
    distances = positions[:, None] - positions
    if window is not None:
        mask = mask & (distances.abs() < window)
    return mask & (distances >= 0) if is_causal else mask


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    layout: _InGroups | _OneByOne,
    dropout: float = 0.0,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:
    """Each input is (tokens, heads, 1, head width). Returns (tokens, 1, heads, head width)."""
    inputs = [part.squeeze(2) for part in (query, key, value)]
    if (repeats := query.shape[1] // key.shape[1]) > 1:  # several heads share keys and values
        inputs[1:] = [part.repeat_interleave(repeats, dim=1) for part in inputs[1:]]
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    return layout.attend(inputs, scale, dropout, sliding_window).unsqueeze(1), None
