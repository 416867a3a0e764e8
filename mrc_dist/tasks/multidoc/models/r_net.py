"""R-Net (Wang et al., 2017): gated attention, self-matching within a document, and a pointer."""

import torch
from torch import Tensor, nn

from mrc_dist.nn.lstm import LSTM
from mrc_dist.nn.padding import Sequences
from mrc_dist.nn.r_net import AdditiveScores, GatedMatching, Pooling
from mrc_dist.tasks.multidoc.models import Embedded, WordReader
from mrc_dist.tasks.multidoc.schema import MultidocModel

KEYS = "embedding freeze_embedding features dropout hidden"


class Pointer(nn.Module):
    """The pooled question points at the start. A GRU reads that place, and points at the end."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        width = 2 * hidden
        self.scores = AdditiveScores(width, hidden)
        self.of_place, self.of_state = nn.Linear(width, 3 * width), nn.Linear(width, 3 * width)
        # As in Match-LSTM's pointer, only the state tells an end from a start. So the GRU
        # must change it from the first step on, and the scores must depend on it.
        nn.init.normal_(self.of_place.bias, std=2)
        nn.init.normal_(self.scores.of_query.weight, std=4 * width**-0.5)

    def forward(self, states: Tensor, joined: Sequences, question: Tensor) -> Tensor:
        start = self.scores(states, joined, question)
        end = self.scores(states, joined, self._step(joined.attend(start, states), question))
        return torch.stack([start, end], dim=-1)

    def _step(self, place: Tensor, state: Tensor) -> Tensor:
        """nn.GRUCell in plain operators, which fake CUDA tensors can check."""
        reset, keep, new = self.of_place(place).chunk(3, dim=-1)
        own_reset, own_keep, own_new = self.of_state(state).chunk(3, dim=-1)
        new = (new + (reset + own_reset).sigmoid() * own_new).tanh()
        return new + (keep + own_keep).sigmoid() * (state - new)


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
        passage = self.passage_encoder(text.words, text.passages)
        states = self.matching(passage, text.passages, *text.by_passage(asked))
        return self.pointer(states, text.joined, self.pooling(asked, text.questions))
