"""R-Net (Wang et al., 2017), with the statement as its question."""

from torch import Tensor, nn

from mrc_dist.nn.lstm import LSTM
from mrc_dist.nn.r_net import GatedMatching
from mrc_dist.tasks.opinion.models import PooledHead, WordClassifier
from mrc_dist.tasks.opinion.schema import OpinionModel, WordBatch

KEYS = "embedding freeze_embedding embedding_dropout tokens hidden dropout"


class RNet(WordClassifier):
    def __init__(self, settings: OpinionModel, embedding: nn.Embedding, *sizes: int) -> None:
        super().__init__(settings, embedding, *sizes)
        self.encoder = LSTM(self.word_width, settings.hidden)
        self.matching = GatedMatching(settings.hidden, dropout=0.0)  # the head has the dropout
        self.head = PooledHead(settings, 2 * settings.hidden)

    def forward(self, batch: WordBatch[Tensor]) -> Tensor:
        stated, statements, words, passages = self._embedded(batch)
        statement = statements.padded(self.encoder(stated, statements))
        states = self.matching(self.encoder(words, passages), passages, *statement)
        return self.head(states, passages)
