"""The stacked BiLSTM with a head on every layer (Huang, Tang, Zhang and Wei)."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from mrc_dist.nn.dropout import Dropout
from mrc_dist.nn.embedding import only_looks_up
from mrc_dist.nn.lstm import LSTM
from mrc_dist.nn.padding import Sequences
from mrc_dist.tasks.opinion.models import WordClassifier
from mrc_dist.tasks.opinion.schema import OpinionModel, WordBatch
from mrc_dist.tasks.opinion.statements import CLASSES

KEYS = """embedding freeze_embedding embedding_dropout tokens hidden layers dropout residual
joint joint_decay gradient_checkpointing"""


class _Layer(nn.Module):
    def __init__(self, settings: OpinionModel, number: int, word_width: int) -> None:
        super().__init__()
        self.residual = settings.residual and number > 0
        self.lstm = LSTM(2 * settings.hidden if number else word_width, settings.hidden)
        self.dropout = Dropout(settings.dropout)
        has_head = settings.joint or number == settings.layers - 1
        self.head = nn.Linear(2 * settings.hidden, len(CLASSES)) if has_head else None

    def forward(
        self, below: Tensor, passages: Sequences, statement: Tensor, ids: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """States (words, 2 × hidden), and the head's scores (examples, classes)."""
        states = self.lstm(below, passages, ids)
        if self.residual:
            states = states + below
        if self.head is None:
            return states, None
        affinity = (states * passages.spread(statement)).sum(-1)
        return states, self.head(self.dropout(passages.attend(affinity, states)))


class Stacked(WordClassifier):
    def __init__(
        self, settings: OpinionModel, embedding: nn.Embedding, tags: int, characters: int
    ) -> None:
        super().__init__(settings, embedding, tags, characters)
        self.checkpointing, width = settings.gradient_checkpointing, self.word_width
        self.statement_encoder = LSTM(width, settings.hidden)
        self.layers = nn.ModuleList(_Layer(settings, n, width) for n in range(settings.layers))

    def forward(self, batch: WordBatch[Tensor]) -> Tensor:
        """(heads, examples, classes), from the lowest layer's head to the one that predicts."""
        stated, statements, states, passages = self._embedded(batch)
        statement = statements.final_states(self.statement_encoder(stated, statements))
        plain = "tags" not in batch and only_looks_up(self.embedding, self.dropout)
        ids, scores = batch["tokens"][len(stated) :] if plain else None, []
        recomputes = self.checkpointing and self.training
        for layer in self.layers:
            read = partial(checkpoint, layer, use_reentrant=False) if recomputes else layer
            states, head_scores = read(states, passages, statement, ids)
            ids = None  # only the first layer reads the embedding
            if head_scores is not None:
                scores.append(head_scores)
        return torch.stack(scores)
