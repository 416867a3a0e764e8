"""A BiLSTM over a frozen encoder's states and the word features, for few training questions."""

import torch
from torch import Tensor, nn

from mrc_dist.nn.dropout import Dropout
from mrc_dist.nn.encoder import Encoder
from mrc_dist.nn.lstm import LSTM
from mrc_dist.nn.padding import Sequences
from mrc_dist.tasks.inputs.layers import InputLayers
from mrc_dist.tasks.multidoc.features import width_of
from mrc_dist.tasks.multidoc.models import EncoderHead
from mrc_dist.tasks.multidoc.schema import MultidocModel, TokenBatch

KEYS = "encoder encoder_layers window_overlap features dropout hidden"


class Frozen(nn.Module):
    def __init__(self, settings: MultidocModel, encoder: Encoder) -> None:
        super().__init__()
        hidden, features = settings.hidden, width_of(settings.features)
        self.encoder = encoder
        self.narrow = nn.Linear(encoder.width, hidden)
        self.dropout = Dropout(settings.dropout)
        self.lstm = LSTM(hidden + features, hidden)
        self.scores = nn.Linear(2 * hidden, 2, bias=False)
        self.yesno = EncoderHead(encoder.width) if settings.yesno_head else None

    def forward(self, batch: TokenBatch[Tensor]) -> tuple[Tensor, Tensor | None]:
        with torch.no_grad():
            states = self.encoder(batch)
        words = self.dropout(self.narrow(states[batch["in_passage"]]))
        if "features" in batch:
            words = torch.cat([words, batch["features"]], dim=-1)
        scores = self.scores(self.lstm(words, Sequences(batch["passage_lengths"], words.device)))
        return scores, self.yesno(states, batch) if self.yesno else None


def build(settings: MultidocModel, layers: InputLayers) -> nn.Module:
    return Frozen(settings, layers.frozen_encoder())
