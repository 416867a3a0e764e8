"""The Mixed model: BiDAF with self-attention (Zhang, Zhang, Li and Tan)."""

import torch
from torch import Tensor, nn

from mrc_dist.nn.attention import SelfAttention, attention_flow
from mrc_dist.nn.devices import multiplies_in_kernels
from mrc_dist.nn.lstm import LSTM
from mrc_dist.nn.padding import Sequences
from mrc_dist.tasks.multidoc.models import Embedded, WordReader
from mrc_dist.tasks.multidoc.schema import MultidocModel

KEYS = "embedding freeze_embedding features dropout hidden self_attention"


class Mixed(WordReader):
    may_attend = True

    def __init__(self, settings: MultidocModel, embedding: nn.Embedding) -> None:
        super().__init__(settings, embedding)
        hidden, flow = settings.hidden, 8 * settings.hidden
        attends = self.may_attend and settings.self_attention
        self.question_encoder = LSTM(settings.embedding, hidden)
        self.passage_encoder = LSTM(self.passage_width, hidden)
        self.self_attention = SelfAttention(flow, hidden) if attends else None
        self.start_encoder = LSTM(2 * flow if attends else flow, hidden)
        self.end_encoder = LSTM(2 * hidden, hidden)
        # A bias would shift every word's score alike, which the softmax ignores.
        self.start = nn.Linear(2 * hidden, 1, bias=False)
        self.end = nn.Linear(2 * hidden, 1, bias=False)

    def read(self, text: Embedded) -> Tensor:
        asked = self.question_encoder(text.asked, text.questions)
        passages, encoded = text.passages, self.passage_encoder(text.words, text.passages, text.ids)
        # The factors save work only on short questions.
        if multiplies_in_kernels(encoded.device) and text.questions.lengths.max() <= asked.shape[1]:
            questions, mask = text.questions.padded(asked)
            starts = self._from_factors(encoded, passages, questions, mask, text.owners)
        else:
            # The flow is (passage words, 8 × hidden), or twice that with self-attention.
            flow = passages.each_group(self._flow, encoded, *text.by_passage(asked))
            starts = self.start_encoder(flow, passages)
        starts = self.dropout(starts)
        ends = self.dropout(self.end_encoder(starts, passages))
        return torch.cat([self.start(starts), self.end(ends)], dim=-1)

    def _flow(
        self, passage: Tensor, mask: Tensor, question: Tensor, question_mask: Tensor
    ) -> Tensor:
        flow = attention_flow(passage, mask, question, question_mask)
        if self.self_attention is None:
            return flow
        return torch.cat([flow, self.self_attention(flow, mask)], dim=-1)

    def _from_factors(
        self, encoded: Tensor, passages: Sequences, questions: Tensor, mask: Tensor, owners: Tensor
    ) -> Tensor:
        """The start encoder's states, without forming the flow that it reads."""
        from mrc_dist.nn.flow import Flow

        flow, lstm = Flow(encoded, passages, questions, mask, owners), self.start_encoder
        if self.self_attention is not None:
            flow.append_attended(self.self_attention)
        return lstm.recur(flow.project(lstm.weight_ih.flatten(0, 1), lstm.bias.flatten()), passages)
