"""Rows that name where a corpus answers them, as one record for each question."""

from collections.abc import Iterable, Iterator

from mrc_dist.errors import BadRecord
from mrc_dist.formats.fields import fields_of
from mrc_dist.formats.records import Fields, Record
from mrc_dist.retrieval.labels import NAMED, Named, given_texts, named_in
from mrc_dist.tasks.selection.rows import ANSWER_FIELDS, Question, Row


def by_question(rows: Iterable[Record]) -> Iterator[Record]:
    """So that what one row names is never a wrong passage for another. They are held in memory."""
    questions: dict[object, Record] = {}
    for number, record in enumerate(rows):
        try:
            fields = fields_of(record)
            row, named = Row.read(fields), _named(fields)
        except BadRecord as error:
            questions[number] = record._replace(body=BadRecord(str(error)), parsed=True)
            continue
        own_id = fields.get("id") if row.id is None else row.id
        new: Fields = {"question": row.question, NAMED: []}
        new |= {} if own_id in (None, "") else {"id": own_id}
        body = questions.setdefault(row.question, Record(record.file, record.place, new)).body
        if row.label is not False:
            body[NAMED] += (one for one in named if one not in body[NAMED])
    yield from questions.values()


def _named(fields: Fields) -> list[Named]:
    answers = given_texts(fields, *ANSWER_FIELDS)
    if "candidates" in fields and (reference := Question.read(fields).reference()):
        answers += reference["answers"]
    return named_in(fields, answers)
