"""Checks the fields of a record against a typed form, and says plainly what is wrong."""

import ast
import json
import re
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from mrc_dist import storage
from mrc_dist.errors import BadRecord, UserError
from mrc_dist.formats.records import LONGEST_RECORD, Fields, Record, field_name

_MAX_DEPTH = 32
GENERATED = "auto-"  # begins the ids that we make up
_TOO_LONG = f"the record has more than {LONGEST_RECORD:,} characters"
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
Texts = Annotated[list[str], BeforeValidator(lambda value: cell_list(value))]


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
    return {field_name(key): value for key, value in fields.items() if value is not None}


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
        # DuReader's preprocessed files add a word list for every text. Those are never read.
        value = [item for key, item in value.items() if not str(key).startswith("segmented")]
    if not isinstance(value, list):
        return len(str(value))
    if depth > _MAX_DEPTH:
        raise BadRecord(f"the record is nested more than {_MAX_DEPTH} deep")
    return sum(_count_characters(item, depth + 1) for item in value)


def cell_list(value: object, separator: str | None = None) -> list[Any]:
    """A field as a list. A table's cell holds JSON, items with `separator` between, or one item."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    is_citation = re.fullmatch(r"\[\d+\]", value)
    if value.startswith("[") and value.endswith("]") and not is_citation:
        for parse in (json.loads, ast.literal_eval):  # pandas writes Python's form
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return list(parse(value))
    return value.split(separator) if separator else [value]


def generated_id(*texts: object) -> str:
    """An id for a record without one: a hash of its content, so new rows change no old id."""
    return GENERATED + storage.fingerprint(texts)


def distinct(identifier: int | str, seen: Container[str]) -> int | str:
    """Equal rows get the same generated id, so the second gets the suffix -2, and so on."""
    if not str(identifier).startswith(GENERATED):
        return identifier
    numbered = chain([str(identifier)], (f"{identifier}-{number}" for number in count(2)))
    return next(candidate for candidate in numbered if candidate not in seen)


@contextmanager
def located(record: Record) -> Iterator[None]:
    """Turn a BadRecord into an error that names the file and the line."""
    try:
        yield
    except BadRecord as error:
        raise UserError(f"{record.where}: {error}.") from None
