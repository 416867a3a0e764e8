"""BiDAF (Seo et al., 2017), with the statement as its question."""

from torch import Tensor, nn

from mrc_dist.nn.attention import attention_flow
from mrc_dist.nn.lstm import LSTM
from mrc_dist.tasks.opinion.models import PooledHead, WordClassifier
from mrc_dist.tasks.opinion.schema import OpinionModel, WordBatch

KEYS = "embedding freeze_embedding embedding_dropout tokens hidden dropout"


class BiDAF(WordClassifier):
    def __init__(self, settings: OpinionModel, embedding: nn.Embedding, *sizes: int) -> None:
        super().__init__(settings, embedding, *sizes)
        hidden = settings.hidden
        self.encoder = LSTM(self.word_width, hidden)
        self.modelling = nn.ModuleList([LSTM(8 * hidden, hidden), LSTM(2 * hidden, hidden)])
        self.head = PooledHead(settings, 2 * hidden)

    def forward(self, batch: WordBatch[Tensor]) -> Tensor:
        stated, statements, words, passages = self._embedded(batch)
        statement = statements.padded(self.encoder(stated, statements))
        states = passages.each_group(attention_flow, self.encoder(words, passages), *statement)
        for lstm in self.modelling:
            states = lstm(states, passages)
        return self.head(states, passages)
