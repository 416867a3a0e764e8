from typing import Literal, Self

from pydantic import model_validator

from mrc_dist.settings import Config, Count, Custom, Positive, Share
from mrc_dist.tasks.encoder_settings import EncoderSettings
from mrc_dist.tasks.word_settings import WordSettings


class SelectionData(WordSettings):
    negatives: Count = 50


class SelectionModel(EncoderSettings):
    type: Literal["siamese", "cross_encoder"] | Custom = "siamese"
    dropout: Share = 0.2
    lstm: bool = True
    attention: bool = True
    embedding: Count = 300
    hidden: Count = 256
    freeze_embedding: bool = False
    margin: Positive = 0.1
    negatives: Count = 1
    hardest: bool = False
    question_length: Count = 40
    answer_length: Count = 200

    @property
    def uses_encoder(self) -> bool:
        return self.type == "cross_encoder" or self.encoder is not None


class TaskConfig(Config):
    data: SelectionData = SelectionData()
    model: SelectionModel = SelectionModel()

    @model_validator(mode="after")
    def _enough_negatives(self) -> Self:
        if self.model.negatives > self.data.negatives:
            raise ValueError("model.negatives is drawn from data.negatives; raise that too")
        if self.data.corpus:
            raise ValueError("selection takes its candidates from the rows, not from data.corpus")
        return self
