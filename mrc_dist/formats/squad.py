"""Questions on one context: SQuAD's form (DRCD's too), CMRC's, MRQA's, and plain rows."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Annotated, Self

from pydantic import BeforeValidator

from mrc_dist.errors import BadRecord
from mrc_dist.formats.answers import Answer, answer_field, answer_value, read_answers
from mrc_dist.formats.cells import spelled
from mrc_dist.formats.fields import Form, Id, generated_id, in_field, plain_keys, unzipped
from mrc_dist.formats.locating import locate_answer
from mrc_dist.formats.records import CellText, Fields, Record
from mrc_dist.formats.rows import peek, read_rows

FORM_FIELDS = {"header", "paragraphs", "qas", "context"}  # a first record has one of these
_SPLINTER_SUFFIX = " [MASK]."  # ends each question in Splinter's few-shot files
_CMRC_NAMES = {"query_id": "id", "query_text": "question"}


def _spans(value: object) -> object:
    """Pairs, which the hub stores as a list of starts and one of ends."""
    spans = unzipped(value, "start")
    if not isinstance(spans, list):
        return spans
    return [(one.get("start"), one.get("end")) if isinstance(one, dict) else one for one in spans]


class _DetectedAnswer(Form):
    text: str
    char_spans: Annotated[list[tuple[int, int]], BeforeValidator(_spans)]  # ends are inclusive


class SquadQuestion(Form):
    id: Id
    question: str
    context: str
    answers: list[Answer] = []
    # MRQA's spans: trained on, but not scored against.
    detected_answers: Annotated[
        list[_DetectedAnswer], BeforeValidator(lambda value: unzipped(spelled(value), "text") or [])
    ] = []
    is_impossible: bool = False
    presumed_impossible: bool = False  # for no other reason than an empty list of answers

    @classmethod
    def read(cls, value: object) -> Self:
        if not isinstance(value, dict):
            return super().read(value)
        fields = plain_keys(value)
        name = answer_field(fields)
        given = answer_value(fields, name, [str(fields.get("context", ""))])
        answers = read_answers(given, _starts(fields))
        if fields.get("is_impossible") == "":
            del fields["is_impossible"]
        if isinstance(given, dict) and plain_keys(given).get("text") == []:  # the hub's SQuAD 2.0
            fields.setdefault("is_impossible", True)
        ids = (fields[key] for key in ("qid", "question_id") if fields.get(key, "") != "")
        if "id" not in fields:
            fields["id"] = next(ids, generated_id(fields.get("question"), fields.get("context")))
        question = super().read(fields | {"answers": answers, "presumed_impossible": False})
        # A table's repeated columns also come as a list, which is empty until they are filled in.
        is_row = isinstance(fields["question"], CellText) and given is fields.get(name)
        is_list = isinstance(given, list) and not is_row
        if is_list and not (question.answer_texts or question.is_impossible):
            question.is_impossible = question.presumed_impossible = True
        return question

    @property
    def answer_texts(self) -> list[str]:
        texts = (answer.text for answer in self.answers if answer.text.strip())
        return list(dict.fromkeys(texts))

    @property
    def states_offset(self) -> bool:
        return bool(self._marked()) or any(one.answer_start is not None for one in self.answers)

    def locate(self, counts: Counter[str]) -> tuple[int, int] | None:
        """Start and exclusive end of the first answer that the context holds."""
        answers = [(answer.text, answer.answer_start) for answer in self.answers]
        return locate_answer(self.context, [*self._marked(), *answers], counts)

    def _marked(self) -> list[tuple[str, int]]:
        """MRQA's first span, which may differ from its text in case or spacing."""
        answer = next((answer for answer in self.detected_answers if answer.char_spans), None)
        if answer is None:
            return []
        start, end = answer.char_spans[0]
        in_context = self.context[start : end + 1]
        same = "".join(in_context.lower().split()) == "".join(answer.text.lower().split())
        return [(in_context if same else answer.text, start)]


def _starts(fields: Fields) -> object:
    """The offsets in a field of their own. One that is called `start` may mean anything else."""
    if "answer_start" not in fields and re.fullmatch(r"\d+(\.0)?", str(fields.get("start"))):
        return fields["start"]
    with in_field("answer_start"):
        starts = spelled(fields.get("answer_start"))
    return None if starts == "" else starts


def records(url: str, encoding: str, columns: Mapping[str, str]) -> Iterator[Record]:
    """One record a question, with its context. Files of other forms pass unchanged."""
    rest = read_rows(url, encoding, columns)
    for first in rest:
        fields = peek(first._replace(renames={}))
        if not fields:  # a damaged first line does not tell the form
            yield first
        elif "question" in fields or not fields.keys() & {"header", "paragraphs", "qas"}:
            yield from chain([first], rest)
        else:  # MRQA's files may begin with a header
            for record in chain([first], rest) if fields.keys() & {"paragraphs", "qas"} else rest:
                yield from _questions(record)


def _questions(record: Record) -> Iterator[Record]:
    """Those of an article or a paragraph."""
    fields = peek(record)
    name, key = ("qas", "question") if "qas" in fields else ("paragraphs", "context")
    parts = unzipped(fields.get(name), key)
    if not fields:
        yield record
    elif not isinstance(parts, list):
        cause = "expected a list of paragraphs, or of qas, as in the file's first record"
        yield Record(record.file, record.place, BadRecord(cause))
    else:
        context = fields.get("context", fields.get("context_text"))
        within = record.place + ("." if record.place.endswith("]") else ", ") + name
        for number, part in enumerate(parts):
            inner = record._replace(place=f"{within}[{number}]", body=part, parsed=True)
            if name == "paragraphs":
                yield from _questions(inner)
            else:
                yield Record(record.file, inner.place, _question(inner, context))


def _question(record: Record, context: object) -> object:
    if not (fields := peek(record)):
        return record.body
    fields = {ours: fields[cmrc] for cmrc, ours in _CMRC_NAMES.items() if cmrc in fields} | fields
    fields.pop("question_tokens", None)
    if "qid" in fields:
        fields["id"] = fields["qid"]  # the id that MRQA's official scorer uses
    if isinstance(fields.get("question"), str):
        fields["question"] = fields["question"].removesuffix(_SPLINTER_SUFFIX)
    return fields | {"context": context}
