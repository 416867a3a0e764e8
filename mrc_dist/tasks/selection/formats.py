"""WikiQA's two forms, InsuranceQA's, and rows of question, answer and label.

Each gives one record a question, with all its candidates. Rows are grouped in memory.
"""

import heapq
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
from pydantic import AliasChoices, BeforeValidator, Field

from mrc_dist import storage
from mrc_dist.errors import BadRecord
from mrc_dist.formats import tables
from mrc_dist.formats.fields import Form, Id, Texts, fields_of, generated_id
from mrc_dist.formats.records import Record, lines
from mrc_dist.tasks.protocol import Reference
from mrc_dist.tasks.selection import insuranceqa

POOL = 500
_LABELS = {"": None} | dict.fromkeys(["1", "true", "yes", "是"], True)
_LABELS |= dict.fromkeys(["0", "false", "no", "否"], False)


def _label(value: Any) -> bool | None:
    text = str("" if value is None else value).strip().lower()
    with suppress(ValueError):
        text = f"{float(text):g}"
    if text not in _LABELS:
        raise ValueError("should be 1 or 0")
    return _LABELS[text]


Label = Annotated[bool | None, BeforeValidator(_label)]


def _labels(value: Any) -> Any:
    return value.strip("[]").split(",") if isinstance(value, str) else value


class Question(Form):
    id: Id | None = None
    question: str
    candidates: Texts
    labels: Annotated[list[Label], BeforeValidator(_labels)] = []
    missed: list[str] = []  # right answers that are not among the candidates

    def reference(self) -> Reference | None:
        right = [text for text, label in zip(self.candidates, self.labels, strict=False) if label]
        if not right + self.missed:
            return None
        return {"answers": right + self.missed, "labels": [bool(one) for one in self.labels]}


class _Row(Form):
    id: Id | None = Field(None, validation_alias=AliasChoices("questionid", "question_id", "qid"))
    question: str
    answer: Texts = Field(validation_alias=AliasChoices("answer", "sentence", "answers"))
    label: Label = None


def read_question(record: Record) -> Question:
    question = Question.read(fields_of(record))
    if len(question.labels) not in (0, len(question.candidates)):
        raise BadRecord("there should be as many labels as candidates")
    if None in question.labels and set(question.labels) != {None}:
        raise BadRecord("some of this question's candidates have a label, and some have none")
    if question.id is None:
        question.id = generated_id(question.question)
    return question


def records(url: str, encoding: str, columns: Mapping[str, str]) -> Iterator[Record]:
    first = insuranceqa.first_line(url, encoding)
    if insuranceqa.is_coded(first):
        return _with_pools(insuranceqa.records(url))
    if first.rstrip().split("\t")[2:] in (["0"], ["1"]):
        return grouped(_headless(url, encoding))
    return grouped(tables.records(url, encoding, columns))


def _headless(url: str, encoding: str) -> Iterator[Record]:
    for number, line in lines(url, encoding):
        cells = line.rstrip().split("\t")
        body: Any = BadRecord("expected a question, an answer and a label, with tabs between")
        if len(cells) == 3:
            body = dict(zip(("question", "answer", "label"), cells, strict=True))
        yield Record(url, f"line {number}", body)


def grouped(rows: Iterable[Record]) -> Iterator[Record]:
    """Rows without a label column are an FAQ: each is right. Whole questions pass unchanged."""
    questions: dict[Any, Record] = {}
    for number, record in enumerate(rows):
        try:
            fields = fields_of(record)
            row = None if "candidates" in fields else _Row.read(fields)
            if row and not all(answer.strip() for answer in row.answer):
                raise BadRecord("the answer is empty")
        except BadRecord as error:
            questions[number,] = record._replace(body=error, parsed=True)
            continue
        if row is None:
            questions[number,] = record
            continue
        new: dict[str, Any] = {
            "id": row.id,
            "question": row.question,
            "candidates": [],
            "labels": [],
        }
        note = "" if "label" in fields else "read as an FAQ, since there is no column `label`"
        key = row.question if row.id is None else row.id
        body = questions.setdefault(key, Record(record.file, record.place, new, note=note)).body
        body["candidates"] += row.answer
        body["labels"] += [row.label if "label" in fields else True] * len(row.answer)
        if row.id is None:  # a plain `id` may be the row's or the question's
            own = fields.get("id")
            body["id"] = own if body.setdefault("first_id", own) == own else None
        body["open"] = "label" not in fields
    return _with_pools(list(questions.values()))


def _with_pools(questions: list[Record]) -> Iterator[Record]:
    """An `open` question has only right answers. Other such questions' answers join them."""

    def is_open(record: Record) -> bool:
        return isinstance(record.body, dict) and bool(record.body.get("open"))

    texts = sorted({text for r in filter(is_open, questions) for text in r.body["candidates"]})
    hashes = np.array([int(storage.fingerprint(text), 16) for text in texts], np.uint64)
    for record in questions:
        if is_open(record):
            right = list(dict.fromkeys(record.body["candidates"]))
            # By the pair's hash, so the order of rows does not matter and new rows change little.
            odd = np.uint64(int(storage.fingerprint(record.body["question"]), 16) | 1)
            others = (texts[n] for n in (hashes * odd).argsort()[: max(POOL, len(right))])
            wrong = [text for text in others if text not in right][: max(POOL - len(right), 0)]
            labels = [True] * len(right) + [False] * len(wrong)
            record = record._replace(
                body=record.body | {"candidates": right + wrong, "labels": labels}
            )
        yield record


def some(texts: Iterable[str], question: str, count: int) -> list[str]:
    """Distinct ones, chosen and ordered by a hash, never by their place."""

    def order(text: str) -> tuple[int, str]:
        return zlib.crc32((text + question).encode(errors="replace")), text

    return heapq.nsmallest(count, set(texts), order)
