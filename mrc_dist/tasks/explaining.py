"""What the report shows of an answer: why it was missed, and where its probability lay."""

import re
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import regex
from rapidfuzz.distance import LCSseq

from mrc_dist.formats.characters import plain

NOT_CHOSEN, CUT_OFF, WRONG_SPAN = "passage not chosen", "answer cut off", "wrong span"
NOT_READ, WRONG_DOCUMENT, NO_MATCH = "passage not read", "wrong document", "no matching span"
WRONG_YESNO = "wrong yes or no"
ABSTAINED, UNANSWERABLE = "gave no answer", "no answer was right"
NOT_QUOTED = "reference not in the passage"
CAUSES = {
    NOT_CHOSEN: "The text that the model read does not hold the reference.",
    CUT_OFF: "A limit on length kept the model from a right answer.",
    NOT_READ: "The documents hold a better span than any in the text that the model read.",
    WRONG_DOCUMENT: "The model read a better span in another document than the one it chose.",
    WRONG_SPAN: "The model read a better span in the same text, and chose another.",
    NO_MATCH: "The reference is in the labeller's own words, so no span equals it.",
    WRONG_YESNO: "The model gave the wrong one of yes and no, or erred on whether one was wanted.",
    NOT_QUOTED: "The question's passage does not hold the reference word for word.",
    ABSTAINED: "The model read the reference, and abstained.",
    UNANSWERABLE: "The question has no answer, and the model gave one.",
}
MOST_REPEATS = 100  # of a reference in one text, that are compared
_LEVELS = 10  # of shading
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[{_UNSPACED}\p{{S}}]|[\p{{L}}\p{{N}}\p{{M}}--{_UNSPACED}]+", regex.V1)
_SENTENCE_END = re.compile(r"[。！？!?；;\n]|\.\s")
_AROUND = 300  # characters on each side of a span that tell what it is about


def _words(text: str) -> list[str]:
    """Without punctuation. In a script without spaces, each character is a word."""
    return _WORD.findall(plain(text))


def is_near(span: str, references: Iterable[str]) -> bool:
    """Whether it shares over half of its words, and of a reference's, in the same order."""
    words = _words(span)
    return any(
        2 * LCSseq.similarity(words, wanted) > max(len(words), len(wanted))
        for wanted in map(_words, references)
    )


def relevance(question: str, text: str, start: int, end: int, title: str = "") -> int:
    """How much of the question stands around `text[start:end]`. Its own sentence counts twice."""

    def terms(part: str) -> set[str]:
        words = _words(part)
        return {*words, *(a + b for a, b in pairwise(words) if len(a + b) == 2)}

    before, after = text[max(start - _AROUND, 0) : start], text[end - 1 : end + _AROUND]
    sentence = _SENTENCE_END.split(before)[-1], _SENTENCE_END.split(after)[0]
    asked, inner = terms(question), text[start : end - 1]
    parts = inner.join(sentence), f"{title} {before}{inner}{after}"
    # Long words tell more than "is" and "the" do.
    return sum(len(term) ** 2 for part in parts for term in asked & terms(part))


def inside(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """For each token, the probability that the answer starts no later and ends no earlier."""
    return start.cumsum() * end[::-1].cumsum()[::-1]


def shades(offsets: np.ndarray, shares: np.ndarray, peak: float) -> list[tuple[int, int, float]]:
    """(start, end, probability) in the text's order, rounded to tenths of the question's `peak`.

    Neighbours that round alike are joined, and what rounds to nothing is left out.
    """
    levels = np.rint(_LEVELS * shares / peak) if peak > 0 else np.zeros(len(shares))
    joined: list[tuple[int, int, float]] = []
    for (start, end), level in sorted(zip(offsets.tolist(), levels.tolist(), strict=True)):
        share = float(f"{peak * level / _LEVELS:.3g}")
        if joined and joined[-1][2] == share and start <= joined[-1][1] + 1:  # across a space
            start = joined.pop()[0]
        joined.append((start, end, share))
    return [shade for shade in joined if shade[2]]
