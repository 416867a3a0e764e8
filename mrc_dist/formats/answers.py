"""A record's `answers` or `answer`: texts or mappings, in a list, a mapping of lists or a cell."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, repeat

from pydantic import AliasChoices, Field

from mrc_dist.errors import BadRecord
from mrc_dist.formats.cells import spelled
from mrc_dist.formats.fields import Form, Text, in_field, plain_keys, unzipped
from mrc_dist.formats.records import CellText, Fields

_NUMBERS = re.compile(r"\[[-+\d\s.,\[\]]++(?<=\])")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


class Answer(Form):
    text: Text
    answer_start: int | None = Field(None, validation_alias=AliasChoices("answer_start", "start"))


class _AnswerList(Form):
    answers: list[Answer]


def answer_field(fields: Fields) -> str:
    return "answers" if "answers" in fields else "answer"


def answer_value(fields: Fields, name: str, passages: Sequence[str] = ()) -> object:
    """The field as JSON would hold it. The row shows if a cell such as [0, 1] is a text."""
    cell = fields.get(name)
    if not isinstance(cell, CellText):
        return cell
    with suppress(BadRecord):
        if spelled(cell) is cell:
            return str(cell)
    passage = " ".join(passages)
    if "".join(cell.split()) in "".join(passage.split()) and (name, cell) != ("answers", "[]"):
        return str(cell)
    is_numbers = name != "answers" and _NUMBERS.fullmatch(cell)
    if is_numbers and not set(_NUMBER.findall(cell)) <= set(_NUMBER.findall(passage)):
        return str(cell)
    with in_field(name):
        value = spelled(cell)
    is_quoted_json = name != "answers" and isinstance(value, dict) and "text" not in value
    return str(cell) if is_quoted_json and not passage else value


def read_answers(value: object, starts: object = None) -> list[Answer]:
    """`starts` are the offsets of plain texts: one for all of them, or a list."""
    items = unzipped(value, "text")
    if not isinstance(items, list | tuple):
        items = [] if items is None else [items]
    offsets = chain(starts, repeat(None)) if isinstance(starts, list) else repeat(starts)
    mappings = (
        item if isinstance(item, dict) else {"text": item, "answer_start": start}
        for item, start in zip(items, offsets, strict=False)
    )
    # A null keeps its place, since DuReader's opinions are given by answer.
    return _AnswerList.read({"answers": [plain_keys(m) or {"text": ""} for m in mappings]}).answers


def answer_texts(fields: Fields, name: str, passages: Sequence[str] = ()) -> list[str]:
    return [answer.text for answer in read_answers(answer_value(fields, name, passages))]
