"""Gives passages from a corpus to the records that have none."""

from collections.abc import Iterable, Iterator
from typing import Any

from mrc_dist.errors import BadRecord
from mrc_dist.formats.fields import cell_list, fields_of, generated_id
from mrc_dist.formats.records import Record
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.tasks.protocol import Preparer

_PASSAGE_FIELDS = ("context", "documents", "passage", "candidates")


def _squeezed(text: object) -> str:
    return "".join(str(text).lower().split())


def asks_only(record: Record) -> dict[str, Any] | None:
    """The fields of a record without passages, with an id that does not depend on any."""
    try:
        fields = fields_of(record)
    except BadRecord:  # reported, or skipped, when the record's turn comes
        return None
    if "question" not in fields or any(fields.get(key) for key in _PASSAGE_FIELDS):
        return None
    fields = {key: value for key, value in fields.items() if key not in _PASSAGE_FIELDS}
    named = fields.keys() & {"id", "question_id"}
    return fields if named else fields | {"id": generated_id(fields["question"], None)}


def with_passages(
    records: Iterable[Record], preparer: Preparer, corpus: Corpus
) -> Iterator[Record]:
    corpus.update()
    for record in records:
        if (fields := asks_only(record)) is None:
            yield record
            continue
        texts = [found.text for found in corpus.search(str(fields["question"]), preparer.retrieves)]
        answers = filter(
            None, map(_squeezed, cell_list(fields.get("answers", fields.get("answer", ""))))
        )
        held = [any(answer in _squeezed(text) for text in texts) for answer in answers]
        note = "retrieved: passages"
        if held and preparer.answers_are_text:
            note += " that hold the answer" if any(held) else " without the answer's very words"
        yield Record(record.file, record.place, fields | preparer.passage_fields(texts), note=note)
