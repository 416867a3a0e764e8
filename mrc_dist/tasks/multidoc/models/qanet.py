"""QANet (Yu et al., 2018), on words alone and without its stochastic depth."""

import torch
from torch import Tensor, nn

from mrc_dist.nn import qanet
from mrc_dist.tasks.multidoc.models import Embedded, WordReader
from mrc_dist.tasks.multidoc.schema import MultidocModel

KEYS = "embedding freeze_embedding features dropout hidden blocks heads"


class QANet(WordReader):
    def __init__(self, settings: MultidocModel, embedding: nn.Embedding) -> None:
        super().__init__(settings, embedding)
        width, heads, dropout = settings.hidden, settings.heads, settings.dropout
        self.project = nn.Linear(self.passage_width, width)
        self.highway = qanet.Highway(width)
        self.encoder = qanet.Block(width, heads, dropout, convolutions=4, kernel=7)
        self.similarity = qanet.trilinear_weights(width)
        self.narrow = nn.Linear(4 * width, width)
        self.blocks = qanet.ModelEncoder(settings.blocks, width, heads, dropout)
        self.norm = nn.LayerNorm(width, bias=False)
        self.start, self.end = (nn.Linear(2 * width, 1, bias=False) for _ in range(2))

    def _embed(self, words: Tensor) -> Tensor:
        with_features = nn.functional.pad(words, (0, self.passage_width - words.shape[1]))
        return self.highway(self.project(with_features))

    def read(self, text: Embedded) -> Tensor:
        questions, mask = text.questions.padded(self._embed(text.asked))
        question, words = self.encoder(questions, mask)[text.owners], self._embed(text.words)
        return text.passages.each_group(self._score, words, question, mask[text.owners])

    def _score(self, words: Tensor, mask: Tensor, *question: Tensor) -> Tensor:
        passage = self.encoder(words, mask)
        attended = qanet.context_query_attention(self.similarity, passage, mask, *question)
        first, second, third = map(
            self.norm, self.blocks(self.narrow(self.dropout(attended)), mask)
        )
        start = self.start(torch.cat([first, second], dim=-1))
        return torch.cat([start, self.end(torch.cat([first, third], dim=-1))], dim=-1)
