"""The task's config keys, and the types of its data."""

from typing import TYPE_CHECKING, ClassVar, Generic, Literal, NotRequired, Self, TypedDict

from pydantic import model_validator

from mrc_dist.settings import Config, Count, Positive, Share, Width, needing
from mrc_dist.tasks.inputs.settings import WordData, WordModel
from mrc_dist.tasks.schema import Array, EvalExample, Example, Prediction, Reference, TextBatch

if TYPE_CHECKING:
    import numpy as np


class SelectionData(WordData):
    retrieved_passages: ClassVar[int] = 20

    negatives: Count = 50


class SelectionModel(WordModel):
    weight_shape_keys = ("embedding", "hidden")

    type: str = "siamese"
    dropout: Share = 0.2
    lstm: bool = True
    attention: bool = True
    hidden: Width = 256
    margin: Positive = 0.1
    negatives: Count = 1
    hardest: bool = False
    question_length: Count = 40
    answer_length: Count = 200

    @property
    def reads_pairs(self) -> bool:
        """Other models read each text alone, and are trained with a hinge loss."""
        return "margin" not in self.declared_keys

    def unread(self) -> dict[str, str]:
        recurrent = "hidden" if self.uses_encoder else "hidden dropout"
        return {
            **needing("model.lstm=true", recurrent, not self.lstm and not self.custom),
            **needing("model.negatives above 1", "hardest", self.negatives == 1),
            **super().unread(),
        }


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

    def unread(self) -> dict[str, str]:
        hinge = needing("train.teacher=null", "model.margin model.hardest", self.distils)
        return hinge | super().unread()


class SelectionTrain(Example):
    right: str
    wrong: list[str]


class SelectionReference(Reference):
    labels: list[bool]  # by candidate


class Ranking(Prediction, total=False):
    candidate: int | None  # the best
    probabilities: list[float]  # by candidate


class SelectionEval(EvalExample[SelectionReference, Ranking]):
    candidates: list[str]


class PoolBatch(TextBatch[Array], Generic[Array]):
    """The texts are pairs, or all questions and then all answers. A pool's first is right."""

    owners: Array  # (answers,): each one's question
    pool_lengths: "np.ndarray"  # (questions,)
    targets: NotRequired[Array]  # (questions, largest pool), in distillation


class ReadBatch(TextBatch[Array], Generic[Array]):
    step: Literal["pairs", "questions", "answers"]


class CompareBatch(TypedDict, Generic[Array]):
    step: Literal["compare"]
    questions: Array  # (pairs, width)
    answers: Array  # what reading gave for each pair's answer, end to end
    answer_lengths: "np.ndarray"  # (pairs,)
