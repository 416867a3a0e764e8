"""QASS on a [QUESTION] state that gates have mixed with [CLS]'s (Liu et al.)."""

import torch
from torch import Tensor, nn

from mrc_dist.tasks.extractive.models import Asked
from mrc_dist.tasks.extractive.models.qass import Qass
from mrc_dist.tasks.extractive.schema import ExtractiveModel

KEYS = """encoder encoder_layers lora frozen_bf16 gradient_checkpointing dropout gates kl kl_weight
smoothing"""
_OPEN = 3.0  # a gate with this bias passes 95%, so that pre-training is kept


class Calibrated(Qass):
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
        cls = states[asked.inputs.tensor(asked.inputs.firsts)]
        context = self.context(cls)[:, None].expand_as(question)
        fused = self.fusion(torch.cat([context, question], dim=-1)).sigmoid() * context
        gate = self.filter(torch.cat([fused, question], dim=-1)).sigmoid()
        mixed = gate * question + (1 - gate) * fused
        if self.gates == 2:
            return mixed
        rest = (1 - gate) * question
        return mixed + self.rest(rest).sigmoid() * rest
