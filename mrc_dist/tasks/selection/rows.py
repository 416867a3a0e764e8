"""The fields of a question with its candidates, and of a row with one of them."""

from contextlib import suppress
from typing import Annotated

from pydantic import AliasChoices, BeforeValidator, Field

from mrc_dist.formats.cells import spelled
from mrc_dist.formats.fields import Form, Id, Texts
from mrc_dist.tasks.selection.schema import SelectionReference

ANSWER_FIELDS = ("answer", "sentence", "answers")
_LABELS = {"": None} | dict.fromkeys(["1", "true", "yes", "是"], True)
_LABELS |= dict.fromkeys(["0", "false", "no", "否"], False)


def _label(value: object) -> bool | None:
    text = str("" if value is None else value).strip().lower()
    with suppress(ValueError):
        text = f"{float(text):g}"
    if text not in _LABELS:
        raise ValueError("should be 1 or 0")
    return _LABELS[text]


_IsRight = Annotated[bool | None, BeforeValidator(_label)]


def _labels(value: object) -> object:
    labels = spelled(value)
    return labels.strip("[]").split(",") if isinstance(labels, str) else labels


class Question(Form):
    id: Id = ""  # `read_question` generates one if it is absent
    question: str
    candidates: Texts
    labels: Annotated[list[_IsRight], BeforeValidator(_labels)] = []
    missed: list[str] = []  # right answers that are not among the candidates

    def reference(self) -> SelectionReference | None:
        right = [text for text, label in zip(self.candidates, self.labels, strict=False) if label]
        if not right + self.missed:
            return None
        return {"answers": right + self.missed, "labels": [bool(one) for one in self.labels]}


class Row(Form):
    id: Id | None = Field(None, validation_alias=AliasChoices("questionid", "question_id", "qid"))
    question: str
    label: _IsRight = None
