"""DuReader's lines, raw or preprocessed, and SQuAD's form as one-document questions."""

from collections import Counter
from typing import Annotated

from pydantic import AfterValidator, AliasChoices, Field

from mrc_dist import storage
from mrc_dist.errors import BadRecord
from mrc_dist.formats.fields import Form, Id, Texts, cell_list, fields_of, generated_id
from mrc_dist.formats.records import Record
from mrc_dist.formats.squad import SquadQuestion
from mrc_dist.tasks.protocol import Reference

MOST_DOCUMENTS = 1000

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
    answers: Texts = Field([], validation_alias=AliasChoices("answers", "answer"))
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


def source_of(url: str) -> str:
    """DuReader's lines do not say where they came from; the names of its files do."""
    return next((s for s in ("search", "zhidao") if s in storage.name(url).lower()), "")


def read_question(record: Record, counts: Counter[str]) -> tuple[Question, tuple[int, int] | None]:
    """The question and, if the file marks it, where the answer stands in its one paragraph."""
    fields = fields_of(record)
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
            "this is neither DuReader's form (question, documents) nor SQuAD's (question, context)"
        )
    if "documents" not in fields:
        raise BadRecord("the field documents is missing (give it or context, or name a corpus)")
    documents = cell_list(fields["documents"])
    if len(documents) > MOST_DOCUMENTS:
        raise BadRecord(f"the record has more than {MOST_DOCUMENTS:,} documents")
    fields["documents"] = [{"paragraphs": [d]} if isinstance(d, str) else d for d in documents]
    if not fields.keys() & {"question_id", "id"}:
        fields["id"] = generated_id(fields.get("question"), documents)
    question = Question.read(fields)
    question.source = question.source or source_of(record.file)
    return question, None
