"""WikiQA's two forms, InsuranceQA's, and rows of question, answer and label.

Each gives one record a question, with all its candidates. Rows are grouped in memory.
"""

import math
import re
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress

import numpy as np
from pydantic import FiniteFloat

from mrc_dist.errors import BadRecord, UserError
from mrc_dist.formats.answers import answer_texts
from mrc_dist.formats.fields import Form, Id, fields_of, generated_id, located
from mrc_dist.formats.locating import holds
from mrc_dist.formats.records import Fields, Record, field_name, lines
from mrc_dist.settings import DataSettings
from mrc_dist.store import storage
from mrc_dist.tasks.files import AnswerLine, Files, is_withheld
from mrc_dist.tasks.selection import insuranceqa
from mrc_dist.tasks.selection.naming import by_question
from mrc_dist.tasks.selection.rows import ANSWER_FIELDS, Question, Row
from mrc_dist.tasks.selection.schema import Ranking, SelectionEval

POOL = 500
_DRAWN_FROM = 2000  # answers, so that the work for a question does not grow with the FAQ
_MOST_QUESTIONS, _MOST_BAD_ROWS = 1_000_000, 50_000  # of a file, which is held whole
_MOST_UNSCORED = 1000  # candidates that a file of ranks may leave out, for each that it lists
_FAQ = "read as an FAQ, since there is no column `label`"
_SEARCHED = (
    "ranks the passages of a corpus, so only a run can score it: `mrc run search "
    "train.max_steps=0 model.encoder=MODEL data.dev=FILE data.corpus=FOLDER`, or `rerank`."
)
_THREE_CELLS = "expected a question, an answer and a label, with tabs between"


def _answers(fields: Fields) -> list[str]:
    name = next((name for name in ANSWER_FIELDS if name in fields), None)
    if name is None:
        raise BadRecord("the field answer is missing")
    answers = answer_texts(fields, name)
    if not all(answer.strip() for answer in answers):
        raise BadRecord("the answer is empty")
    return answers


def _only_asks(fields: Fields) -> bool:
    """Such a row may yet get its candidates from a corpus."""
    return "question" in fields and not fields.keys() & {"candidates", *ANSWER_FIELDS}


def read_question(record: Record) -> Question:
    if _only_asks(fields := fields_of(record)):
        raise BadRecord("the field answer is missing")
    question = Question.read(fields)
    if record.retrieved is not None:  # a passage is right if it holds an answer, or is part of one
        answers = answer_texts(fields, "answers")
        question.labels = [
            any(holds(text, one) or holds(one, text) for one in answers)
            for text in question.candidates
        ]
        question.missed = [] if any(question.labels) else answers
    if len(question.labels) not in (0, len(question.candidates)):
        raise BadRecord("there should be as many labels as candidates")
    if None in question.labels and set(question.labels) != {None}:
        raise BadRecord("some of this question's candidates have a label, and some have none")
    if question.id == "":
        question.id = generated_id(question.question)
    return question


def _headless(url: str, encoding: str) -> Iterator[Record]:
    for number, line in lines(url, encoding):
        cells = line.rstrip().split("\t")
        fields = dict(zip(("question", "answer", "label"), cells, strict=False))
        body = fields if len(cells) == 3 else BadRecord(_THREE_CELLS)
        yield Record(url, f"line {number}", body)


