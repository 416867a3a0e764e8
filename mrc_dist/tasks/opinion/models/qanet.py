"""QANet (Yu et al., 2018), with the statement as its question."""

import torch
from torch import Tensor, nn

from mrc_dist.nn import qanet
from mrc_dist.tasks.opinion.models import PooledHead, WordClassifier
from mrc_dist.tasks.opinion.schema import OpinionModel, WordBatch

KEYS = "embedding freeze_embedding embedding_dropout tokens hidden dropout blocks heads"


class QANet(WordClassifier):
    def __init__(self, settings: OpinionModel, embedding: nn.Embedding, *sizes: int) -> None:
        super().__init__(settings, embedding, *sizes)
        width, heads, dropout = settings.hidden, settings.heads, settings.dropout
        self.project = nn.Sequential(nn.Linear(self.word_width, width), qanet.Highway(width))
        self.encoder = qanet.Block(width, heads, dropout, convolutions=4, kernel=7)
        self.similarity = qanet.trilinear_weights(width)
        self.narrow = nn.Linear(4 * width, width)
        self.blocks = qanet.ModelEncoder(settings.blocks, width, heads, dropout)
        self.norm = nn.LayerNorm(width)
        self.head = PooledHead(settings, qanet.PASSES * width)

    def forward(self, batch: WordBatch[Tensor]) -> Tensor:
        stated, statements, words, passages = self._embedded(batch)
        padded, mask = statements.padded(self.project(stated))
        statement = self.encoder(padded, mask), mask
        return self.head(passages.each_group(self._read, self.project(words), *statement), passages)

    def _read(self, words: Tensor, mask: Tensor, *statement: Tensor) -> Tensor:
        passage = self.encoder(words, mask)
        attended = qanet.context_query_attention(self.similarity, passage, mask, *statement)
        passes = self.blocks(self.narrow(attended), mask)
        return torch.cat([self.norm(states) for states in passes], dim=-1)
