"""Question-aware span selection (Ram et al., 2021), with the weight names of Splinter."""

import torch
from torch import Tensor, nn

from mrc_dist.nn.encoder import in_fp32
from mrc_dist.tasks.extractive.models import Asked
from mrc_dist.tasks.extractive.schema import ExtractiveModel

KEYS = "encoder encoder_layers lora frozen_bf16 gradient_checkpointing dropout"


class _Transform(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.dense = nn.Linear(width, width)
        self.LayerNorm = nn.LayerNorm(width)
        self.LayerNorm.register_forward_pre_hook(in_fp32)

    def forward(self, states: Tensor) -> Tensor:
        return self.LayerNorm(nn.functional.gelu(self.dense(states)))


class Qass(nn.Module):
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
        """(inputs, questions, width)."""
        return states[asked.marks]

    def scores(self, states: Tensor, asked: Asked) -> Tensor:
        query, pad = self.query(states, asked), asked.inputs.padded
        start = self.start_classifier(self.query_start_transform(query))
        end = self.end_classifier(self.query_end_transform(query))
        starts, ends = pad(self.start_transform(states))[0], pad(self.end_transform(states))[0]
        return torch.stack([start @ starts.transpose(1, 2), end @ ends.transpose(1, 2)], dim=-1)