def grouped(rows: Iterable[Record]) -> Iterator[Record]:
    """Rows without a label column are an FAQ: each is right. Records with candidates pass."""
    questions: dict[object, Record] = {}  # a row that stands alone has the key (number,)
    bad_rows = 0
    for number, record in enumerate(rows):
        if len(questions) > _MOST_QUESTIONS:
            raise UserError(f"{record.file} has over {_MOST_QUESTIONS:,} questions. Split it.")
        try:
            fields = fields_of(record)
            is_whole = "candidates" in fields or _only_asks(fields)
            row = None if is_whole else Row.read(fields)
            answers = _answers(fields) if row else []
        except BadRecord as error:
            bad_rows += 1
            if bad_rows > _MOST_BAD_ROWS:
                cause = f"{error}. Over {_MOST_BAD_ROWS:,} rows are bad, too many to skip"
                raise UserError(f"{record.where}: {cause}.") from None
            questions[number,] = record._replace(body=BadRecord(str(error)), parsed=True)
            continue
        if row is None:
            if questions:  # it must wait behind the rows that came before it
                questions[number,] = record
            else:
                yield record
            continue
        new: Fields = {"id": row.id, "question": row.question, "candidates": [], "labels": []}
        key = row.question if row.id is None else row.id
        body = questions.setdefault(key, Record(record.file, record.place, new)).body
        body["candidates"] += answers
        body["labels"] += [row.label] * len(answers)
        if row.id is None:  # a plain `id` may be the row's or the question's
            plain_id = fields.get("id")
            body["id"] = plain_id if body.setdefault("first_id", plain_id) == plain_id else None
        # A null label is an empty cell: it says that the row is not yet labelled.
        has_label = "label" in fields or "label" in map(field_name, record.value())
        body["open"] = body.get("open", True) and not has_label
        questions[key] = questions[key]._replace(note=_FAQ if body["open"] else "")
    yield from _with_pools(list(questions.values()))


def _with_pools(questions: list[Record]) -> Iterator[Record]:
    """An `open` question has only right answers. Other such questions' are its wrong ones."""

    def is_open(record: Record) -> bool:
        return isinstance(record.body, dict) and bool(record.body.get("open"))

    answers = {text for r in filter(is_open, questions) for text in r.body["candidates"]}
    ring = sorted((int(storage.fingerprint(text), 16), text) for text in answers)
    hashes = np.array([number for number, _ in ring] * 2, np.uint64)  # twice, to wrap around
    # Copies lie side by side in memory, which makes gathering a pool quicker.
    texts = np.array([f"{text} "[:-1] for _, text in ring] * 2, object)
    for record in questions:
        if is_open(record):
            right = dict.fromkeys(record.body["candidates"])
            # By the pair's hash, so the order of rows does not matter and new rows change little.
            odd = np.uint64(int(storage.fingerprint(record.body["question"]), 16) | 1)
            first = hashes[: len(ring)].searchsorted(odd)
            pairs = hashes[first : first + min(len(ring), _DRAWN_FROM)] * odd
            others = texts[first + _smallest(pairs, POOL)].tolist()
            wrong = [text for text in others if text not in right][: max(POOL - len(right), 0)]
            labels = [True] * len(right) + [False] * len(wrong)
            pool = {"candidates": [*right, *wrong], "labels": labels}
            record = record._replace(body=record.body | pool)
        yield record


def _smallest(hashes: np.ndarray, count: int) -> np.ndarray:
    """Where they stand, the smallest first. Hashes spread evenly, so few need be sorted."""
    bound = (2**64 - 1) * min(2 * count, len(hashes)) // max(len(hashes), 1)
    chosen = np.flatnonzero(hashes <= np.uint64(bound))
    return chosen[hashes[chosen].argsort()[:count]]


class _PredictionLine(Form):
    id: Id
    probabilities: list[FiniteFloat]
    answer: object = None


def _trec_line(line: str) -> tuple[str, int, float]:
    with suppress(ValueError):
        question, _, candidate, _, score, _ = line.split()
        if 0 <= int(candidate) < 10**6 and not math.isnan(float(score)):
            return question, int(candidate), float(score)
    raise BadRecord("expected JSON, or trec_eval's `question 0 candidate 0 score 0`")


