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
    word_weight: Share = 0.5

    @property
    def is_embedder(self) -> bool:
        return self.type == "embedder"

    @property
    def reads_pairs(self) -> bool:
        """Other models read each text alone."""
        return "margin" not in self.declared_keys and not self.is_embedder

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
        return self

    @model_validator(mode="after")
    def _whole_batch(self) -> Self:
        if self.contrasts and self.resources.accumulation > 1:
            raise ValueError(
                "an embedder compares all passages of a batch at once, so resources.accumulation "
                "must be 1; to save memory, add workers or set model.gradient_checkpointing=true"
            )
        return self

    @property
    def contrasts(self) -> bool:
        """Whether a question's wrong passages are those of the whole batch."""
        return self.model.is_embedder and not self.distils

    def unread(self) -> dict[str, str]:
        hinge = needing("train.teacher=null", "model.margin model.hardest", self.distils)
        return hinge | super().unread()


class SelectionTrain(Example):
    right: str
    wrong: list[str]
    # For an embedder: numbers that tell those texts apart, and those of all that are right.
    keys: NotRequired[list[int]]
    right_keys: NotRequired[list[int]]


class SelectionReference(Reference):
    labels: list[bool]  # by candidate
    targets: NotRequired[list[list[int]]]  # in a corpus: the entries of each that should be found


class Ranking(Prediction, total=False):
    candidate: int | None  # the best
    probabilities: list[float]  # by candidate
    entries: list[int]  # likewise, in training with a corpus


class SelectionEval(EvalExample[SelectionReference, Ranking]):
    candidates: list[str]
    entries: NotRequired[list[int]]  # by candidate, in training with a corpus
    priors: NotRequired[list[float]]  # then too: what a fused search adds to each one's logit
    by_words: NotRequired[list[tuple[int, float]]]  # then too, for an embedder


class PoolBatch(TextBatch[Array], Generic[Array]):
    """The texts are pairs, or all questions and then all answers. A pool's first is right."""

    owners: Array  # (answers,): each one's question
    pool_lengths: "np.ndarray"  # (questions,)
    targets: NotRequired[Array]  # (questions, largest pool), in distillation


class ContrastBatch(TextBatch[Array], Generic[Array]):
    """The texts are all questions, and then each passage once. See `contrastive_loss`."""

    keys: Array
    own: Array
    right: Array


class ReadBatch(TextBatch[Array], Generic[Array]):
    step: Literal["pairs", "questions", "answers"]


class CompareBatch(TypedDict, Generic[Array]):
    step: Literal["compare"]
    questions: Array  # (pairs, width)
    answers: Array  # what reading gave for each pair's answer, end to end
    answer_lengths: "np.ndarray"  # (pairs,)
