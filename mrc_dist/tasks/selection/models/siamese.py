"""BERT-LSTM (Zhu, Rao and Li) and its ablations: texts are read apart, and compared by cosine."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from mrc_dist.nn.attention import additive_scores
from mrc_dist.nn.dropout import Dropout
from mrc_dist.nn.lstm import LSTM
from mrc_dist.nn.padding import Sequences
from mrc_dist.tasks.inputs.layers import embed
from mrc_dist.tasks.schema import TextBatch
from mrc_dist.tasks.selection.schema import PoolBatch, SelectionModel

KEYS = """encoder encoder_layers lora frozen_bf16 gradient_checkpointing embedding
freeze_embedding dropout lstm hidden attention margin hardest word_weight"""


class ReadsApart(nn.Module, ABC):
    @abstractmethod
    def read(self, batch: TextBatch[Tensor]) -> tuple[Tensor, Sequences]:
        """All that does not depend on the other text, with a row for each text or each token."""

    def compare(self, questions: Tensor, read: Tensor, answers: Sequences) -> Tensor:
        """The cosine of each answer and its row of `questions`, which is (answers, width)."""
        return nn.functional.cosine_similarity(questions.float(), read[:, 0].float())

    def forward(self, batch: PoolBatch[Tensor]) -> Tensor:
        """Each answer's cosine."""
        read, texts = self.read(batch)
        count = len(batch["pool_lengths"])
        questions = Sequences(texts.lengths[:count], read.device)
        answers = Sequences(texts.lengths[count:], read.device)
        split = int(questions.lengths.sum())
        vectors = questions.means(read[:split, 0]).index_select(0, batch["owners"])
        return self.compare(vectors, read[split:], answers)


class Siamese(ReadsApart):
    def __init__(self, settings: SelectionModel, reader: nn.Module, width: int) -> None:
        super().__init__()
        self._reader_name = "encoder" if settings.uses_encoder else "embedding"
        self.add_module(self._reader_name, reader)
        self.dropout = Dropout(settings.dropout)
        self.lstm = LSTM(width, settings.hidden) if settings.lstm else None
        self.attends = settings.attention
        if self.attends:
            width = 2 * settings.hidden if settings.lstm else width
            self.answer_key = nn.Linear(width, width, bias=False)
            self.question_key = nn.Linear(width, width, bias=False)
            self.salience = nn.Linear(width, 1, bias=False)

    def read(self, batch: TextBatch[Tensor]) -> tuple[Tensor, Sequences]:
        """With attention, (tokens, 2, width): states and keys. Without, (texts, 1, width)."""
        states = embed(self.get_submodule(self._reader_name), batch)
        texts = Sequences(batch["token_lengths"], states.device)
        if self.lstm is not None:
            states = self.lstm(self.dropout(states), texts)
        elif self._reader_name == "embedding":  # an encoder has dropout of its own
            states = self.dropout(states)
        if not self.attends:
            return texts.means(states)[:, None], Sequences(texts.lengths.clip(max=1), states.device)
        return torch.stack([states, self.answer_key(states).to(states.dtype)], dim=1), texts

    def compare(self, questions: Tensor, read: Tensor, answers: Sequences) -> Tensor:
        if self.attends:
            keys = read[:, 1] + answers.spread(self.question_key(questions))
            read = answers.attend(additive_scores(self.salience, keys), read[:, 0])[:, None]
        return super().compare(questions, read, answers)
