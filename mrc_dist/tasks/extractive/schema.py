"""The task's config keys, and the types of its data."""

from typing import TYPE_CHECKING, Annotated, Generic, Literal, NotRequired, Self

from pydantic import Field, model_validator

from mrc_dist.settings import (
    RETRIEVED_PASSAGES,
    Config,
    Count,
    DataSettings,
    Location,
    Share,
    needing,
)
from mrc_dist.tasks.inputs.settings import QuotingModel
from mrc_dist.tasks.schema import Array, EvalExample, Example, Prediction, Reference, TextBatch

if TYPE_CHECKING:
    import numpy as np

ABSTAINS = "abstains.json"  # an asset: whether training saw unanswerable questions


class ExtractiveData(DataSettings):
    passages: Annotated[Count, Field(le=100)] = RETRIEVED_PASSAGES
    window_pieces: Count = 384
    window_advance: Count = 128
    question_pieces: Count = 64
    empty_windows: Annotated[float, Field(ge=0)] | None = None
    recurring_spans: bool = False

    @model_validator(mode="after")
    def _room_for_context(self) -> Self:
        if self.window_pieces < self.question_pieces + 8:
            raise ValueError("window_pieces must exceed question_pieces by at least 8")
        return self

    @property
    def retrieved_passages(self) -> int:
        return self.passages

    def unread(self) -> dict[str, str]:
        keys = "columns window_advance empty_windows"
        return super().unread() | needing("data.recurring_spans=false", keys, self.recurring_spans)


class ExtractiveModel(QuotingModel):
    weight_shape_keys = ("gates",)

    type: str = "span"
    encoder: Location = "google-bert/bert-base-uncased"
    dropout: Share = 0.1
    own_head: Literal["auto"] | bool = "auto"
    gates: Annotated[int, Field(ge=1, le=3)] = 2
    kl: Literal["smoothed", "dropout", "none"] = "smoothed"
    kl_weight: Annotated[float, Field(ge=0)] = 1.0
    smoothing: Share = 0.1
    answer_pieces: Count = 30
    abstain: Literal["auto"] | bool = "auto"

    @property
    def marks_question(self) -> bool:
        """Whether the input holds a [QUESTION] token, for the head to read."""
        return self.type not in ("span", "generative")

    def unread(self) -> dict[str, str]:
        return {
            **needing("model.kl=smoothed", "smoothing", self.kl != "smoothed"),
            **needing("model.kl=smoothed or dropout", "kl_weight", self.kl == "none"),
            **needing("model.type=calibrated", "kl kl_weight smoothing", self.custom),
            **needing("another model.type", "own_head", self.generates),
            **super().unread(),
        }


class TaskConfig(Config):
    data: ExtractiveData = ExtractiveData()
    model: ExtractiveModel = ExtractiveModel()

    @model_validator(mode="after")
    def _head_can_pretrain(self) -> Self:
        if self.data.recurring_spans and not self.model.marks_question:
            raise ValueError("data.recurring_spans needs model.type=qass or calibrated")
        if self.data.recurring_spans and self.train.teacher:
            raise ValueError("data.recurring_spans makes its own questions; remove train.teacher")
        return self

    def unread(self) -> dict[str, str]:
        replaced = needing("train.init_from=null", "model.own_head", self.train.init_from)
        return super().unread() | replaced


class ExtractiveTrain(Example):
    """One window of a context."""

    ids: "np.ndarray"
    question: NotRequired["np.ndarray"]
    span: NotRequired[list[int] | None]  # the answer's first and last token, if it is here
    unanswerable: NotRequired[bool]
    clusters: NotRequired[list[list[tuple[int, int]]]]  # in pre-training: the recurring spans


class ExtractiveReference(Reference):
    in_chinese: bool  # whether the context is, or else the question


class SpanPrediction(Prediction, total=False):
    start: int | None
    end: int | None  # exclusive


class ExtractiveEval(EvalExample[ExtractiveReference, SpanPrediction]):
    """A question with its whole context."""

    context: str
    ids: "np.ndarray"
    offsets: "np.ndarray"  # (tokens, 2)
    gold: tuple[int, int] | None  # the answer's first and last token
    question: NotRequired["np.ndarray"]
    breaks: NotRequired[list[int]]  # the first token of each retrieved passage but the first
    mark: NotRequired[int]  # in pre-training instead: where in `ids` [QUESTION] stands


class WindowBatch(TextBatch[Array], Generic[Array]):
    allowed: Array  # (inputs, longest input): true where an answer may start or end
    marks: Array  # (inputs, questions); inputs with fewer questions repeat theirs


class SpanBatch(WindowBatch[Array], Generic[Array]):
    spans: Array  # (inputs, questions, 2)
    weights: Array  # (inputs, questions): each row sums to 1, and repeats get 0
    targets: NotRequired[Array]  # (inputs, 1, longest input, 2), in distillation