class SelectionFiles(Files[SelectionEval, Ranking]):
    detection_order = 2
    trains_search = True
    submission_suffix = "rank"
    submission_line = rb"\S+ 0 \d+ 0 \S+ 0"
    submits_empty_answers = False

    def records(self, url: str, data: DataSettings) -> Iterator[Record]:
        first = insuranceqa.first_line(url, data.encoding)
        if insuranceqa.is_coded(first):
            return _with_pools(insuranceqa.records(url))
        is_headless = first.rstrip().split("\t")[2:] in (["0"], ["1"])
        rows = _headless(url, data.encoding) if is_headless else super().records(url, data)
        return by_question(rows) if data.corpus else grouped(rows)

    def from_rows(self, rows: Iterable[Record]) -> Iterator[Record]:
        return grouped(rows)

    def extra_cache_key(self, url: str, data: DataSettings) -> str:
        if storage.exists(url) and insuranceqa.is_coded(insuranceqa.first_line(url, data.encoding)):
            return " ".join([storage.name(url), *map(storage.digest, insuranceqa.companions(url))])
        return ""

    def passage_fields(self, passages: list[str]) -> Fields:
        return {"candidates": passages}

    def as_asked(self, record: Record) -> Record:
        """Such an `answer` or `passage` says where the corpus answers it."""
        if record.note == _FAQ:
            return self.for_corpus(record)
        with suppress(BadRecord):
            if _only_asks(fields_of(record)):
                return super().for_corpus(record)
        return record

    def for_corpus(self, record: Record) -> Record:
        try:
            question = read_question(record)
        except BadRecord:  # it only asks, or is reported when it is converted
            return record
        reference = question.reference()
        fields: Fields = {"id": question.id, "question": question.question}
        fields["answers"] = reference and reference["answers"]
        return Record(record.file, record.place, fields)

    def recognises(self, reference: Set[str], prediction: Set[str]) -> bool:
        if "probability" in prediction and "probabilities" not in prediction:
            return False  # ours, of another task: `label` is then a column of the user's own
        if "probabilities" in prediction or reference & {"label", "candidates"}:
            return not reference & {"passage", "context", "documents"}
        return not prediction and reference <= {"id", "question", "answer"}

    def predictions(self, url: str) -> Iterator[tuple[Record, Ranking]]:
        trec: dict[str, tuple[Record, dict[int, float]]] = {}  # each question's scores
        for number, line in lines(url, "utf-8"):
            record = Record(url, f"line {number}", line, parsed=False)
            with located(record):
                if not line.lstrip().startswith("{"):
                    question, candidate, score = _trec_line(line)
                    trec.setdefault(question, (record, {}))[1][candidate] = score
                elif is_withheld(value := record.value()):
                    yield record, {"id": AnswerLine.read(value).id, "answer": ""}
                elif value.keys() & {"entries", "sources"}:
                    raise UserError(f"{url} {_SEARCHED}")
                else:
                    ours = _PredictionLine.read(value)
                    yield record, _ranking(ours.id, ours.probabilities, ours.answer)
        for question, (record, scores) in trec.items():
            if max(scores) >= _MOST_UNSCORED * len(scores):
                raise UserError(f"{record.where}: most of {question}'s candidates have no score.")
            in_order = [scores.get(n, -math.inf) for n in range(max(scores) + 1)]
            yield record, _ranking(question, in_order)

    def submission_id(self, identifier: str, position: int) -> str:
        """WikiQA's own score files number its questions from 1."""
        return str(position) if re.fullmatch(r"Q\d+", identifier) else "_".join(identifier.split())

    def submission(self, example: SelectionEval, prediction: Ranking) -> bytes:
        """trec_eval's lines, as WikiQA's authors wrote them."""
        question = "_".join(str(prediction["id"]).split())
        rows = (f"{question} 0 {n} 0 {p!r} 0\n" for n, p in enumerate(prediction["probabilities"]))
        return "".join(rows).encode(errors="replace")


def _ranking(identifier: int | str, scores: list[float], answer: object = None) -> Ranking:
    """Where the file lacks the best candidate's text, its number stands for it."""
    if not (answer and isinstance(answer, str)):
        answer = f"candidate {scores.index(max(scores))}" if scores else ""
    return {"id": identifier, "answer": answer, "probabilities": scores}
