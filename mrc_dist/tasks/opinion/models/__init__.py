"""A module for each `model.type`. A model scores the three classes."""

import torch
from torch import Tensor, nn

from mrc_dist.nn.dropout import Dropout
from mrc_dist.nn.padding import Sequences
from mrc_dist.nn.r_net import Pooling
from mrc_dist.tasks.opinion.schema import OpinionModel, WordBatch
from mrc_dist.tasks.opinion.statements import CLASSES

TAG_WIDTH, CHARACTER_WIDTH = 32, 64


class WordClassifier(nn.Module):
    """The base of the models that read words. `tags` and `characters` are vocabularies' sizes."""

    def __init__(
        self, settings: OpinionModel, embedding: nn.Embedding, tags: int, characters: int
    ) -> None:
        super().__init__()
        self.embedding, self.word_width = embedding, settings.embedding
        if settings.tokens.endswith("_pos"):
            self.tags = nn.Embedding(tags, TAG_WIDTH)
            self.word_width += TAG_WIDTH
        if settings.tokens == "word_character_pos":
            self.characters = nn.EmbeddingBag(characters, CHARACTER_WIDTH)
            self.word_width += CHARACTER_WIDTH
        self.dropout = Dropout(settings.embedding_dropout)

    def _embedded(self, batch: WordBatch[Tensor]) -> tuple[Tensor, Sequences, Tensor, Sequences]:
        """The statements' (words, width) and their layout, then the same of the passages."""
        parts = [self.embedding(batch["tokens"])]  # all statements, then all passages
        if "tags" in batch:
            parts.append(self.tags(batch["tags"]))
        if "characters" in batch:
            parts.append(self.characters(batch["characters"], batch["first_characters"]))
        both = self.dropout(torch.cat(parts, dim=-1))
        statements, passages = (Sequences(lengths, both.device) for lengths in batch["lengths"])
        stated, words = both.split(batch["lengths"].sum(1).tolist())
        return stated, statements, words, passages


class PooledHead(nn.Module):
    """What stands in for a span reader's pointer: attention pooling, and a linear layer."""

    def __init__(self, settings: OpinionModel, width: int) -> None:
        super().__init__()
        self.pooling, self.dropout = Pooling(width, settings.hidden), Dropout(settings.dropout)
        self.scores = nn.Linear(width, len(CLASSES))

    def forward(self, states: Tensor, passages: Sequences) -> Tensor:
        return self.scores(self.dropout(self.pooling(states, passages)))
