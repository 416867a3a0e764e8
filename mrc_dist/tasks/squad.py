"""SQuAD's form, which CMRC and DRCD share: articles of paragraphs with questions."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from mrc_dist.errors import BadRecord
from mrc_dist.tasks.fields import Form, Id, located, plain_keys
from mrc_dist.text.files import Record


class Answer(Form):
    text: str
    answer_start: int | None = None


class SquadQuestion(Form):
    id: Id
    question: str
    context: str
    answers: list[Answer] = []
    is_impossible: bool = False

    @property
    def answer_texts(self) -> list[str]:
        return [answer.text for answer in self.answers if answer.text.strip()]

    def locate(self, counts: Counter[str]) -> tuple[int, int] | None:
        """Start and exclusive end of the first answer that the context holds.

        A wrong or missing offset is repaired to the occurrence of the text nearest to it.
        """
        for answer in self.answers:
            text = answer.text.strip()
            if not text:
                continue
            stated = answer.answer_start
            near = max(stated or 0, 0) + answer.text.index(text)
            found = (self.context.find(text, near), self.context.rfind(text, 0, near + len(text)))
            starts = [start for start in found if start >= 0]
            if starts:
                start = min(starts, key=lambda start: abs(start - near))
                if stated is None or stated < 0 or start != near:
                    counts["repaired: answer offset wrong or missing"] += 1
                return start, start + len(text)
        return None


class _Paragraph(Form):
    context: str
    qas: list[Any]


class _Article(Form):
    paragraphs: list[_Paragraph]


class _File(Form):
    data: list[_Article]


def unnested(records: Iterable[Record]) -> Iterator[Record]:
    """A SQuAD file as one record a question, with its context. Other files pass unchanged."""
    nested = None
    for record in records:
        if nested is None:
            nested = _holds_articles(record)
        if not nested:
            yield record
            continue
        with located(record):
            articles = _File.read(record.value()).data
        for a, article in enumerate(articles):
            for p, paragraph in enumerate(article.paragraphs):
                for q, fields in enumerate(paragraph.qas):
                    if isinstance(fields, dict):
                        fields = fields | {"context": paragraph.context}
                    place = f"{record.place}, data[{a}].paragraphs[{p}].qas[{q}]"
                    yield Record(record.file, place, fields)


def _holds_articles(record: Record) -> bool:
    with suppress(BadRecord):  # reported, or skipped, when the record's turn comes
        value = record.value()
        return isinstance(value, dict) and isinstance(plain_keys(value).get("data"), list)
    return False
