"""The task's config keys, and the types of its data."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Generic, Literal, NotRequired, TypedDict

from pydantic import Field

from mrc_dist.settings import Config, Count, Depth, Share, Width, needing
from mrc_dist.tasks.inputs.settings import VECTOR_KEYS, ReaderModel, WordData
from mrc_dist.tasks.schema import Array, EvalExample, Example, Prediction, Reference

if TYPE_CHECKING:
    import numpy as np


class OpinionData(WordData):
    word_keys = VECTOR_KEYS  # an encoder's text too is cut to length in the segmenter's words
    retrieved_passages: ClassVar[int] = 1

    min_count: Count = 5
    augment: bool = False
    passage_words: Count = 300
    question_words: Count = 60


class OpinionModel(ReaderModel):
    weight_shape_keys = ("embedding", "hidden", "layers", "tokens", "blocks", "heads")

    type: str = "stacked"
    dropout: Share = 0.2
    tokens: Literal["mixed", "word", "character", "word_pos", "word_character_pos"] = "mixed"
    embedding: Width = 256
    hidden: Width = 256
    layers: Depth = 4
    joint: bool = True
    joint_decay: Annotated[float, Field(ge=0)] = 0.05
    residual: bool = False
    embedding_dropout: Share = 0.0

    def unread(self) -> dict[str, str]:
        single = self.layers == 1 and not self.custom
        return {
            **needing("model.joint=true", "joint_decay", not self.joint and not self.custom),
            **needing("model.layers above 1", "joint joint_decay residual", single),
            **super().unread(),
        }


class TaskConfig(Config):
    data: OpinionData = OpinionData()
    model: OpinionModel = OpinionModel()


class TaggedText(TypedDict):
    text: str
    words: str  # separated by spaces
    tags: str  # their parts of speech, likewise


class TextPair(Example):
    statement: TaggedText
    passage: TaggedText


class OpinionTrain(TextPair):
    label: int  # an index into CLASSES


class OpinionReference(Reference):
    options: list[str | None]  # by class


_Class = TypedDict("_Class", {"class": str}, total=False)  # the key is a keyword


class OpinionPrediction(Prediction, _Class, total=False):
    options: dict[str, float]  # their probabilities


class OpinionEval(TextPair, EvalExample[OpinionReference, OpinionPrediction]):
    options: list[str | None]  # by class


class LabelledBatch(TypedDict, Generic[Array]):
    labels: Array  # (examples,)
    targets: NotRequired[Array]  # (examples, classes), in distillation


class WordBatch(TypedDict, Generic[Array]):
    tokens: Array  # (tokens,): those of all statements, then those of all passages
    lengths: "np.ndarray"  # (2, examples)
    tags: NotRequired[Array]  # (tokens,)
    characters: NotRequired[Array]  # (characters,)
    first_characters: NotRequired[Array]  # (tokens,): where in `characters` each word begins
