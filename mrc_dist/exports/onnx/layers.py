"""What stands in for our layers while a model is traced for ONNX.

A trace records only operations on tensors, so here the lengths are a tensor too.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from mrc_dist.nn import packing
from mrc_dist.nn.encoder import Classifier, Encoder
from mrc_dist.nn.lstm import LSTM
from mrc_dist.nn.padding import Group, Padding, Sequences

_ATTENTION = "mrc_dist_traced"
_ONNX_GATES = [0, 3, 1, 2]  # input, output, forget, cell, by their places in torch's order


class TracedSequences(Sequences):
    """What `Sequences` makes of a tensor of lengths. All sequences are padded as one group."""

    def __init__(self, lengths: Any, device: torch.device) -> None:
        self.lengths = lengths
        self.firsts = lengths.cumsum(0) - lengths

    def tensor(self, array: Any) -> Tensor:
        return torch.as_tensor(array)

    @cached_property
    def owners(self) -> Tensor:
        return self.whole.groups[0].mask.nonzero()[:, 0]

    @cached_property
    def whole(self) -> Padding:
        return _TracedPadding(self.tensor(self.lengths), self.tensor(self.firsts))

    @cached_property
    def grouped(self) -> Padding:
        return self.whole

    def sums(self, words: Tensor) -> Tensor:
        padded, mask = self.padded(words)
        return (padded * mask[(..., *[None] * (words.dim() - 1))].to(words.dtype)).sum(1)


Sequences.traced = TracedSequences


class _TracedPadding(Padding):
    def __init__(self, lengths: Tensor, firsts: Tensor) -> None:
        steps, last = torch.arange(lengths.max()), lengths[:, None] - 1  # type: ignore[call-overload]
        self.groups = [Group(torch.arange(lengths.shape[0]), steps <= last)]
        self._source = firsts[:, None] + torch.minimum(steps, last)

    def pad(self, words: Tensor) -> list[Tensor]:
        return [words[self._source]]

    def flatten(self, padded: Sequence[Tensor]) -> Tensor:
        return padded[0][self.groups[0].mask]


class TracedLSTM(nn.Module):
    """ONNX's own operator, which stops at each sequence's end."""

    def __init__(self, lstm: LSTM) -> None:
        super().__init__()
        self.weight_ih, self.weight_hh, bias = (
            weight.detach().unflatten(1, (4, -1))[:, _ONNX_GATES].flatten(1, 2)
            for weight in (lstm.weight_ih, lstm.weight_hh, lstm.bias)
        )
        self.bias = torch.cat([bias, torch.zeros_like(bias)], dim=1)

    def forward(self, words: Tensor, sequences: Sequences) -> Tensor:
        steps = sequences.padded(words)[0].transpose(0, 1)
        lengths = sequences.tensor(sequences.lengths).int()
        directions, _, hidden = map(int, self.weight_hh.shape)
        weights = self.weight_ih, self.weight_hh, self.bias
        states = _OnnxLSTM.apply(steps, *weights, lengths, directions, hidden)
        return sequences.whole.flatten([states.permute(2, 0, 1, 3).flatten(2)])


class _OnnxLSTM(torch.autograd.Function):
    """A trace needs only the shape: (steps, directions, sequences, hidden)."""

    @staticmethod
    def forward(context: Any, steps: Tensor, *others: Any) -> Tensor:
        *_, directions, hidden = others
        return steps.new_zeros(steps.shape[0], directions, steps.shape[1], hidden)

    @staticmethod
    def symbolic(graph: Any, *arguments: Any) -> Any:
        *inputs, directions, hidden = arguments
        direction = "bidirectional" if directions == 2 else "forward"
        return graph.op("LSTM", *inputs, direction_s=direction, hidden_size_i=hidden)


class OneSequence(nn.Module):
    """An encoder that reads a single sequence, and so no padding.

    Without `masks` it attends to every token, for which ONNX Runtime has a faster kernel.
    """

    def __init__(self, encoder: Encoder, masks: bool) -> None:
        from transformers import AttentionInterface

        super().__init__()
        self.encoder, self._masks = encoder, masks
        self._fused = packing.can_pack(encoder.network.config)
        AttentionInterface.register(_ATTENTION, _attention)

    def forward(self, tokens: Tensor) -> Tensor:
        """(tokens, 3) to (tokens, width), or for a classifier to (1, classes)."""
        ids, segments, attended = (tokens[None, :, column] for column in range(3))
        self.encoder.network.config._attn_implementation = _ATTENTION if self._fused else "eager"
        own = {"attended": attended[0].bool() if self._masks else None} if self._fused else {}
        output = self.encoder.read(ids, segments, attention_mask=attended, **own)
        return output.logits if isinstance(self.encoder, Classifier) else output[0][0]


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    attended: Tensor | None,
    scaling: float,
    sliding_window: int | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:
    """Each input is (1, heads, tokens, head width). Returns (1, tokens, width)."""
    heads, bias = int(query.shape[1]), None
    if attended is not None or sliding_window is not None:
        places = torch.arange(query.shape[2])
        seen = (places[:, None] - places).abs() < (sliding_window or query.shape[2])
        seen = seen if attended is None else seen & attended
        bias = torch.where(seen, 0.0, torch.finfo(torch.float32).min)[None, None]
    width = heads * int(query.shape[3])
    parts = (part.transpose(1, 2).reshape(1, -1, width) for part in (query, key, value))
    return _OnnxAttention.apply(*parts, bias, heads, scaling), None


class _OnnxAttention(torch.autograd.Function):
    """ONNX Runtime's fused operator. A trace needs only the shape."""

    @staticmethod
    def forward(context: Any, query: Tensor, *others: Any) -> Tensor:
        return torch.zeros_like(query)

    @staticmethod
    def symbolic(graph: Any, query: Any, key: Any, value: Any, *others: Any) -> Any:
        bias, heads, scaling = others
        optional = []
        if bias is not None:  # it is the sixth input
            absent = graph.op("prim::Constant")
            absent.setType(torch.OptionalType.ofTensor())
            optional = [absent, absent, bias]
        name, inputs = "com.microsoft::MultiHeadAttention", (query, key, value, *optional)
        return graph.op(name, *inputs, num_heads_i=heads, scale_f=scaling).setType(query.type())
