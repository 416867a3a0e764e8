"""OQMRC's and ReCO's lines, DuReader-yesno's, and our plain form."""

from typing import Annotated, Any, NamedTuple

from pydantic import AliasChoices, BeforeValidator, Field

from mrc_dist.errors import BadRecord
from mrc_dist.formats.fields import Form, Id, cell_list, fields_of, generated_id
from mrc_dist.formats.records import Record
from mrc_dist.tasks.opinion.statements import Statement, interpret, statement_of
from mrc_dist.tasks.protocol import Reference

PLAIN_OPTIONS = ("Yes", "No", "Depends")
_SPELLINGS = {"true": "yes", "false": "no", "unidentified": "depends"}


def _options(value: Any) -> Any:
    return cell_list(value, separator="|")


class _Line(Form):
    id: Id | None = Field(None, validation_alias=AliasChoices("query_id", "q_id", "id"))
    question: str = Field(validation_alias=AliasChoices("question", "query"))
    passage: str = Field(validation_alias=AliasChoices("passage", "context"))
    answer: str = ""
    options: Annotated[list[str], BeforeValidator(_options)] = Field(
        [], validation_alias=AliasChoices("options", "alternatives")
    )


class Question(NamedTuple):
    id: int | str
    question: str
    passage: str
    statement: Statement
    answer: str  # empty if unlabelled
    place: int  # of the answer among the file's options, from 1. For the audit alone.

    def reference(self) -> Reference | None:
        return (
            {"answers": [self.answer], "options": self.statement.options} if self.answer else None
        )


def read_question(record: Record) -> Question:
    fields = fields_of(record)
    if (
        "passage" not in fields
        and "answer" in fields
        and fields.keys() & {"yesno_answer", "documents"}
    ):
        fields |= {"passage": fields["answer"], "answer": fields.get("yesno_answer", "")}
    if isinstance(fields.get("answer"), bool):
        fields["answer"] = str(fields["answer"])
    line = _Line.read(fields)
    options = sorted({option.strip() for option in line.options} - {""})
    answer = line.answer.strip()
    if options:
        statement = interpret(line.question, options)
    else:
        options, answer = list(PLAIN_OPTIONS), _SPELLINGS.get(answer.lower(), answer)
        statement = Statement(statement_of(line.question), list(options), "")
    if answer and answer not in options:
        answer = next((option for option in options if option.lower() == answer.lower()), "")
        if not answer:
            raise BadRecord(f"the answer is none of the options ({', '.join(options)})")
    identifier = generated_id(line.question, line.passage) if line.id is None else line.id
    places = (n for n, option in enumerate(line.options, 1) if answer and option.strip() == answer)
    return Question(identifier, line.question, line.passage, statement, answer, next(places, 0))
