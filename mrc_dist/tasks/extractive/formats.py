"""SQuAD's and MRQA's files, or plain text for pre-training."""

from collections.abc import Iterator, Set

from mrc_dist.formats import squad
from mrc_dist.formats.fields import located
from mrc_dist.formats.records import Record, json_records
from mrc_dist.settings import DataSettings
from mrc_dist.storage import to_json
from mrc_dist.tasks.extractive.recurring import text_records
from mrc_dist.tasks.extractive.schema import ExtractiveData, ExtractiveEval, SpanPrediction
from mrc_dist.tasks.files import AnswerLine, Files


class ExtractiveFiles(Files[ExtractiveEval, SpanPrediction]):
    detection_order = 3
    submission_suffix = "json"
    submission_frame = (b"{\n", b",\n", b"\n}\n")

    def records(self, url: str, data: DataSettings) -> Iterator[Record]:
        if isinstance(data, ExtractiveData) and data.recurring_spans:
            return text_records(url, data.encoding)
        return squad.records(url, data.encoding, data.columns)

    def recognises(self, reference: Set[str], prediction: Set[str]) -> bool:
        ours = bool(reference & {"data", "header", "qas", "context"}) or "start" in prediction
        return ours and not prediction & {"spans", "question_id"}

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
