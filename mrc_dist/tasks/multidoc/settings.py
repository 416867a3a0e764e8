from typing import Annotated, Literal, Self

from pydantic import model_validator

from mrc_dist.settings import Config, Count, Custom, Listed
from mrc_dist.tasks.encoder_settings import EncoderSettings
from mrc_dist.tasks.word_settings import WordSettings

Blind = Literal["best", "fused", "ranked", "sorted", "by_source"]  # ways that see no answer
Feature = Literal["in_question", "in_documents", "edit", "jaccard"]


class MultidocData(WordSettings):
    train_passages: Literal[Blind, "gold", "sorted_by_answer"] = "gold"
    dev_passages: Blind = "by_source"
    max_documents: Count = 5
    passage_words: Count = 500
    question_words: Count = 60


class MultidocModel(EncoderSettings):
    type: Literal["mixed", "bidaf", "match_lstm", "qanet", "transformer"] | Custom = "mixed"
    embedding: Count = 300
    hidden: Count = 150
    self_attention: bool = True
    cross_attention: bool = True
    blocks: Count = 7
    heads: Count = 8
    features: Annotated[list[Feature], Listed] = []
    freeze_embedding: bool = False
    answer_words: Count = 200

    @property
    def uses_encoder(self) -> bool:
        return self.type == "transformer"

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        if self.type == "qanet" and self.hidden % self.heads:
            raise ValueError(f"qanet needs hidden to be a multiple of heads ({self.heads})")
        return self


class TaskConfig(Config):
    data: MultidocData = MultidocData()
    model: MultidocModel = MultidocModel()
