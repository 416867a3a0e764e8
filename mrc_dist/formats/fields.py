"""Checks the fields of a record against a typed form, and says plainly what is wrong."""

import ast
import json
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from mrc_dist import storage
from mrc_dist.errors import BadRecord, UserError
from mrc_dist.formats.records import LONGEST_RECORD, Record, field_name

DEEPEST = 32
GENERATED = "auto-"
_TOO_LONG = f"the record has more than {LONGEST_RECORD:,} characters"
_EXPECTED = {
    "list_type": "should be a list",
    "model_type": "should be a JSON object",
    "string_type": "should be text",
    "missing": "is missing",
}


def _identifier(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, bool) or not isinstance(value, int | str) or value == "":
        raise ValueError("should be text or a whole number")
    return value


Id = Annotated[int | str, BeforeValidator(_identifier)]
Texts = Annotated[list[str], BeforeValidator(lambda value: cell_list(value))]


class Form(BaseModel):
    """Field names match in any letter case. Null fields count as absent; others are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _plain_keys(cls, value: Any) -> Any:
        return plain_keys(value) if isinstance(value, dict) else value

    @classmethod
    def read(cls, value: Any) -> Self:
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            fault = error.errors()[0]
            path = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in fault["loc"])
            subject = f"the field {path[1:]}" if path else "the record"
            said = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
            raise BadRecord(f"{subject} {_EXPECTED.get(fault['type'], said)}") from None


def plain_keys(fields: dict[Any, Any]) -> dict[str, Any]:
    return {field_name(key): value for key, value in fields.items() if value is not None}


def fields_of(record: Record) -> dict[str, Any]:
    """A record's fields under their plain names, once it is known to be within the limits."""
    if not record.parsed and len(record.body) > 6 * LONGEST_RECORD:  # as JSON escapes
        raise BadRecord(_TOO_LONG)
    value = record.value()
    if not isinstance(value, dict):
        raise BadRecord("the record should be a JSON object")
    fields = plain_keys(value)
    # DuReader's preprocessed files add a word list for every text.
    read = [v for k, v in fields.items() if not k.startswith("segmented")]
    if _characters(read, DEEPEST) > LONGEST_RECORD:
        raise BadRecord(_TOO_LONG)
    return fields


def _characters(values: Iterable[Any], depth: int) -> int:
    if not depth:
        raise BadRecord(f"the record is nested more than {DEEPEST} deep")
    total = 0
    for value in values:
        if isinstance(value, dict):
            value = [v for k, v in value.items() if not str(k).startswith("segmented")]
        total += _characters(value, depth - 1) if isinstance(value, list) else len(str(value))
    return total


def cell_list(value: Any, separator: str | None = None) -> Any:
    """A list, which a table's cell gives as JSON, as one item, or with `separator` between."""
    if isinstance(value, str):
        if value.startswith("[") and value.endswith("]"):
            for parse in (json.loads, ast.literal_eval):  # pandas writes Python's form
                with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                    items = list(parse(value))
                    if not re.fullmatch(r"\[\d+\]", value):  # a citation is text
                        return items
        return value.split(separator) if separator else [value]
    return value if isinstance(value, list) else [value]


def generated_id(*texts: Any) -> str:
    """For a record without one. It follows from the content, so new rows change no old id."""
    return GENERATED + storage.fingerprint(texts)


def distinct(identifier: int | str, seen: Container[str]) -> int | str:
    """A row without an id may stand twice. Its second id then ends in -2."""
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
