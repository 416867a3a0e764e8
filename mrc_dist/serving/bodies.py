"""The JSON that requests hold, and what is wrong with it in words."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

MOST_QUESTIONS = 1000

Top = Annotated[int, Field(ge=1, le=100, description="How many different answers, at most.")]
Precision = Annotated[
    float | None,
    Field(
        gt=0,
        lt=1,
        description="Withhold answers, so that about this share of the rest is right. It needs a "
        "calibrated model. By default, the server's --precision.",
    ),
]

Folders = Annotated[
    list[Annotated[str, Field(min_length=1)]] | None,
    Field(
        min_length=1,
        max_length=100,
        description="Search only these of the served folders or files.",
    ),
]

_MESSAGES = {"missing": "is missing", "model_attributes_type": "should be a JSON object"}


def _not_blank(question: str) -> str:
    if not question.strip():
        raise ValueError("is empty")
    return question


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


Question = Annotated[str, AfterValidator(_not_blank)]


class Ask(_Body):
    question: Question
    folders: Folders = None
    top: Top = 3
    precision: Precision = None
    min_probability: float | None = Field(
        None, ge=0, le=1, description="Leave out less probable answers."
    )
    mark: bool = Field(
        False,
        description="Give each answer and its evidence `marked`: the text before, in and after the "
        "span. Give each place a `name` and a `link`.",
    )


class Predict(_Body):
    questions: list[Any] = Field(
        description=f"Up to {MOST_QUESTIONS:,} records of the model's task. Where the server has "
        "documents, a record may be just its question.",
        examples=[[{"question": "How long is the warranty?", "context": "It lasts two years."}]],
    )
    top: Top | None = None
    precision: Precision = None
    folders: Folders = None


class Search(_Body):
    question: Question
    folders: Folders = None


class Around(_Body):
    file: str
    start: int


class Feedback(_Body):
    question: Annotated[Question, Field(max_length=30_000)]  # what a cell holds in Excel
    answer: str | None = Field(description="A document's own text, or null if there is none.")
    file: str | None = None
    start: int | None = Field(None, description="Its place in the file, or any in its passage.")


class Refusal(BaseModel):
    detail: str


def fault_in_words(fault: Mapping[str, Any]) -> str:
    """For one of FastAPI's validation errors."""
    _, *path = fault["loc"]
    if fault["type"] == "json_invalid":
        return f"The body is not JSON ({fault['ctx']['error']}, at character {path[0]})."
    subject = f"The field {path[0]}" if path else "The body"
    if fault["type"] == "extra_forbidden":
        return f"{subject} is unknown."
    message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{subject} {_MESSAGES.get(fault['type'], message)}."
