from typing import Annotated, Literal

from mrc_dist.settings import Config, Count, Listed, ModelSettings
from mrc_dist.tasks.word_settings import WordSettings

Feature = Literal["in_question", "in_documents", "edit", "jaccard"]


class MultidocData(WordSettings):
    train_passages: Literal["gold", "best", "fused", "ranked", "by_source"] = "gold"
    dev_passages: Literal["best", "fused", "ranked", "by_source"] = "by_source"
    max_documents: Count = 5
    passage_words: Count = 500
    question_words: Count = 60


class MultidocModel(ModelSettings):
    type: Literal["mixed", "bidaf"] = "mixed"
    embedding: Count = 300
    hidden: Count = 150
    self_attention: bool = True
    features: Annotated[list[Feature], Listed] = []
    freeze_embedding: bool = False
    answer_words: Count = 200


class TaskConfig(Config):
    data: MultidocData = MultidocData()
    model: MultidocModel = MultidocModel()
