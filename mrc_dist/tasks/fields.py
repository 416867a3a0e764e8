"""Checks the fields of a record against a typed form, and says plainly what is wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from mrc_dist.errors import BadRecord, UserError
from mrc_dist.text.files import Record

_EXPECTED = {
    "list_type": "should be a list",
    "model_type": "should be a JSON object",
    "string_type": "should be text",
    "missing": "is missing",
}


def _identifier(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, int | str) or value == "":
        raise ValueError("should be text or a whole number")
    return value


Id = Annotated[int | str, BeforeValidator(_identifier)]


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
    return {str(key).strip().lower(): value for key, value in fields.items() if value is not None}


@contextmanager
def located(record: Record) -> Iterator[None]:
    """Turn a BadRecord into an error that names the file and the line."""
    try:
        yield
    except BadRecord as error:
        raise UserError(f"{record.where}: {error}.") from None
