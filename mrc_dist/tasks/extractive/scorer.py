"""Exact match and F1: MRQA's and SQuAD's, and for Chinese questions CMRC 2018's."""

import re
import string
from collections import Counter
from difflib import SequenceMatcher

import numpy as np

from mrc_dist.formats.fields import fields_of
from mrc_dist.formats.records import Record
from mrc_dist.formats.squad import SquadQuestion
from mrc_dist.tasks.extractive.schema import ExtractiveReference, SpanPrediction
from mrc_dist.tasks.interface import Scorer

_HAN = "\u4e00-\u9fa5"
_ARTICLES = re.compile(r"\b(a|an|the)\b")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_NO_CMRC_MARKS = str.maketrans("", "", "-:_*^/\\~`+=，。：？！“”；’《》·、「」（）－～『』")
# Between Chinese characters, CMRC cuts words with NLTK. This follows it on names and numbers.
_CMRC_UNIT = re.compile(rf"""[{_HAN}]|(?:[^\s{_HAN}?!;@#$%&()\[\]{{}}<>",]|,(?=\d))+|\S""")


def is_chinese(question: str) -> bool:
    return len(re.findall(f"[{_HAN}]", question)) >= max(len(re.findall("[A-Za-z]+", question)), 1)


def _f1(common: int, predicted: int, right: int) -> float:
    return 2 * common / (predicted + right) if common else 0.0


def english(prediction: str, answer: str) -> tuple[float, float]:
    """F1 and exact match."""
    predicted, right = (
        _ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()
        for text in (prediction, answer)
    )
    common = (Counter(predicted) & Counter(right)).total()
    return _f1(common, len(predicted), len(right)), predicted == right


def chinese(prediction: str, answer: str) -> tuple[float, float]:
    texts = [text.lower().strip().translate(_NO_CMRC_MARKS) for text in (prediction, answer)]
    predicted, right = map(_CMRC_UNIT.findall, texts)
    run = SequenceMatcher(None, predicted, right, autojunk=False).find_longest_match().size
    return _f1(run, len(predicted), len(right)), texts[0] == texts[1]


def reference_of(question: SquadQuestion) -> ExtractiveReference | None:
    if not (question.is_impossible or question.answer_texts):
        return None
    answers = [] if question.is_impossible else question.answer_texts
    return {"answers": answers, "question": question.question}


class ExtractiveScorer(Scorer[ExtractiveReference, SpanPrediction]):
    metrics = ("f1", "exact_match")

    def reference(self, record: Record) -> tuple[int | str, ExtractiveReference | None]:
        question = SquadQuestion.read(fields_of(record))
        return question.id, reference_of(question)

    def measure(
        self, prediction: SpanPrediction | None, reference: ExtractiveReference
    ) -> np.ndarray:
        if prediction is None:
            return np.zeros(2)
        if not reference["answers"]:
            return np.full(2, float(english(prediction["answer"], "")[1]))
        compare = chinese if is_chinese(reference["question"]) else english
        return np.max([compare(prediction["answer"], one) for one in reference["answers"]], axis=0)
