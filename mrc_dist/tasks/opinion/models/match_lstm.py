"""Match-LSTM (Wang and Jiang, 2017), with the statement as its question."""

from torch import Tensor, nn

from mrc_dist.nn.lstm import LSTM
from mrc_dist.nn.matcher import Matcher
from mrc_dist.tasks.opinion.models import PooledHead, WordClassifier
from mrc_dist.tasks.opinion.schema import OpinionModel, WordBatch

KEYS = "embedding freeze_embedding embedding_dropout tokens hidden dropout"


class MatchLSTM(WordClassifier):
    def __init__(self, settings: OpinionModel, embedding: nn.Embedding, *sizes: int) -> None:
        super().__init__(settings, embedding, *sizes)
        self.encoder = LSTM(self.word_width, settings.hidden, directions=1)
        self.matcher = Matcher(settings.hidden)
        self.head = PooledHead(settings, 2 * settings.hidden)

    def forward(self, batch: WordBatch[Tensor]) -> Tensor:
        stated, statements, words, passages = self._embedded(batch)
        statement = statements.padded(self.encoder(stated, statements))
        states = self.matcher(self.encoder(words, passages), passages, *statement)
        return self.head(states, passages)
