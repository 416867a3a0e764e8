"""Gives passages from a corpus to the records that have none."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import tee
from typing import Protocol, cast

from mrc_dist.documents.passages import Passage
from mrc_dist.errors import BadRecord
from mrc_dist.formats.answers import answer_field, answer_texts, answer_value
from mrc_dist.formats.characters import folded
from mrc_dist.formats.fields import fields_of, generated_id
from mrc_dist.formats.locating import holds
from mrc_dist.formats.records import CellText, Fields, Record, Retrieved

PASSAGE_FIELDS = ("context", "documents", "passage", "candidates")
_OWN_PASSAGE = "not retrieved: the row has a passage of its own, so the corpus was not used"

SearchEach = Callable[[Iterable[str]], Iterator[list[Retrieved]]]  # questions to their passages


class PassageForm(Protocol):
    """How a task's records hold passages."""

    answers_are_quoted: bool

    def passage_fields(self, passages: list[str]) -> Fields: ...

    def place_fields(self, passages: list[str], number: int, start: int) -> Fields: ...

    def as_asked(self, record: Record) -> Record: ...


def _is_empty(value: object) -> bool:
    return value in (None, "", [], {}) or (isinstance(value, CellText) and value == "[]")


def without_passages(record: Record) -> Fields | None:
    """The fields of a record that has no passages, with an id that does not depend on any."""
    try:
        fields = fields_of(record)
        if "question" not in fields or not all(_is_empty(fields.get(k)) for k in PASSAGE_FIELDS):
            return None
        # Its answer's cell is read before it gets any, since `mrc evaluate` retrieves nothing.
        if (name := answer_field(fields)) in fields:
            cell, fields[name] = fields[name], answer_value(fields, name)
            if isinstance(cell, CellText) and fields[name] == []:
                fields["is_impossible"] = True
    except BadRecord:  # reported, or skipped, when the record is converted
        return None
    fields = {key: value for key, value in fields.items() if key not in PASSAGE_FIELDS}
    has_id = fields.keys() & {"id", "question_id"}
    return fields if has_id else fields | {"id": generated_id(fields["question"], None)}


def with_found(
    records: Iterable[Record], search: SearchEach, form: PassageForm
) -> Iterator[Record]:
    """A record that has passages asks for nothing, but keeps its turn: the search reads ahead."""
    rows, ahead = tee((record, without_passages(record)) for record in map(form.as_asked, records))
    found = search(str(fields["question"]) if fields else "" for _, fields in ahead)
    for (record, fields), retrieved in zip(rows, found, strict=True):
        if fields is None:
            yield record._replace(note=record.note or _OWN_PASSAGE)
        else:
            yield with_retrieved(record, fields, retrieved, form)


def with_retrieved(
    record: Record, fields: Fields, retrieved: list[Retrieved], form: PassageForm
) -> Record:
    """The record with those passages. `fields` is what `without_passages` gave."""
    texts = [as_passage(one).text for one in retrieved]
    answers = []
    with suppress(BadRecord):
        given = answer_texts(fields, answer_field(fields))
        answers = [answer for answer in given if folded(answer)]
    note = "retrieved: passages"
    if answers and form.answers_are_quoted:
        hit = any(holds(text, answer) for text in texts for answer in answers)
        note += " that hold the answer" if hit else " without the answer's very words"
    fields = fields | form.passage_fields(texts)
    return Record(record.file, record.place, fields, note=note, retrieved=retrieved)


def as_retrieved(passage: Passage) -> Retrieved:
    return cast(Retrieved, passage._asdict())


def as_passage(retrieved: Retrieved) -> Passage:
    fields = cast(Fields, retrieved)
    return Passage(**{name: fields[name] for name in Passage._fields if name in fields})
