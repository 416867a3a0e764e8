"""A task's file formats. The defaults read tables, JSON and shards, and write JSON lines."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from itertools import accumulate, chain, repeat
from typing import Annotated, Generic, Self, cast

from pydantic import AfterValidator

from mrc_dist.errors import BadRecord
from mrc_dist.formats.fields import Form, Id, Text, fields_of, located
from mrc_dist.formats.records import Fields, Record, Retrieved, as_files, json_records
from mrc_dist.formats.rows import read_rows
from mrc_dist.retrieval.questions import PASSAGE_FIELDS, as_passage
from mrc_dist.settings import DataSettings
from mrc_dist.store import storage
from mrc_dist.store.storage import to_json
from mrc_dist.tasks.schema import Eval, P

BETWEEN_PASSAGES = "\n\n"
LONGEST_PREDICTION = 100_000  # characters; ROUGE-L's work is its length times a reference's


def texts_of(retrieved: list[Retrieved] | None) -> list[str]:
    return [as_passage(one).text for one in retrieved or []]


def offsets_of(passages: Sequence[str]) -> list[int]:
    """Where each begins in the context that joins them."""
    return [0, *accumulate(len(passage) + len(BETWEEN_PASSAGES) for passage in passages[:-1])]


def _scorable(answer: str) -> str:
    if len(answer) > LONGEST_PREDICTION:
        raise ValueError(f"has more than {LONGEST_PREDICTION:,} characters")
    return answer


PredictedText = Annotated[Text, AfterValidator(_scorable)]


def is_withheld(line: object) -> bool:
    return isinstance(line, dict) and line.get("answer", "") is None


class PredictionLine(Form):
    """An answer that was withheld is read as an empty one."""

    @classmethod
    def read(cls, value: object) -> Self:
        return super().read(cast(Fields, value) | {"answer": ""} if is_withheld(value) else value)


class AnswerLine(PredictionLine):
    id: Id
    answer: PredictedText


class Files(Generic[Eval, P]):
    # `mrc evaluate` asks the tasks whether files are theirs, in ascending order of this.
    detection_order = 0
    answers_are_quoted = True  # from the passages, so that retrieval can be said to miss them
    trains_search = False  # whether, with a corpus, its records name passages for a `Labeller`
    submission_suffix = "jsonl"
    # What a submission has before, between and after the questions' entries.
    submission_frame = (b"", b"", b"")
    submission_line = rb"(?!)"  # a pattern that tells an earlier one from a file of the user's
    submits_empty_answers = True  # for those that are withheld; otherwise they are left out

    def records(self, url: str, data: DataSettings) -> Iterator[Record]:
        """One for each question."""
        return read_rows(url, data.encoding, data.columns)

    def all_records(self, urls: Iterable[str], data: DataSettings) -> Iterator[Record]:
        return (record for url in as_files(urls) for record in self.records(url, data))

    def from_rows(self, rows: Iterable[Record]) -> Iterator[Record]:
        """The same, for rows given through the Python API."""
        return iter(rows)

    def extra_cache_key(self, url: str, data: DataSettings) -> str:
        """Whatever besides a file's content changes its examples, such as its name."""
        return ""

    def passage_fields(self, passages: list[str]) -> Fields:
        """The fields that give retrieved passages to a record."""
        return {"context": BETWEEN_PASSAGES.join(passages)}

    def place_fields(self, passages: list[str], number: int, start: int) -> Fields:
        """The fields that say where in which of them the answer starts."""
        return {"answer_start": offsets_of(passages)[number] + start}

    def as_asked(self, record: Record) -> Record:
        """Where there is a corpus: without what would be mistaken for passages of its own."""
        return record

    def for_corpus(self, record: Record) -> Record:
        """The question and its answers, without any passages of its own."""
        try:
            fields = fields_of(record)
        except BadRecord:  # reported, or skipped, when the record is converted
            return record
        kept = {name: value for name, value in fields.items() if name not in PASSAGE_FIELDS}
        return Record(record.file, record.place, kept)

    def recognises(self, reference: Set[str], prediction: Set[str]) -> bool:
        """Whether files are this task's, by the fields of their first records."""
        return False

    def predictions(self, url: str) -> Iterator[tuple[Record, P]]:
        """Read a file of predictions, ours or a submission."""
        for record in json_records(url, "utf-8"):
            with located(record):
                line = AnswerLine.read(record.value())
            yield record, cast(P, record.value() | {"id": line.id, "answer": line.answer})

    def submission_id(self, identifier: str, position: int) -> str:
        """What a submission may call the question at that position, counted from 1."""
        return identifier

    def submission(self, example: Eval, prediction: P) -> bytes:
        """The question's entry in the benchmark's official format."""
        return to_json(prediction)

    @contextmanager
    def writing(self, url: str, submission: bool) -> Iterator[Callable[[Eval, P], None]]:
        """A function that adds one prediction to a submission, or to a file of JSON lines."""
        opening, between, closing = self.submission_frame if submission else (b"", b"", b"")
        gaps = chain([b""], repeat(between))
        with storage.writing(url) as file:

            def add(example: Eval, prediction: P) -> None:
                if submission and prediction["answer"] is None:  # it was withheld
                    if not self.submits_empty_answers:
                        return
                    prediction = cast(P, {"id": prediction["id"], "answer": ""})
                entry = self.submission(example, prediction) if submission else to_json(prediction)
                file.write(next(gaps) + entry)

            file.write(opening)
            yield add
            file.write(closing)
