"""Match-LSTM with attention within and across documents, and a boundary pointer (Huang)."""

import torch
from torch import Tensor, nn

from mrc_dist.nn.attention import additive_scores
from mrc_dist.nn.lstm import LSTM
from mrc_dist.nn.matcher import Matcher
from mrc_dist.nn.padding import Sequences
from mrc_dist.nn.self_matching import FusedAttention
from mrc_dist.tasks.multidoc.models import Embedded, WordReader
from mrc_dist.tasks.multidoc.schema import MultidocModel

KEYS = "embedding freeze_embedding features dropout hidden self_attention cross_attention"


class Pointer(nn.Module):
    """Two steps of an LSTM from the zero state, so a forget gate would have nothing to forget."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.of_word = nn.Linear(width, hidden)
        self.gates = nn.Linear(width, 3 * hidden)
        self.of_state = nn.Linear(hidden, hidden, bias=False)
        self.score = nn.Linear(hidden, 1, bias=False)
        # Only the state tells an end from a start. If it begins small, both steps learn to point
        # at both words, and tanh saturates before they differ.
        nn.init.constant_(self.gates.bias, 2)
        nn.init.normal_(self.of_state.weight, std=4 * hidden**-0.5)

    def forward(self, states: Tensor, questions: Sequences) -> Tensor:
        keys = self.of_word(states)
        start = additive_scores(self.score, keys)
        i, g, o = self.gates(questions.attend(start, states)).chunk(3, dim=-1)
        state = self.of_state(o.sigmoid() * (i.sigmoid() * g.tanh()).tanh())
        end = additive_scores(self.score, keys + questions.spread(state))
        return torch.stack([start, end], dim=-1)


class MatchLSTM(WordReader):
    def __init__(self, settings: MultidocModel, embedding: nn.Embedding) -> None:
        super().__init__(settings, embedding)
        hidden, width = settings.hidden, 2 * settings.hidden
        self.question_encoder = LSTM(settings.embedding, hidden, directions=1)
        self.passage_encoder = LSTM(self.passage_width, hidden, directions=1)
        self.matcher = Matcher(hidden)
        self.within = FusedAttention(width) if settings.self_attention else None
        width = 2 * width if self.within else width
        self.across = FusedAttention(width) if settings.cross_attention else None
        self.pointer = Pointer(2 * width if self.across else width, hidden)

    def read(self, text: Embedded) -> Tensor:
        asked = text.by_passage(self.question_encoder(text.asked, text.questions))
        passage = self.passage_encoder(text.words, text.passages)
        states = self.matcher(passage, text.passages, *asked)
        states = self.dropout(states)
        for attention, scope in ((self.within, text.passages), (self.across, text.joined)):
            if attention is not None:
                states = torch.cat([states, attention(states, scope)], dim=-1)
        return self.pointer(states, text.joined)
