"""R-Net (Wang et al., 2017): gated attention, self-matching within a document, and a pointer."""

import torch
from torch import Tensor, nn

from mrc_dist.nn.lstm import LSTM
from mrc_dist.nn.padding import Sequences
from mrc_dist.nn.r_net import AdditiveScores, GatedMatching, Pooling
from mrc_dist.tasks.inputs.layers import InputLayers
from mrc_dist.tasks.multidoc.models import Embedded, WordReader
from mrc_dist.tasks.multidoc.schema import MultidocModel

KEYS = "embedding freeze_embedding features dropout hidden"


class Pointer(nn.Module):
    """The pooled question points at the start. A GRU reads that place, and points at the end."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.scores, self.cell = (
            AdditiveScores(2 * hidden, hidden),
            nn.GRUCell(2 * hidden, 2 * hidden),
        )

    def forward(self, states: Tensor, joined: Sequences, question: Tensor) -> Tensor:
        start = self.scores(states, joined, question)
        end = self.scores(states, joined, self.cell(joined.attend(start, states), question))
        return torch.stack([start, end], dim=-1)


class RNet(WordReader):
    def __init__(self, settings: MultidocModel, embedding: nn.Embedding) -> None:
        super().__init__(settings, embedding)
        hidden = settings.hidden
        self.question_encoder = LSTM(settings.embedding, hidden)
        self.passage_encoder = LSTM(self.passage_width, hidden)
        self.matching = GatedMatching(hidden, settings.dropout)
        self.pooling, self.pointer = Pooling(2 * hidden, hidden), Pointer(hidden)

    def read(self, text: Embedded) -> Tensor:
        asked = self.question_encoder(text.asked, text.questions)
        questions, mask = text.questions.padded(asked)
        passage = self.passage_encoder(text.words, text.passages)
        states = self.matching(passage, text.passages, questions[text.owners], mask[text.owners])
        return self.pointer(states, text.joined, self.pooling(asked, text.questions))


def build(settings: MultidocModel, layers: InputLayers) -> nn.Module:
    return RNet(settings, layers.embedding(settings))
