"""The Mixed model: BiDAF with self-attention (Zhang, Zhang, Li and Tan)."""

import torch
from torch import Tensor, nn

from mrc_dist.nn.attention import SelfAttention, attention_flow
from mrc_dist.nn.lstm import BiLSTM
from mrc_dist.nn.padding import Group, Padding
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
        self.question_encoder = BiLSTM(settings.embedding, hidden)
        self.passage_encoder = BiLSTM(settings.embedding + features, hidden)
        self.self_attention = SelfAttention(flow, hidden) if attends else None
        self.start_encoder = BiLSTM(2 * flow if attends else flow, hidden)
        self.end_encoder = BiLSTM(2 * hidden, hidden)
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

        questions = Padding(batch["question_lengths"], words.device, grouped=False)
        (question_group,) = questions.groups
        encoded = self.question_encoder(questions.pad(asked)[0], question_group)

        passages = Padding(batch["passage_lengths"], words.device)
        scores = []
        for group, passage in zip(passages.groups, passages.pad(words), strict=True):
            owners = batch["passage_owners"][group.members]
            question = encoded.index_select(0, owners)
            scores.append(self._read(passage, group, question, question_group.mask[owners]))
        return passages.flatten(scores)

    def _read(self, words: Tensor, group: Group, question: Tensor, question_mask: Tensor) -> Tensor:
        passage = self.passage_encoder(words, group)
        flow = attention_flow(passage, group.mask, question, question_mask)
        if self.self_attention is not None:
            flow = torch.cat([flow, self.self_attention(flow, group.mask)], dim=-1)
        starts = self.dropout(self.start_encoder(flow, group))
        ends = self.dropout(self.end_encoder(starts, group))
        return torch.cat([self.start(starts), self.end(ends)], dim=-1)
