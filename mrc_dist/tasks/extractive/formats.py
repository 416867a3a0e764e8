"""SQuAD's and MRQA's files, or plain text for pre-training."""

from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from functools import partial
from itertools import chain, islice

from mrc_dist.errors import BadRecord
from mrc_dist.formats import squad
from mrc_dist.formats.fields import fields_of, located
from mrc_dist.formats.records import Record, json_records
from mrc_dist.formats.rows import peek
from mrc_dist.settings import DataSettings
from mrc_dist.store.storage import to_json
from mrc_dist.tasks.extractive.recurring import text_records
from mrc_dist.tasks.extractive.schema import ExtractiveData, ExtractiveEval, SpanPrediction
from mrc_dist.tasks.files import AnswerLine, Files


def _readable(records: Iterable[Record]) -> Iterator[squad.SquadQuestion]:
    for record in records:
        with suppress(BadRecord):  # reported, or skipped, when the record is converted
            yield squad.SquadQuestion.read({"context": ""} | fields_of(record))


def _has_labels(records: Iterable[Record]) -> bool:
    return any(
        one.answer_texts or (one.is_impossible and not one.presumed_impossible)
        for one in _readable(records)
    )


def _unlabelled(record: Record) -> Record:
    if not any(_readable([record])):
        return record
    return Record(record.file, record.place, peek(record) | {"answers": "", "answer": ""})


class ExtractiveFiles(Files[ExtractiveEval, SpanPrediction]):
    detection_order = 3
    submission_suffix = "json"
    submission_frame = (b"{\n", b",\n", b"\n}\n")
    submission_line = rb'[{}]?|"[^"]*": "(?:[^"\\]|\\.)*",?'

    def records(self, url: str, data: DataSettings) -> Iterator[Record]:
        if isinstance(data, ExtractiveData) and data.recurring_spans:
            return text_records(url, data.encoding)
        read = partial(squad.records, url, data.encoding, data.columns)
        records = read()
        first = list(islice(records, 1))
        # A file that has only empty lists of answers is unlabelled, not unanswerable throughout.
        if any(one.presumed_impossible for one in _readable(first)) and not _has_labels(read()):
            return map(_unlabelled, chain(first, records))
        return chain(first, records)

    def recognises(self, reference: Set[str], prediction: Set[str]) -> bool:
        is_submission = bool(prediction) and not prediction & {"id", "answer", "answers"}
        ours = bool(reference & squad.FORM_FIELDS) or "start" in prediction
        ours |= is_submission and "question" in reference and "documents" not in reference
        is_multidoc = "documents" in reference and not reference & {"context", *squad.FORM_FIELDS}
        return ours and not is_multidoc and not prediction & {"spans", "question_id"}

    def predictions(self, url: str) -> Iterator[tuple[Record, SpanPrediction]]:
        for record in json_records(url, "utf-8"):
            with located(record):
                value = record.value()
                lines = [value]
                if isinstance(value, dict) and not value.keys() & {"id", "answer"}:  # a submission
                    lines = [{"id": key, "answer": answer} for key, answer in value.items()]
                for line in map(AnswerLine.read, lines):
                    yield record, {"id": line.id, "answer": line.answer}

    def submission(self, example: ExtractiveEval, prediction: SpanPrediction) -> bytes:
        return to_json({str(prediction["id"]): prediction["answer"]}).strip()[1:-1]
