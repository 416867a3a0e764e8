"""Yes/no heads. They give (questions, 4) scores: of Yes, No and Depends, and of a bare answer."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from mrc_dist.nn.attention import mask_scores
from mrc_dist.nn.lstm import LSTM
from mrc_dist.nn.padding import Sequences
from mrc_dist.tasks.multidoc.features import WIDTHS
from mrc_dist.tasks.multidoc.schema import MultidocModel, TokenBatch
from mrc_dist.tasks.multidoc.yesno import LABELS

if TYPE_CHECKING:
    from mrc_dist.tasks.multidoc.models import Embedded

_WIDEST = 32


class WordHead(nn.Module):
    """It shares only the word vectors with its reader, so it fits any reader."""

    def __init__(self, settings: MultidocModel, passage_width: int) -> None:
        super().__init__()
        hidden = min(settings.hidden, _WIDEST)
        self.question_encoder = LSTM(settings.embedding + WIDTHS["in_question"], hidden)
        self.passage_encoder = LSTM(passage_width, hidden)
        self.label = nn.Linear(4 * hidden, len(LABELS))
        self.bare = nn.Linear(2 * hidden, 1)

    def forward(self, text: "Embedded", in_passages: Tensor) -> Tensor:
        """`in_passages` tells which of the question's words the passages hold."""
        asked = self.question_encoder(torch.cat([text.asked, in_passages], dim=-1), text.questions)
        question = _greatest(asked, text.questions)
        passages = _greatest(self.passage_encoder(text.words, text.passages), text.joined)
        label = self.label(torch.cat([question, passages], dim=-1))
        return torch.cat([label, self.bare(question)], dim=-1)


def _greatest(states: Tensor, sequences: Sequences) -> Tensor:
    padded, mask = sequences.padded(states)
    return mask_scores(padded, mask[..., None]).amax(1)


class EncoderHead(nn.Module):
    """It reads the mean state of [CLS], over all of a question's windows."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scores = nn.Linear(width, len(LABELS) + 1)

    def forward(self, states: Tensor, batch: TokenBatch[Tensor]) -> Tensor:
        windows = Sequences(batch["token_lengths"], states.device)
        questions = Sequences(batch["window_lengths"], states.device)
        return self.scores(questions.means(states[windows.tensor(windows.firsts)]))
