"""OQMRC's and ReCO's lines, DuReader-yesno's, and our plain form."""

from collections.abc import Iterator, Set
from typing import Annotated, NamedTuple

from pydantic import AliasChoices, BeforeValidator, Field

from mrc_dist.errors import BadRecord
from mrc_dist.formats.fields import Form, Id, Text, cell_list, fields_of, generated_id, located
from mrc_dist.formats.records import CellText, Fields, Record, lines
from mrc_dist.tasks.files import Files, PredictionLine
from mrc_dist.tasks.opinion.schema import OpinionEval, OpinionPrediction, OpinionReference
from mrc_dist.tasks.opinion.statements import Statement, interpret, statement_of

PLAIN_OPTIONS = ("Yes", "No", "Depends")
SPELLINGS = {"true": "yes", "false": "no", "unidentified": "depends"}


class _Line(Form):
    id: Id | None = Field(None, validation_alias=AliasChoices("query_id", "q_id", "id"))
    question: str = Field(validation_alias=AliasChoices("question", "query"))
    passage: str = Field(validation_alias=AliasChoices("passage", "context"))
    answer: Text = ""
    options: Annotated[list[Text], BeforeValidator(lambda value: cell_list(value, "|"))] = Field(
        [], validation_alias=AliasChoices("options", "alternatives")
    )


class Question(NamedTuple):
    id: int | str
    question: str
    passage: str
    statement: Statement
    answer: str  # empty if unlabelled
    place: int  # of the answer among the file's options, from 1. For the audit alone.

    def reference(self) -> OpinionReference | None:
        if not self.answer:
            return None
        return {"answers": [self.answer], "options": self.statement.options}


def read_question(record: Record) -> Question:
    fields = fields_of(record)
    is_dureader = "answer" in fields and fields.keys() & {"yesno_answer", "documents"}
    if is_dureader and "passage" not in fields:  # its answer is the text to judge
        fields |= {"passage": fields["answer"], "answer": fields.get("yesno_answer", "")}
    line = _Line.read(fields)
    options = sorted({option.strip() for option in line.options} - {""})
    answer = line.answer.strip()
    if options:
        statement = interpret(line.question, options)
    else:
        options, answer = list(PLAIN_OPTIONS), SPELLINGS.get(answer.lower(), answer)
        statement = Statement(statement_of(line.question), list(options), "")
    if answer and answer not in options:
        answer = next((option for option in options if option.lower() == answer.lower()), "")
        if not answer:
            raise BadRecord(f"the answer is none of the options ({', '.join(options)})")
    cell = fields.get("passage", fields.get("context"))  # checking the line has lost its type
    passage = cell if isinstance(cell, CellText) else line.passage
    identifier = generated_id(line.question, passage) if line.id is None else line.id
    places = (n for n, option in enumerate(line.options, 1) if answer and option.strip() == answer)
    return Question(identifier, line.question, line.passage, statement, answer, next(places, 0))


class _PredictionLine(PredictionLine):
    id: Id = Field(validation_alias=AliasChoices("id", "query_id"))
    answer: Text = Field(validation_alias=AliasChoices("answer", "yesno_answer"))


class OpinionFiles(Files[OpinionEval, OpinionPrediction]):
    detection_order = 1
    answers_are_quoted = False
    submission_suffix = "txt"
    submission_line = rb"[^\s\d]*\d\S*\t[^\t\r\n]*"
    submits_empty_answers = False

    def passage_fields(self, passages: list[str]) -> Fields:
        return {"passage": "".join(passages)}

    def recognises(self, reference: Set[str], prediction: Set[str]) -> bool:
        telling = {"passage", "options", "alternatives", "yesno_answer"}
        return "class" in prediction or bool(reference & telling)

    def predictions(self, url: str) -> Iterator[tuple[Record, OpinionPrediction]]:
        for number, line in lines(url, "utf-8"):
            record = Record(url, f"line {number}", line, parsed=False)
            with located(record):
                if line.lstrip().startswith("{"):
                    parsed = _PredictionLine.read(record.value())
                    yield record, {"id": parsed.id, "answer": parsed.answer}
                elif len(cells := line.strip().split(None, 1)) == 2:
                    yield record, {"id": cells[0], "answer": cells[1]}
                else:
                    raise BadRecord("expected JSON, or an id, a tab and an option")

    def submission(self, example: OpinionEval, prediction: OpinionPrediction) -> bytes:
        cells = (" ".join(str(cell).split()) for cell in (prediction["id"], prediction["answer"]))
        return ("\t".join(cells) + "\n").encode(errors="replace")
