"""The task's config keys, and the types of its data."""

from typing import TYPE_CHECKING, Annotated, Generic, Literal, NotRequired

from typing_extensions import TypedDict

from mrc_dist.settings import Config, Count, Listed, Width
from mrc_dist.tasks.inputs.settings import ReaderModel, WordData
from mrc_dist.tasks.schema import Array, EvalExample, Example, Prediction, Reference, TextBatch

if TYPE_CHECKING:
    import numpy as np

Blind = Literal["best", "fused", "ranked", "sorted", "by_source"]  # choices that see no answer
Feature = Literal["in_question", "in_documents", "edit", "jaccard"]


class MultidocData(WordData):
    train_passages: Literal[Blind, "gold", "sorted_by_answer"] = "gold"
    dev_passages: Blind = "by_source"
    max_documents: Count = 5
    passage_words: Count = 500
    question_words: Count = 60

    @property
    def retrieved_passages(self) -> int:
        return self.max_documents


class MultidocModel(ReaderModel):
    weight_shape_keys = ("embedding", "hidden", "features", "blocks", "heads")
    keys_added_later = (*ReaderModel.keys_added_later, "average")

    type: str = "mixed"
    hidden: Width = 150
    self_attention: bool = True
    cross_attention: bool = True
    features: Annotated[list[Feature], Listed] = []
    answer_words: Count = 200
    average: Literal["boundaries", "spans"] = "boundaries"


class TaskConfig(Config):
    data: MultidocData = MultidocData()
    model: MultidocModel = MultidocModel()


class Passages(Example):
    """Texts are words separated by spaces. An encoder's words are its token ids."""

    question: str
    passages: list[str]  # one for each document that has text; `length` counts their words
    features: NotRequired["np.ndarray"]  # (words, features)


class MultidocTrain(Passages):
    span: list[int]  # the answer's first and last word, counted through all passages
    opinions: list[tuple[str, str]]  # answers with their Yes, No or Depends


class MultidocReference(Reference):
    yesno: list[str]  # by answer
    entities: list[str]
    type: str
    source: str


class Span(TypedDict):
    paragraph: int | None  # None for the title
    start: int
    end: int  # exclusive


class MultidocPrediction(Prediction, total=False):
    document: int | None
    spans: list[Span]
    yesno: str | None


class MultidocEval(Passages, EvalExample[MultidocReference, MultidocPrediction]):
    type: str
    positions: "np.ndarray"  # (words, 5); see positions.py
    texts: dict[str, str]  # by "DOCUMENT PARAGRAPH": those that were read, or hold `nearest`
    nearest: NotRequired[list[list[int]]]  # the span nearest to a reference, as `positions.runs`
    oracle_words: NotRequired[int]
    lost: NotRequired[str | None]  # why the passages lack the answer


class SpanBatch(TypedDict, Generic[Array]):
    lengths: "np.ndarray"  # (questions,): the words of all its passages
    span: Array  # (questions, 2), in training
    targets: NotRequired[Array]  # (questions, most words, 2), in distillation


class WordBatch(TypedDict, Generic[Array]):
    question_words: Array  # (question words,)
    question_lengths: "np.ndarray"
    passage_words: Array  # (passage words,)
    passage_lengths: "np.ndarray"
    passage_owners: Array  # (passages,): each one's question
    features: NotRequired[Array]  # (passage words, features)
    lengths: "np.ndarray"


class TokenBatch(TextBatch[Array], Generic[Array]):
    in_passage: Array  # (passage words,): where each stands in `tokens`
    lengths: "np.ndarray"
