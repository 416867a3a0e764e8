"""What is kept of a question or a passage that is longer than a model can read at once."""

from collections.abc import Sequence
from itertools import compress, pairwise

import numpy as np
import regex

ENGLISH_ASKING = "what|which|who|whom|whose|when|where|why|how"
CHINESE_ASKING = "为?什么|哪[些个里儿一]?|哪一?年|谁|多少|几|怎么样?|怎样|如何|为何|吗|呢"
_SIGNS = (  # of a sentence that asks, the surest first
    regex.compile(r"[?？؟](?![\w&=]*=)"),  # and not in a web address
    regex.compile(rf"(?i)\b(?:{ENGLISH_ASKING})\b|{CHINESE_ASKING}|请问|是否|多[久长大远]"),
)
_SENTENCE_END = regex.compile(r"[。！？؟]|[.!?](?!\S)|\n\s*\n")


def asking_part(question: str, offsets: np.ndarray, limit: int) -> np.ndarray:
    """The numbers of at most `limit` of its tokens, in order. `offsets` are (tokens, 2).

    The sentences that ask are kept first, and then what is nearest to them. If none seems to ask,
    the beginning and the end are.
    """
    numbers = np.arange(len(offsets))
    if len(numbers) <= limit:
        return numbers
    signs = np.concatenate([_places(sign, question) for sign in _SIGNS])
    anchors = np.unique(np.searchsorted(offsets[:, 1], signs) if len(signs) else numbers[[0, -1]])
    after = np.searchsorted(anchors, numbers)
    nearest = [anchors.take(after - side, mode="clip") for side in (0, 1)]
    distance = np.abs(numbers - nearest).min(axis=0)
    return np.sort(np.lexsort((-numbers, distance, _doubt(question, offsets[:, 0])))[:limit])


def asking_sentences(question: str) -> str:
    """All of them, if none seems to ask."""
    ends = [match.end() for match in _SENTENCE_END.finditer(question)]
    doubt = _doubt(question, np.array([0, *ends]))
    sentences = (question[start:end] for start, end in pairwise([0, *ends, len(question)]))
    return " ".join(compress(sentences, doubt <= max(doubt.min(), len(_SIGNS) - 1)))


def _doubt(question: str, places: np.ndarray) -> np.ndarray:
    """For the sentence at each place, the number of the first sign that it shows."""
    ends = [match.end() for match in _SENTENCE_END.finditer(question)]
    sentences, doubt = np.searchsorted(ends, places, "right"), np.full(len(places), len(_SIGNS))
    for number, sign in reversed(list(enumerate(_SIGNS))):
        doubt[np.isin(sentences, np.searchsorted(ends, _places(sign, question), "right"))] = number
    return doubt


def _places(sign: regex.Pattern[str], text: str) -> np.ndarray:
    return np.array([match.start() for match in sign.finditer(text)], int)


def best_window(passage: Sequence[object] | np.ndarray, question: object, limit: int) -> slice:
    """The `limit` neighbouring words of a passage that match a question's best.

    A word counts less the more often the passage has it. Of equal windows, the first ones'
    middle is taken, which keeps the words on both sides of a match.
    """
    if len(passage) <= limit:
        return slice(0, limit)
    words, places, counts = np.unique(np.array(passage), return_inverse=True, return_counts=True)
    weights = np.isin(words, np.array(question)) * (2**20 // counts)
    sums = np.concatenate([[0], weights[places].cumsum()])
    scores = sums[limit:] - sums[:-limit]
    first = int(scores.argmax())
    if first:
        equal = np.append(scores[first:] == scores[first], False).argmin()
        first += int(equal) - 1 if first + equal == len(scores) else int(equal) // 2
    return slice(first, first + limit)
