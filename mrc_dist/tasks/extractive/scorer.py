"""Exact match and F1: SQuAD 2.0's, and for Chinese answers CMRC 2018's."""

import re
import string
from collections import Counter
from collections.abc import Sequence

import numpy as np

from mrc_dist.formats.fields import fields_of
from mrc_dist.formats.records import Record
from mrc_dist.formats.squad import SquadQuestion
from mrc_dist.tasks.extractive.schema import ExtractiveReference, SpanPrediction
from mrc_dist.tasks.interface import Scorer

_HAN = "\u4e00-\u9fa5"
_LANGUAGE_WITHIN = 2000  # characters of a context
_ARTICLES = re.compile(r"\b(a|an|the)\b")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_NO_CMRC_MARKS = str.maketrans("", "", "-:_*^/\\~`+=，。：？！“”；’《》·、「」（）－～『』")
# Between Chinese characters, CMRC cuts words with NLTK. These follow its rules.
_STRETCH = re.compile(f"[{_HAN}]|[^{_HAN}]+")
_ALONE = re.compile(r"""[?!;@#$%&()\[\]{}<>«»‘„\u2012-\u2015]|,(?!\d)|\.{2,}""")
_OPENING_QUOTE = re.compile(r"""^"|(?<=[ (\[{<])(?:"|'')""")
_CLOSING_QUOTE = re.compile("\"|''")
_LAST_STOP = re.compile(r"""(?<=[^.])\.(?=[\])}>"'» ]*+\s*$)""")
# NLTK ends sentences by a model. This knows only that initials and numbers end none.
_SENTENCE_END = re.compile(r"(?<!\S)(?![a-z]\.\s|[\d,.]++\s)[^\s.]++(?=\.\s)")
_APOSTROPHE = re.compile(
    r"(?<=[^' ])(?=(?:'(?:s|m|d|ll|re|ve)?|n't)(?!\S))"
    r"|(?<=(?<!\w)')(?!(?:re|ve|ll|[mtsdn])\b)(?=\w)"
)


def is_chinese(text: str) -> bool:
    return len(re.findall(f"[{_HAN}]", text)) >= max(len(re.findall("[A-Za-z]+", text)), 1)


def _f1(common: int, predicted: int, right: int) -> float:
    return 2 * common / (predicted + right) if common else 0.0


def _words(text: str) -> list[str]:
    return _ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()


def english(prediction: str, answer: str) -> tuple[float, float]:
    """F1 and exact match."""
    predicted, right = _words(prediction), _words(answer)
    common = (Counter(predicted) & Counter(right)).total()
    return _f1(common, len(predicted), len(right)), predicted == right


def _units(text: str) -> list[str]:
    """Chinese characters, and the words and marks between them."""
    units = []
    for stretch in _STRETCH.findall(text):
        if not stretch.isalnum():
            stretch = _OPENING_QUOTE.sub(" `` ", _LAST_STOP.sub(" . ", stretch))
            stretch = _ALONE.sub(r" \g<0> ", _SENTENCE_END.sub(r"\g<0> ", stretch))
            stretch = _APOSTROPHE.sub(" ", _CLOSING_QUOTE.sub(" '' ", stretch))
        units += stretch.split()
    return units


def longest_common_run(one: Sequence[str], other: Sequence[str]) -> int:
    """In linear time, by walking `other` through the suffix automaton of `one`."""
    moves: list[dict[str, int]] = [{}]
    links, lengths, last = [-1], [0], 0

    def new_state(copied: dict[str, int], link: int, length: int) -> int:
        moves.append(dict(copied))
        links.append(link)
        lengths.append(length)
        return len(moves) - 1

    for unit in one:
        state, last = last, new_state({}, 0, lengths[last] + 1)
        while state >= 0 and unit not in moves[state]:
            moves[state][unit], state = last, links[state]
        if state >= 0:
            target = links[last] = moves[state][unit]
            if lengths[target] > lengths[state] + 1:
                clone = new_state(moves[target], links[target], lengths[state] + 1)
                links[target] = links[last] = clone
                while state >= 0 and moves[state][unit] == target:
                    moves[state][unit], state = clone, links[state]
    state = run = longest = 0
    for unit in other:
        while state and unit not in moves[state]:
            state, run = links[state], lengths[links[state]]
        if unit in moves[state]:
            state, run = moves[state][unit], run + 1
        longest = max(longest, run)
    return longest


def chinese(prediction: str, answer: str) -> tuple[float, float]:
    texts = [text.lower().strip().translate(_NO_CMRC_MARKS) for text in (prediction, answer)]
    predicted, right = map(_units, texts)
    run = longest_common_run(right, predicted)
    return _f1(run, len(predicted), len(right)), texts[0] == texts[1]


def reference_of(question: SquadQuestion) -> ExtractiveReference | None:
    if not (question.is_impossible or question.answer_texts):
        return None
    answers = [] if question.is_impossible else question.answer_texts
    in_chinese = is_chinese(question.context[:_LANGUAGE_WITHIN] or question.question)
    return {"answers": answers, "in_chinese": in_chinese}


class ExtractiveScorer(Scorer[ExtractiveReference, SpanPrediction]):
    metrics = ("f1", "exact_match")
    scores_any_text = True

    def reference(self, record: Record) -> tuple[int | str, ExtractiveReference | None]:
        question = SquadQuestion.read(fields_of(record))
        return question.id, reference_of(question)

    def plain_reference(self, question: str, answers: list[str]) -> ExtractiveReference:
        return {"answers": answers, "in_chinese": is_chinese(question)}

    def measure(
        self, prediction: SpanPrediction | None, reference: ExtractiveReference
    ) -> np.ndarray:
        if prediction is None:
            return np.zeros(2)
        predicted, answers = prediction["answer"], reference["answers"]
        # A name or a number within Chinese text is a Chinese answer too, as it is in CMRC.
        if answers and (reference["in_chinese"] or all(map(is_chinese, answers))):
            return np.max([chinese(predicted, answer) for answer in answers], axis=0)
        scores = [english(predicted, answer) for answer in answers if _words(answer)]
        return np.max(scores, axis=0) if scores else np.full(2, float(not _words(predicted)))
