"""A module for each `model.type`. A model gives `Scores`."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from mrc_dist.nn.dropout import Dropout
from mrc_dist.nn.embedding import only_looks_up
from mrc_dist.nn.padding import Sequences
from mrc_dist.tasks.multidoc.features import WIDTHS
from mrc_dist.tasks.multidoc.schema import MultidocModel, WordBatch
from mrc_dist.tasks.multidoc.yesno_head import WordHead


class Scores(NamedTuple):
    words: Tensor  # (passage words, 2): as a start and as an end
    yesno: Tensor | None  # (questions, 4), with model.yesno_head


class Embedded(NamedTuple):
    asked: Tensor  # (question words, embedding)
    questions: Sequences
    words: Tensor  # (passage words, embedding and features)
    passages: Sequences
    joined: Sequences  # the same words, with each question's passages as one sequence
    owners: Tensor  # each passage's question
    ids: Tensor | None  # of the passage words, if those are just the embedding's rows

    def by_passage(self, asked: Tensor) -> tuple[Tensor, Tensor]:
        """States of the questions' words as (passages, question_len, width), and their mask."""
        padded, mask = self.questions.padded(asked.float())  # for the sum of their gradients
        return padded.index_select(0, self.owners), mask.index_select(0, self.owners)


class WordReader(nn.Module):
    """The base of the models that read words."""

    def __init__(self, settings: MultidocModel, embedding: nn.Embedding) -> None:
        super().__init__()
        self.embedding = embedding
        self.dropout = Dropout(settings.dropout)
        self.passage_width = settings.embedding + sum(WIDTHS[name] for name in settings.features)
        self.yesno = WordHead(settings, self.passage_width) if settings.yesno_head else None

    def forward(self, batch: WordBatch[Tensor]) -> Scores:
        text = self._embedded(batch)
        yesno = self.yesno(text, batch["in_passages"]) if self.yesno else None
        return Scores(self.read(text), yesno)

    def _embedded(self, batch: WordBatch[Tensor]) -> Embedded:
        # One look-up, because each makes a gradient as large as the whole table.
        ids = [batch["question_words"], batch["passage_words"]]
        questions, words = self.dropout(self.embedding(torch.cat(ids))).split(list(map(len, ids)))
        if "features" in batch:
            words = torch.cat([words, batch["features"]], dim=-1)
        plain = "features" not in batch and only_looks_up(self.embedding, self.dropout)
        return Embedded(
            asked=questions,
            questions=Sequences(batch["question_lengths"], words.device),
            words=words,
            passages=Sequences(batch["passage_lengths"], words.device),
            joined=Sequences(batch["lengths"], words.device),
            owners=batch["passage_owners"],
            ids=batch["passage_words"] if plain else None,
        )

    def read(self, text: Embedded) -> Tensor:
        """(passage words, 2): each word's score as a start and as an end."""
        raise NotImplementedError
