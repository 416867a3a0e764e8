"""Checks the fields of a record against a typed form, and says plainly what is wrong."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from mrc_dist.errors import BadRecord, UserError
from mrc_dist.formats.cells import spelled
from mrc_dist.formats.records import LONGEST_RECORD, CellText, Fields, Record, field_name
from mrc_dist.store import storage

_MAX_DEPTH = 32
GENERATED = "auto-"  # begins the ids that we make up
_TOO_LONG = f"the record has more than {LONGEST_RECORD:,} characters"
_CITATION = re.compile(r"\[\d+\]")
# Word lists that DuReader and MRQA add for every text. They are never read.
_NEVER_READ = ("segmented", "context_tokens", "question_tokens")
_MESSAGES = {
    "list_type": "should be a list",
    "model_type": "should be a JSON object",
    "string_type": "should be text",
    "missing": "is missing",
}


def _identifier(value: object) -> int | str:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, bool) or not isinstance(value, int | str) or value == "":
        raise ValueError("should be text or a whole number")
    return value


Id = Annotated[int | str, BeforeValidator(_identifier)]
Text = Annotated[str, BeforeValidator(lambda one: str(one) if isinstance(one, bool) else one)]
Texts = Annotated[list[Text], BeforeValidator(lambda value: cell_list(value))]


class Form(BaseModel):
    """Field names match in any letter case. Null fields and unknown ones are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _plain_keys(cls, value: object) -> object:
        return plain_keys(value) if isinstance(value, dict) else value

    @classmethod
    def read(cls, value: object) -> Self:
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            first = error.errors()[0]
            path = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in first["loc"])
            subject = f"the field {path[1:]}" if path else "the record"
            message = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
            raise BadRecord(f"{subject} {_MESSAGES.get(first['type'], message)}") from None


def plain_keys(fields: Fields) -> Fields:
    """Without the nulls. Rows from pandas have NaN for those, and numpy's arrays for lists."""
    return {
        field_name(key): value.tolist() if hasattr(value, "tolist") else value
        for key, value in fields.items()
        if value is not None and not (isinstance(value, float) and math.isnan(value))
    }


def fields_of(record: Record) -> Fields:
    """A record's fields under their plain names. Raises BadRecord if it is too long or deep."""
    if not record.parsed and len(record.body) > 6 * LONGEST_RECORD:  # an escape, \uXXXX, takes 6
        raise BadRecord(_TOO_LONG)
    value = record.value()
    if not isinstance(value, dict):
        raise BadRecord("the record should be a JSON object")
    fields = plain_keys(value)
    if _count_characters(fields) > LONGEST_RECORD:
        raise BadRecord(_TOO_LONG)
    return fields


def _count_characters(value: object, depth: int = 1) -> int:
    if isinstance(value, dict):
        value = [item for key, item in value.items() if not str(key).startswith(_NEVER_READ)]
    if not isinstance(value, list):
        return len(str(value))
    if depth > _MAX_DEPTH:
        raise BadRecord(f"the record is nested more than {_MAX_DEPTH} deep")
    return sum([len(v) if isinstance(v, str) else _count_characters(v, depth + 1) for v in value])


def cell_list(value: object, separator: str | None = None) -> list[Any]:
    """A field as a list: its own, the one in its cell, items with `separator` between, or one."""
    items = value if isinstance(value, str) and _CITATION.fullmatch(value) else spelled(value)
    if isinstance(items, list | tuple):
        return list(items)
    return value.split(separator) if separator and isinstance(value, str) else [value]


def unzipped(value: object, key: str) -> object:
    """The hub stores a list of mappings as one mapping of lists, among which is `key`."""
    columns = plain_keys(value) if isinstance(value, dict) else {}
    if not isinstance(columns.get(key), list):
        return value
    lists = {name: items for name, items in columns.items() if isinstance(items, list)}
    return [dict(zip(lists, row, strict=True)) for row in zip_longest(*lists.values())]


@contextmanager
def in_field(name: str) -> Iterator[None]:
    """Give its subject to the cause why a cell cannot be read."""
    try:
        yield
    except BadRecord as error:
        raise BadRecord(f"the field {name} {error}") from None


def generated_id(*texts: object) -> str:
    """An id for a record without one: a hash of its content, so new rows change no old id."""
    return GENERATED + storage.fingerprint(_bare(texts))


def _bare(value: object) -> object:
    """A cell's id depends on neither the spaces around it nor its line ends."""
    if isinstance(value, list | tuple):
        return [_bare(item) for item in value]
    if isinstance(value, CellText):
        return value.replace("\r\n", "\n").replace("\r", "\n").strip()
    return value


class Ids:
    """The ids of the questions read so far."""

    def __init__(self) -> None:
        self._times: Counter[str] = Counter()

    def add(self, identifier: int | str) -> int | str:
        """Equal rows get the same generated id, so the second gets the suffix -2, and so on."""
        given = unique = str(identifier)
        if given in self._times and not given.startswith(GENERATED):
            raise BadRecord(f"an earlier record has the same id ({identifier})")
        while unique in self._times:
            self._times[given] += 1
            unique = f"{given}-{self._times[given]}"
        self._times[unique] = 1
        return identifier if unique == given else unique


@contextmanager
def located(record: Record) -> Iterator[None]:
    """Turn a BadRecord into an error that names the file and the line."""
    try:
        yield
    except BadRecord as error:
        raise UserError(f"{record.where}: {error}.") from None
