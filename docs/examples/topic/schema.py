"""The task's config keys, and the types of its data."""

from typing import Generic

from mrc_dist.settings import Config, Count
from mrc_dist.tasks.inputs.settings import WordData, WordModel
from mrc_dist.tasks.schema import Array, EvalExample, Example, Prediction, Reference, TextBatch

TOPICS = ("food", "price", "transport", "weather")


class TopicModel(WordModel):
    weight_shape_keys = ("embedding", "hidden")

    type: str = "pooled"
    embedding: Count = 32
    hidden: Count = 16


class TaskConfig(Config):
    data: WordData = WordData()
    model: TopicModel = TopicModel()


class TopicTrain(Example):
    label: int  # an index into TOPICS


class TopicPrediction(Prediction, total=False):
    topics: dict[str, float]  # their probabilities


TopicEval = EvalExample[Reference, TopicPrediction]


class TopicBatch(TextBatch[Array], Generic[Array]):
    labels: Array  # (examples,)
