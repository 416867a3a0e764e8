"""A module for each `model.type`. A model gives two tensors of scores.

The first is (passage words, 2), as a start and as an end. The second is its yes/no head's, if it
has one: (questions, 4), for Yes, No and Depends, and for a bare answer.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from mrc_dist.nn.dropout import Dropout
from mrc_dist.nn.embedding import only_looks_up
from mrc_dist.nn.lstm import LSTM
from mrc_dist.nn.padding import Sequences
from mrc_dist.tasks.multidoc.features import width_of
from mrc_dist.tasks.multidoc.schema import MultidocModel, TokenBatch, WordBatch
from mrc_dist.tasks.multidoc.yesno import LABELS

_WIDEST_HEAD = 32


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
        self.passage_width = settings.embedding + width_of(settings.features)
        self.yesno = WordHead(settings, self.passage_width) if settings.yesno_head else None

    def forward(self, batch: WordBatch[Tensor]) -> tuple[Tensor, Tensor | None]:
        text = self._embedded(batch)
        yesno = self.yesno(text, batch["in_passages"]) if self.yesno else None
        return self.read(text), yesno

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


class WordHead(nn.Module):
    """A yes/no head. It shares only the word vectors with its reader, so it fits any reader."""

    def __init__(self, settings: MultidocModel, passage_width: int) -> None:
        super().__init__()
        hidden = min(settings.hidden, _WIDEST_HEAD)
        self.question_encoder = LSTM(settings.embedding + width_of(["in_question"]), hidden)
        self.passage_encoder = LSTM(passage_width, hidden)
        self.label = nn.Linear(4 * hidden, len(LABELS))
        self.bare = nn.Linear(2 * hidden, 1)

    def forward(self, text: Embedded, in_passages: Tensor) -> Tensor:
        """`in_passages` tells which of the question's words the passages hold."""
        asked = self.question_encoder(torch.cat([text.asked, in_passages], dim=-1), text.questions)
        question = text.questions.padded_scores(asked).amax(1)
        words = self.passage_encoder(text.words, text.passages)
        passages = text.joined.padded_scores(words).amax(1)
        label = self.label(torch.cat([question, passages], dim=-1))
        return torch.cat([label, self.bare(question)], dim=-1)


class EncoderHead(nn.Module):
    """A yes/no head. It reads the mean state of [CLS], over all of a question's windows."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scores = nn.Linear(width, len(LABELS) + 1)

    def forward(self, states: Tensor, batch: TokenBatch[Tensor]) -> Tensor:
        windows = Sequences(batch["token_lengths"], states.device)
        questions = Sequences(batch["window_lengths"], states.device)
        return self.scores(questions.means(states[windows.tensor(windows.firsts)]))
