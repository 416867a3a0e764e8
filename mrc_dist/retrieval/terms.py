"""What a passage or a question is searched by: words without case, width or accents."""

import unicodedata
from collections import Counter

import regex

from mrc_dist.documents.cutting import CJK
from mrc_dist.documents.wrapping import GONE, rejoined
from mrc_dist.formats.characters import plain
from mrc_dist.text.segmenting import Segmenter
from mrc_dist.text.shortening import CHINESE_ASKING, ENGLISH_ASKING, asking_sentences

_QUESTION_CHARACTERS, _QUESTION_TERMS = 2000, 64  # that are searched for
_LONG, _STRESS = 24, 3  # beyond so many terms, those of the sentences that ask count that often
# Documents seldom hold these words, so BM25 would take them for the most telling of a question.
_ASKING = regex.compile(f"{ENGLISH_ASKING}|do|does|did|{CHINESE_ASKING}")
# Accents are dropped; so are the strokes and ligatures that Unicode does not decompose.
_UNACCENTED = dict.fromkeys(range(0x300, 0x370), "") | str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
)
_GAP = regex.compile(r"(?<=\p{Han})\s+(?=\p{Han})|(?<=[a-z])[-\u2010](?=[a-z])")
_SYMBOL = regex.compile(r"[\p{So}\p{No}\u200b]")
_SPELLED = regex.compile(r"[\p{Greek}\p{Cyrillic}]+")  # jieba would cut these into letters
_WORD = regex.compile(r"[\p{L}\p{N}_]+")


def terms_of(text: str) -> tuple[list[str], list[str]]:
    """The terms with every doubtful gap closed, and the further ones with all of them open.

    So "Wi-Fi" is found by wifi and by fi, "门 票" by 门票 and by 票, and "Acme™" by acme.
    """
    closed = _GAP.sub("", _bare(text.replace(GONE, "")))
    opened = _bare(_SYMBOL.sub(r" \g<0> ", text.replace(GONE, " ")))
    terms = _words(closed)
    if opened.split() == closed.split():
        return terms, []
    return terms, list((Counter(_words(opened)) - Counter(terms)).elements())


def sought_by(question: str) -> list[str]:
    """Its terms, without the words that only ask. One in capitals, such as WHO, is a name."""
    terms = _telling(question)
    if len(terms) <= _LONG and len(question) <= _QUESTION_CHARACTERS:
        return terms
    asking = _telling(asking_sentences(question))
    if len(asking) > _QUESTION_TERMS:
        return asking[: _QUESTION_TERMS // 2] + asking[-_QUESTION_TERMS // 2 :]
    others = [term for term in terms if term not in asking][: _QUESTION_TERMS - len(asking)]
    return asking * _STRESS + others if others else asking


def _telling(question: str) -> list[str]:
    if len(question) > _QUESTION_CHARACTERS:
        half = _QUESTION_CHARACTERS // 2
        question = f"{question[:half]} {question[-half:]}"
    terms, further = terms_of(rejoined(question))
    distinct = list(dict.fromkeys(terms + further))
    names = {word.lower() for word in regex.findall("[A-Z]{2,}", question)}
    telling = [term for term in distinct if term in names or not _ASKING.fullmatch(term)]
    return telling or distinct


def _bare(text: str) -> str:
    return unicodedata.normalize("NFC", plain(text).translate(_UNACCENTED))


def _words(text: str) -> list[str]:
    """With the pairs of characters in long Chinese ones: 门票 must find 门票价格."""
    segmented = Segmenter("rjieba", cleaning=False)(_SPELLED.sub(" ", text)).words
    words = _WORD.findall(" ".join(segmented)) + _SPELLED.findall(text)
    long_words = [word for word in words if len(word) > 2 and word > CJK]
    return words + [word[n : n + 2] for word in long_words for n in range(len(word) - 1)]
