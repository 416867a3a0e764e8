"""Exact match and F1: MRQA's and SQuAD's, and for Chinese questions CMRC 2018's."""

import re
import string
from collections import Counter
from collections.abc import Iterator, Mapping, Set
from difflib import SequenceMatcher
from typing import Any

import numpy as np

from mrc_dist.formats import squad
from mrc_dist.formats.fields import Form, Id, fields_of, located
from mrc_dist.formats.records import Record, json_records
from mrc_dist.tasks.protocol import Prediction, Reference, Scorer

_HAN = "\u4e00-\u9fa5"
_ARTICLES = re.compile(r"\b(a|an|the)\b")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_NO_CMRC_MARKS = str.maketrans("", "", "-:_*^/\\~`+=，。：？！“”；’《》·、「」（）－～『』")
# Between Chinese characters, CMRC cuts words with NLTK. This follows it on names and numbers.
_CMRC_UNIT = re.compile(rf"""[{_HAN}]|(?:[^\s{_HAN}?!;@#$%&()\[\]{{}}<>",]|,(?=\d))+|\S""")


def is_chinese(question: str) -> bool:
    return len(re.findall(f"[{_HAN}]", question)) >= max(len(re.findall("[A-Za-z]+", question)), 1)


def _f1(common: int, one: int, other: int) -> float:
    return 2 * common / (one + other) if common else 0.0


def english(prediction: str, answer: str) -> tuple[float, float]:
    one, other = (
        _ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()
        for text in (prediction, answer)
    )
    return _f1((Counter(one) & Counter(other)).total(), len(one), len(other)), one == other


def chinese(prediction: str, answer: str) -> tuple[float, float]:
    texts = [text.lower().strip().translate(_NO_CMRC_MARKS) for text in (prediction, answer)]
    one, other = map(_CMRC_UNIT.findall, texts)
    run = SequenceMatcher(None, one, other, autojunk=False).find_longest_match().size
    return _f1(run, len(one), len(other)), texts[0] == texts[1]


def reference_of(question: squad.SquadQuestion) -> Reference | None:
    if not (question.is_impossible or question.answer_texts):
        return None
    answers = [] if question.is_impossible else question.answer_texts
    return {"answers": answers, "question": question.question}


class _Line(Form):
    id: Id
    answer: str


class TaskScorer(Scorer):
    metrics = ("f1", "exact_match")

    def recognises(self, reference: Set[str], prediction: Set[str]) -> bool:
        ours = bool(reference & {"data", "header", "qas", "context"}) or "start" in prediction
        return ours and not prediction & {"spans", "question_id"}

    def records(self, url: str, encoding: str, columns: Mapping[str, str]) -> Iterator[Record]:
        return squad.records(url, encoding, columns)

    def reference(self, record: Record) -> tuple[str, Reference | None]:
        question = squad.SquadQuestion.read(fields_of(record))
        return str(question.id), reference_of(question)

    def predictions(self, url: str) -> Iterator[tuple[Record, Prediction]]:
        for record in json_records(url, "utf-8"):
            with located(record):
                lines = [value := record.value()]
                if isinstance(value, dict) and not value.keys() & {"id", "answer"}:
                    lines = [{"id": key, "answer": answer} for key, answer in value.items()]
                yield from ((record, _Line.read(line).model_dump()) for line in lines)

    def measure(self, prediction: Prediction | None, reference: Reference) -> np.ndarray:
        if prediction is None:
            return np.zeros(2)
        if not reference["answers"]:
            return np.full(2, float(english(prediction["answer"], "")[1]))
        compare = chinese if is_chinese(reference["question"]) else english
        return np.max([compare(prediction["answer"], one) for one in reference["answers"]], axis=0)

    def summarise(self, totals: np.ndarray, questions: int) -> dict[str, Any]:
        return dict(zip(self.metrics, (100 * totals / questions).tolist(), strict=True))
