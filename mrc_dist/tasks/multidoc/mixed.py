"""The Mixed model: BiDAF with self-attention (Zhang, Zhang, Li and Tan)."""

import torch
from torch import Tensor, nn

from mrc_dist.nn.attention import SelfAttention, attention_flow
from mrc_dist.nn.lstm import LSTM
from mrc_dist.nn.padding import Sequences
from mrc_dist.tasks.multidoc.features import WIDTHS
from mrc_dist.tasks.multidoc.settings import MultidocModel
from mrc_dist.tasks.protocol import Batch


class Mixed(nn.Module):
    def __init__(self, settings: MultidocModel, embedding: nn.Embedding) -> None:
        super().__init__()
        hidden, flow = settings.hidden, 8 * settings.hidden
        features = sum(WIDTHS[name] for name in settings.features)
        attends = settings.type == "mixed" and settings.self_attention
        self.embedding = embedding
        self.dropout = nn.Dropout(settings.dropout)
        self.question_encoder = LSTM(settings.embedding, hidden)
        self.passage_encoder = LSTM(settings.embedding + features, hidden)
        self.self_attention = SelfAttention(flow, hidden) if attends else None
        self.start_encoder = LSTM(2 * flow if attends else flow, hidden)
        self.end_encoder = LSTM(2 * hidden, hidden)
        # A bias would shift every word's score alike, which the softmax ignores.
        self.start = nn.Linear(2 * hidden, 1, bias=False)
        self.end = nn.Linear(2 * hidden, 1, bias=False)

    def forward(self, batch: Batch) -> Tensor:
        """(passage words of the whole batch, 2): each word's score as a start and as an end."""
        # One look-up, because each makes a gradient as large as the whole table.
        ids = [batch["question_words"], batch["passage_words"]]
        asked, words = self.dropout(self.embedding(torch.cat(ids))).split([len(i) for i in ids])
        if "features" in batch:
            words = torch.cat([words, batch["features"]], dim=-1)

        questions = Sequences(batch["question_lengths"], words.device)
        passages = Sequences(batch["passage_lengths"], words.device)
        question, question_mask = questions.padded(self.question_encoder(asked, questions))
        padding, flows = passages.grouped, []
        encoded = padding.pad(self.passage_encoder(words, passages))
        for (members, mask), passage in zip(padding.groups, encoded, strict=True):
            owners = batch["passage_owners"][members]
            own_question = question.index_select(0, owners)
            flow = attention_flow(passage, mask, own_question, question_mask[owners])
            if self.self_attention is not None:
                flow = torch.cat([flow, self.self_attention(flow, mask)], dim=-1)
            flows.append(flow)
        starts = self.dropout(self.start_encoder(padding.flatten(flows), passages))
        ends = self.dropout(self.end_encoder(starts, passages))
        return torch.cat([self.start(starts), self.end(ends)], dim=-1)
