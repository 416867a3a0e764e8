"""DuReader's lines, raw or preprocessed, and SQuAD's form as one-document questions."""

from collections import Counter
from collections.abc import Iterator, Set
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field

from mrc_dist.errors import BadRecord
from mrc_dist.formats import squad
from mrc_dist.formats.answers import answer_field, answer_texts
from mrc_dist.formats.cells import spelled
from mrc_dist.formats.fields import (
    Form,
    Id,
    Texts,
    cell_list,
    fields_of,
    generated_id,
    in_field,
    located,
    unzipped,
)
from mrc_dist.formats.records import Fields, Record, json_records
from mrc_dist.settings import DataSettings, Listed
from mrc_dist.store import storage
from mrc_dist.tasks.files import Files, PredictedText, PredictionLine
from mrc_dist.tasks.multidoc.schema import MultidocEval, MultidocPrediction, MultidocReference

MOST_DOCUMENTS = 1000
_SOURCES, _TYPES = ("search", "zhidao"), ("DESCRIPTION", "ENTITY", "YES_NO")

# Yes, No or Depends, however it was typed.
Opinions = Annotated[Texts, AfterValidator(lambda labels: [s.strip().title() for s in labels])]


class DocumentForm(Form):
    title: str = ""
    paragraphs: Texts
    is_selected: bool = False


class Question(Form):
    """What preprocessed files add is ignored: prediction must see the words that training saw."""

    question_id: Id = Field(validation_alias=AliasChoices("question_id", "id"))
    question: str
    documents: list[DocumentForm]
    question_type: Annotated[str, AfterValidator(lambda kind: kind.strip().upper())] = ""
    source: Annotated[str, AfterValidator(lambda source: source.strip().lower())] = ""
    answers: list[str] = []
    yesno_answers: Opinions = []
    entity_answers: Annotated[list[Texts], BeforeValidator(lambda value: cell_list(value))] = []
    is_cut: bool = False  # to length, as DuReader's systems cut its lines; others are read whole

    def reference(self) -> MultidocReference | None:
        if not any(answer.strip() for answer in self.answers):
            return None
        return {
            "answers": self.answers,
            "yesno": self.yesno_answers,
            "entities": sorted({entity for group in self.entity_answers for entity in group}),
            "type": self.question_type,
            "source": self.source,
        }


def source_of(url: str) -> str:
    """DuReader's lines do not say where they came from; the names of its files do."""
    return next((s for s in _SOURCES if s in storage.name(url).lower()), "")


class Marked(NamedTuple):
    """Where the answer stands in a question's one `context`."""

    start: int
    end: int
    is_stated: bool  # by the file, and not only found


def read_question(record: Record, counts: Counter[str]) -> tuple[Question, Marked | None]:
    fields = fields_of(record)
    if "context" in fields and "documents" not in fields and "qas" not in fields:
        single = squad.SquadQuestion.read(fields)
        question = Question(
            question_id=single.id,
            question=single.question,
            documents=[DocumentForm(paragraphs=[single.context])],
            answers=single.answer_texts,
        )
        span = single.locate(counts)
        return question, Marked(*span, single.states_offset) if span else None
    if not fields.keys() & {"question", "documents"}:
        raise BadRecord(
            "this is neither DuReader's form (question, documents) nor SQuAD's (question, context)"
        )
    if "documents" not in fields:
        raise BadRecord("the field documents is missing (give it or context, or name a corpus)")
    documents = _documents(fields["documents"])
    if len(documents) > MOST_DOCUMENTS:
        raise BadRecord(f"the record has more than {MOST_DOCUMENTS:,} documents")
    fields["documents"] = [
        {"paragraphs": [d]} if isinstance(d, str | int | float) else d for d in documents
    ]
    if not fields.keys() & {"question_id", "id"}:
        fields["id"] = generated_id(fields.get("question"), documents)
    question = Question.read(fields | {"answers": [], "is_cut": False})
    paragraphs = [text for document in question.documents for text in document.paragraphs]
    question.answers = answer_texts(fields, answer_field(fields), paragraphs)
    question.source = question.source or source_of(record.file)
    is_dureaders = question.question_type in _TYPES or question.source in _SOURCES
    question.is_cut = is_dureaders and all(isinstance(one, dict) for one in documents)
    return question, None


def _documents(value: object) -> list[object]:
    with in_field("documents"):
        mapping = spelled(value)
        if not (isinstance(mapping, dict) and "paragraphs" in mapping):
            return cell_list(value)
    paragraphs = mapping["paragraphs"]
    is_zipped = isinstance(paragraphs, list) and all(isinstance(one, list) for one in paragraphs)
    return cell_list(unzipped(mapping, "paragraphs") if is_zipped else mapping)


class _PredictionLine(PredictionLine):
    """A line of ours, or of a submission."""

    id: Id = Field(validation_alias=AliasChoices("id", "question_id"))
    answer: Annotated[list[PredictedText], Listed] = Field(
        validation_alias=AliasChoices("answer", "answers"), max_length=1
    )
    yesno: Opinions = Field([], validation_alias=AliasChoices("yesno", "yesno_answers"))


class MultidocFiles(Files[MultidocEval, MultidocPrediction]):
    detection_order = 100  # its fields are those that other tasks have too
    submission_suffix = "json"
    submission_line = rb'\{"question_id": [^,]*, "question_type": "\w*", "answers": .*\[\[]]}'

    def records(self, url: str, data: DataSettings) -> Iterator[Record]:
        return squad.records(url, data.encoding, data.columns)

    def extra_cache_key(self, url: str, data: DataSettings) -> str:
        return source_of(url)

    def passage_fields(self, passages: list[str]) -> Fields:
        return {"documents": passages}

    def recognises(self, reference: Set[str], prediction: Set[str]) -> bool:
        """Where no record can be read, its reader says why."""
        return not reference or bool(reference & {"question", "documents", *squad.FORM_FIELDS})

    def predictions(self, url: str) -> Iterator[tuple[Record, MultidocPrediction]]:
        for record in json_records(url, "utf-8"):
            with located(record):
                line = _PredictionLine.read(record.value())
            opinion = line.yesno[0] if line.yesno else None
            yield record, {"id": line.id, "answer": "".join(line.answer), "yesno": opinion}

    def submission(self, example: MultidocEval, prediction: MultidocPrediction) -> bytes:
        line: dict[str, object] = {
            "question_id": prediction["id"],
            "question_type": example["type"] or "DESCRIPTION",
            "answers": [prediction["answer"]],
            "yesno_answers": [prediction["yesno"]] if "yesno" in prediction else [],
            "entity_answers": [[]],
        }
        return storage.to_json(line)
