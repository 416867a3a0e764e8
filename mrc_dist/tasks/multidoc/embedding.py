"""The first layer of the readers that read words."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from mrc_dist.nn.padding import Sequences
from mrc_dist.tasks.multidoc.features import WIDTHS
from mrc_dist.tasks.multidoc.settings import MultidocModel
from mrc_dist.tasks.protocol import Batch


class Embedded(NamedTuple):
    asked: Tensor  # (question words, embedding)
    questions: Sequences
    words: Tensor  # (passage words, embedding and features)
    passages: Sequences
    joined: Sequences  # the same words, with each question's passages as one sequence
    owners: Tensor  # each passage's question


class WordReader(nn.Module):
    def __init__(self, settings: MultidocModel, embedding: nn.Embedding) -> None:
        super().__init__()
        self.embedding = embedding
        self.dropout = nn.Dropout(settings.dropout)
        self.passage_width = settings.embedding + sum(WIDTHS[name] for name in settings.features)

    def forward(self, batch: Batch) -> Tensor:
        # One look-up, because each makes a gradient as large as the whole table.
        ids = [batch["question_words"], batch["passage_words"]]
        asked, words = self.dropout(self.embedding(torch.cat(ids))).split([len(i) for i in ids])
        if "features" in batch:
            words = torch.cat([words, batch["features"]], dim=-1)
        keys = ("question_lengths", "passage_lengths", "lengths")
        questions, passages, joined = (Sequences(batch[key], words.device) for key in keys)
        return self.read(
            Embedded(asked, questions, words, passages, joined, batch["passage_owners"])
        )

    def read(self, text: Embedded) -> Tensor:
        """(passage words, 2): each word's score as a start and as an end."""
        raise NotImplementedError
