"""BERT-LSTM (Zhu, Rao and Li) and its ablations: texts are read apart, and meet in a cosine."""

import torch
from torch import Tensor, nn

from mrc_dist.nn.lstm import LSTM
from mrc_dist.nn.padding import Sequences
from mrc_dist.tasks.protocol import Batch
from mrc_dist.tasks.selection.settings import SelectionModel


class Siamese(nn.Module):
    def __init__(self, settings: SelectionModel, reader: nn.Module, width: int) -> None:
        super().__init__()
        self.pretrained = settings.uses_encoder
        self.add_module("encoder" if self.pretrained else "embedding", reader)
        self.dropout = nn.Dropout(settings.dropout)
        self.lstm = LSTM(width, settings.hidden) if settings.lstm else None
        self.attends = settings.attention
        if self.attends:
            width = 2 * settings.hidden if settings.lstm else width
            self.answer_key = nn.Linear(width, width, bias=False)
            self.question_key = nn.Linear(width, width, bias=False)
            self.salience = nn.Linear(width, 1, bias=False)

    def read(self, batch: Batch) -> tuple[Tensor, Sequences]:
        """All that does not depend on the other text: (words, 1 or 2, width), states and keys."""
        name = "encoder" if self.pretrained else "embedding"
        states = self.get_submodule(name)(batch if self.pretrained else batch["words"])
        texts = Sequences(batch["token_lengths"], states.device)
        if self.lstm is not None:
            states = self.lstm(self.dropout(states), texts)
        if not self.attends:  # a text is then one vector
            return texts.means(states)[:, None], Sequences(texts.lengths**0, states.device)
        return torch.stack([states, self.answer_key(states).to(states.dtype)], dim=1), texts

    def compare(self, questions: Tensor, read: Tensor, answers: Sequences) -> Tensor:
        """The cosine of each answer and its row of `questions`."""
        vectors = read[:, 0]
        if self.attends:
            keys = read[:, 1] + self.question_key(questions).index_select(0, answers.owners)
            vectors = answers.attend(self.salience(keys.tanh())[:, 0], vectors)
        return nn.functional.cosine_similarity(questions.float(), vectors.float())

    def forward(self, batch: Batch) -> Tensor:
        """The texts are the questions, then the answers. Each answer's cosine."""
        read, texts = self.read(batch)
        count = batch["questions"]
        asked, answers = (
            Sequences(n, read.device) for n in (texts.lengths[:count], texts.lengths[count:])
        )
        words = int(asked.lengths.sum())
        questions = asked.means(read[:words, 0]).index_select(0, batch["owners"])
        return self.compare(questions, read[words:], answers)
