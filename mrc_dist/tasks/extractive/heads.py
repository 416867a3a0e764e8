"""Heads: (pieces, width) states to (inputs, questions, longest, 2) scores of starts and ends."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from mrc_dist.nn.padding import Sequences
from mrc_dist.tasks.extractive.settings import ExtractiveModel

_OPEN = 3.0  # a gate with this bias passes 95%, so that pre-training is kept


class Asked(NamedTuple):
    """An input holds one question or, in pre-training, several. Padding repeats the first."""

    inputs: Sequences
    marks: Tensor  # (inputs, questions): where each [QUESTION] stands among all pieces


class Span(nn.Linear):
    def __init__(self, settings: ExtractiveModel, width: int) -> None:
        super().__init__(width, 2)

    def scores(self, states: Tensor, asked: Asked) -> Tensor:
        return asked.inputs.padded(self(states))[0][:, None]


class _Transform(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.dense = nn.Linear(width, width)
        self.LayerNorm = nn.LayerNorm(width)

    def forward(self, states: Tensor) -> Tensor:
        return self.LayerNorm(nn.functional.gelu(self.dense(states)))


class Qass(nn.Module):
    """Question-aware span selection, under the names of Splinter's checkpoints."""

    def __init__(self, settings: ExtractiveModel, width: int) -> None:
        super().__init__()
        self.query_start_transform, self.start_transform = _Transform(width), _Transform(width)
        self.query_end_transform, self.end_transform = _Transform(width), _Transform(width)
        self.start_classifier = nn.Linear(width, width, bias=False)
        self.end_classifier = nn.Linear(width, width, bias=False)
        for weight in self.parameters():
            if weight.dim() == 2:
                nn.init.normal_(weight, std=0.02)

    def query(self, states: Tensor, asked: Asked) -> Tensor:
        return states[asked.marks]

    def scores(self, states: Tensor, asked: Asked) -> Tensor:
        query, pad = self.query(states, asked), asked.inputs.padded
        start = self.start_classifier(self.query_start_transform(query))
        end = self.end_classifier(self.query_end_transform(query))
        starts, ends = pad(self.start_transform(states))[0], pad(self.end_transform(states))[0]
        return torch.stack([start @ starts.mT, end @ ends.mT], dim=-1)


class Calibrated(Qass):
    """QASS on a [QUESTION] state that gates have mixed with [CLS]'s (Liu et al.)."""

    def __init__(self, settings: ExtractiveModel, width: int) -> None:
        super().__init__(settings, width)
        self.gates = settings.gates
        self.filter = nn.Linear(min(self.gates, 2) * width, width)
        nn.init.normal_(self.filter.weight, std=0.02)
        nn.init.constant_(self.filter.bias, _OPEN)
        if self.gates > 1:
            self.context, self.fusion = nn.Linear(width, width), nn.Linear(2 * width, width)
        if self.gates > 2:
            self.rest = nn.Linear(width, width)

    def query(self, states: Tensor, asked: Asked) -> Tensor:
        question = states[asked.marks]
        if self.gates == 1:
            return self.filter(question).sigmoid() * question
        first = states[asked.inputs.tensor(asked.inputs.firsts)]
        context = self.context(first)[:, None].expand_as(question)
        fused = self.fusion(torch.cat([context, question], dim=-1)).sigmoid() * context
        passed = self.filter(torch.cat([fused, question], dim=-1)).sigmoid()
        mixed = passed * question + (1 - passed) * fused
        if self.gates == 2:
            return mixed
        rest = (1 - passed) * question
        return mixed + self.rest(rest).sigmoid() * rest


HEADS = {"span": Span, "qass": Qass, "calibrated": Calibrated}
