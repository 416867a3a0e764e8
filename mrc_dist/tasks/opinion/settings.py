from typing import Annotated, Literal

from pydantic import Field

from mrc_dist.settings import Config, Count, Custom, Share
from mrc_dist.tasks.encoder_settings import EncoderSettings
from mrc_dist.tasks.word_settings import WordSettings


class OpinionData(WordSettings):
    min_count: Count = 5
    augment: bool = False
    passage_words: Count = 300
    question_words: Count = 60


class OpinionModel(EncoderSettings):
    type: Literal["stacked", "transformer"] | Custom = "stacked"
    dropout: Share = 0.2
    tokens: Literal["mixed", "word", "character", "word_pos", "word_character_pos"] = "mixed"
    embedding: Count = 256
    hidden: Count = 256
    layers: Count = 4
    joint: bool = True
    joint_decay: Annotated[float, Field(ge=0)] = 0.05
    residual: bool = False
    embedding_dropout: Share = 0.0
    freeze_embedding: bool = False

    @property
    def uses_encoder(self) -> bool:
        return self.type == "transformer"


class TaskConfig(Config):
    data: OpinionData = OpinionData()
    model: OpinionModel = OpinionModel()
