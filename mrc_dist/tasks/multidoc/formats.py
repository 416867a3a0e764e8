"""DuReader's lines, raw or preprocessed, and SQuAD's form as one-document questions."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, Field

from mrc_dist import storage
from mrc_dist.errors import BadRecord
from mrc_dist.settings import Listed
from mrc_dist.tasks.fields import Form, Id, plain_keys
from mrc_dist.tasks.protocol import Reference
from mrc_dist.tasks.squad import SquadQuestion, unnested
from mrc_dist.text.files import Record, json_records

Texts = Annotated[list[str], Listed]
# Yes, No or Depends, however it was typed.
Opinions = Annotated[Texts, AfterValidator(lambda labels: [s.strip().title() for s in labels])]


class Document(Form):
    title: str = ""
    paragraphs: Texts
    is_selected: bool = False


class Question(Form):
    """What preprocessed files add is ignored: prediction must see the words that training saw."""

    question_id: Id = Field(validation_alias=AliasChoices("question_id", "id"))
    question: str
    documents: list[Document]
    question_type: Annotated[str, AfterValidator(lambda kind: kind.strip().upper())] = ""
    source: Annotated[str, AfterValidator(lambda source: source.strip().lower())] = ""
    answers: Texts = []
    yesno_answers: Opinions = []
    entity_answers: list[Texts] = []

    def reference(self) -> Reference | None:
        if not any(answer.strip() for answer in self.answers):
            return None
        return {
            "answers": self.answers,
            "yesno": self.yesno_answers,
            "entities": sorted({entity for group in self.entity_answers for entity in group}),
            "type": self.question_type,
            "source": self.source,
        }


def records(url: str, encoding: str) -> Iterator[Record]:
    return unnested(json_records(url, encoding))


def source_of(url: str) -> str:
    """DuReader's lines do not say where they came from; the names of its files do."""
    return next((s for s in ("search", "zhidao") if s in storage.name(url).lower()), "")


def read_question(record: Record, counts: Counter[str]) -> tuple[Question, tuple[int, int] | None]:
    """The question and, if the file marks it, where the answer stands in its one paragraph."""
    value = record.value()
    fields: dict[str, Any] = plain_keys(value) if isinstance(value, dict) else {}
    if "context" in fields and "documents" not in fields and "qas" not in fields:
        squad = SquadQuestion.read(fields)
        question = Question(
            question_id=squad.id,
            question=squad.question,
            documents=[Document(paragraphs=[squad.context])],
            answers=squad.answer_texts,
        )
        return question, squad.locate(counts)
    if not fields.keys() & {"question", "documents"}:
        raise BadRecord(
            "this is neither DuReader's form (question_id, question, documents) nor SQuAD's"
        )
    question = Question.read(fields)
    question.source = question.source or source_of(record.file)
    return question, None
