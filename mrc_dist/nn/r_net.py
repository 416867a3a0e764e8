"""R-Net's layers (Wang et al., 2017), with LSTMs for its GRUs.

Attention is by scaled dot products, and does not see the recurrent state. So a passage's words
attend all at once, where the paper's additive attention takes a step for each.
"""

import torch
from torch import Tensor, nn

from mrc_dist.nn.attention import additive_scores, question_affinity
from mrc_dist.nn.dropout import Dropout
from mrc_dist.nn.lstm import LSTM
from mrc_dist.nn.padding import Sequences
from mrc_dist.nn.self_matching import FusedAttention


class GatedLSTM(nn.Module):
    """A BiLSTM over σ(W[u; c]) ⊙ [u; c], where c is what the word u attended to."""

    def __init__(self, hidden: int, dropout: float) -> None:
        super().__init__()
        self.gate = nn.Linear(4 * hidden, 4 * hidden, bias=False)
        self.lstm, self.dropout = LSTM(4 * hidden, hidden), Dropout(dropout)

    def forward(self, states: Tensor, attended: Tensor, passages: Sequences) -> Tensor:
        both = torch.cat([states, attended], dim=-1)
        return self.dropout(self.lstm(self.gate(both).sigmoid() * both, passages))


class GatedMatching(nn.Module):
    """Gated attention to the question, then gated self-matching. States are 2 × hidden wide."""

    def __init__(self, hidden: int, dropout: float) -> None:
        super().__init__()
        self.key = nn.Linear(2 * hidden, 2 * hidden, bias=False)
        self.with_question = GatedLSTM(hidden, dropout)
        self.self_attention = FusedAttention(2 * hidden)
        self.with_passage = GatedLSTM(hidden, dropout)

    def forward(
        self, states: Tensor, passages: Sequences, question: Tensor, mask: Tensor
    ) -> Tensor:
        """`question` is (passages, question_len, width)."""
        keys = self.key(question) * states.shape[1] ** -0.5
        attended = passages.each_group(_attend, states, keys, question, mask)
        states = self.with_question(states, attended, passages)
        return self.with_passage(states, self.self_attention(states, passages), passages)


def _attend(passage: Tensor, _: Tensor, keys: Tensor, question: Tensor, mask: Tensor) -> Tensor:
    return question_affinity(passage, keys, mask).softmax(-1) @ question


class Pooling(nn.Module):
    """Each sequence's mean of its states, weighted by softmax(vᵀ tanh(W h + b))."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.key, self.score = nn.Linear(width, hidden), nn.Linear(hidden, 1, bias=False)

    def forward(self, states: Tensor, sequences: Sequences) -> Tensor:
        return sequences.attend(additive_scores(self.score, self.key(states)), states)


class AdditiveScores(nn.Module):
    """vᵀ tanh(W h + U s) for each word h, where s is the query of its sequence."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.of_word, self.of_query = nn.Linear(width, hidden), nn.Linear(width, hidden, bias=False)
        self.score = nn.Linear(hidden, 1, bias=False)

    def forward(self, states: Tensor, sequences: Sequences, queries: Tensor) -> Tensor:
        own = sequences.spread(self.of_query(queries))
        return additive_scores(self.score, self.of_word(states) + own)
