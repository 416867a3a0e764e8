"""The task's config keys, and the types of its data."""

from typing import TYPE_CHECKING, Annotated, Generic, Literal, NotRequired, TypedDict

from pydantic import ValidationInfo, field_validator

from mrc_dist.settings import Config, Count, Listed, Natural, Width, needing
from mrc_dist.tasks.inputs.settings import QuotingModel, ReaderModel, WordData
from mrc_dist.tasks.schema import Array, EvalExample, Example, Prediction, Reference, TextBatch

if TYPE_CHECKING:
    import numpy as np

Blind = Literal["best", "fused", "ranked", "sorted", "by_source"]  # choices that see no answer
Feature = Literal["in_question", "in_documents", "edit", "jaccard", "layout", "topic", "type"]


class MultidocData(WordData):
    train_passages: Literal[Blind, "gold", "sorted_by_answer"] = "gold"
    dev_passages: Blind = "by_source"
    labels: Literal["best", "all"] = "best"
    max_documents: Count = 5
    passage_words: Count = 500
    question_words: Count = 60

    @property
    def retrieved_passages(self) -> int:
        return self.max_documents


class MultidocModel(ReaderModel, QuotingModel):
    weight_shape_keys = ("embedding", "hidden", "features", "blocks", "heads", "yesno_head")

    type: str = "mixed"
    hidden: Width = 150
    self_attention: bool = True
    cross_attention: bool = True
    features: Annotated[list[Feature], Listed] = []
    answer_words: Count = 200
    average: Literal["boundaries", "spans"] = "boundaries"
    decode: Literal["likeliest", "expected"] = "likeliest"
    rank_prior: bool = False
    document_loss: bool = False
    yesno_head: bool = False
    window_overlap: Natural = 0

    @field_validator("document_loss", "yesno_head")
    @classmethod
    def _unless_it_only_quotes(cls, wanted: bool, info: ValidationInfo) -> bool:
        return wanted and info.data.get("type") != "generative"

    def unread(self) -> dict[str, str]:
        heads = needing("another model.type", "document_loss yesno_head", self.generates)
        return heads | super().unread()


class TaskConfig(Config):
    data: MultidocData = MultidocData()
    model: MultidocModel = MultidocModel()


class Passages(Example):
    """Texts are words separated by spaces. An encoder's words are its token ids."""

    question: str
    passages: list[str]  # a document's, or pieces of a long one; `length` counts their words
    ranks: NotRequired[list[int]]  # of their documents, from 0
    features: NotRequired["np.ndarray"]  # (words, features)


def passage_lengths(example: Passages) -> list[int]:
    return [passage.count(" ") + 1 for passage in example["passages"]]


class MultidocTrain(Passages):
    # The answer's first and last word, counted through all passages. Empty if it has no span.
    span: list[int]
    spans: NotRequired[list[tuple[int, int, float]]]  # all good ones instead, each with its F1
    selected: NotRequired[list[bool]]  # by passage
    yesno: NotRequired[list[float]]  # the head's targets
    bare: NotRequired[str]  # the answer, if it is only a yes or a no
    opinions: list[tuple[str, str]]  # answers with their Yes, No or Depends


class MultidocReference(Reference):
    yesno: list[str]  # by answer
    entities: list[str]
    type: str
    source: str


class Quote(TypedDict):
    paragraph: int | None  # None for the title
    start: int
    end: int  # exclusive


class MultidocPrediction(Prediction, total=False):
    document: int | None
    spans: list[Quote]
    yesno: str | None


class MultidocEval(Passages, EvalExample[MultidocReference, MultidocPrediction]):
    type: str
    positions: "np.ndarray"  # (words, 5); see positions.py
    texts: dict[str, str]  # by "DOCUMENT PARAGRAPH": those that were read, or hold `nearest`
    nearest: NotRequired[list[list[int]]]  # the span nearest to a reference, as `positions.runs`
    ceilings: NotRequired[list[float]]  # by document, the best ROUGE-L of a span that was read
    ceiling: NotRequired[float]  # and that of any span of any document
    read_right: NotRequired[bool]  # whether a span that was read is like a reference, and is right
    lost: NotRequired[str | None]  # in place of the ceilings: why the answer was not read


def text_of(example: MultidocEval, document: int, paragraph: int) -> str:
    return example["texts"][f"{document} {paragraph}"]


class SpanBatch(TypedDict, Generic[Array]):
    lengths: "np.ndarray"  # (questions,): the words of all its passages
    passage_lengths: "np.ndarray"
    features: NotRequired[Array]  # (passage words, features)
    prior: NotRequired[Array]  # (passage words,): the logarithm of the rank prior
    # The rest is for training.
    targets: Array  # (questions, most words, 2)
    selected: NotRequired[Array]  # (passages,): each one's share of its question's selected ones
    yesno: NotRequired[Array]  # (questions, 4)


class WordBatch(SpanBatch[Array], Generic[Array]):
    question_words: Array  # (question words,)
    question_lengths: "np.ndarray"
    passage_words: Array  # (passage words,)
    passage_owners: Array  # (passages,): each one's question
    in_passages: NotRequired[Array]  # (question words, 2): `in_question`, the other way round


class TokenBatch(SpanBatch[Array], TextBatch[Array], Generic[Array]):
    in_passage: Array  # (passage words,): where each stands in `tokens`
    window_lengths: "np.ndarray"  # (questions,): how many of the texts are its own
