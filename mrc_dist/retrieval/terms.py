"""What a passage or a question is searched by: words without case, width, accents or endings."""

import functools
import unicodedata
from collections import Counter
from string import ascii_lowercase
from typing import NamedTuple

import opencc
import regex
from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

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
# jieba would cut these into letters, and C++ and C# would be C.
_WHOLE = regex.compile(r"[\p{Greek}\p{Cyrillic}]+|(?<![a-z\d])[a-z](?:\+\+|#)(?![a-z+#])")
_WORD = regex.compile(r"[\p{L}\p{N}]+")
_HAN = regex.compile(r"\p{Han}")
_CODE = regex.compile(r"[a-z\d]++(?:[-\u2010\u2011\u2013_][a-z\d]++)*+")  # KX-500
_NAME_AND_NUMBER = regex.compile(r"(v|[a-z]+(?=\d\d))(\d+)")  # v5 and KX500
_NUMBER = regex.compile(r"\d++(?:,\d{3}(?!\d))*+(?:\.\d++)*+")  # 1,000 and 5.4
_MAY_BE_MISSPELT = regex.compile("[a-z]{6,30}")
_STEMMER = TextAnalyzerBuilder(Tokenizer.whitespace()).filter(Filter.stemmer("english")).build()


class Terms(NamedTuple):
    """So "Wi-Fi" is found by wifi and by fi, "门 票" by 门票 and by 票, and KX-500 by kx500."""

    closed: list[str]  # with every doubtful gap closed
    opened: list[str]  # the further ones with all of them open
    respelt: list[str]  # numbers and codes, as they may also be written


def terms_of(text: str) -> Terms:
    closed = _GAP.sub("", _bare(text.replace(GONE, "")))
    opened = _bare(_SYMBOL.sub(r" \g<0> ", text.replace(GONE, " ")))
    terms = _words(closed)
    further = Counter(_words(opened)) - Counter(terms) if opened.split() != closed.split() else None
    return Terms(terms, list(further.elements()) if further else [], _respelt(closed))


def indexed_by(terms: Terms) -> list[str]:
    """With the characters of Chinese words: 茶 must find 绿茶."""
    return stems([*terms.closed, *terms.opened, *terms.respelt]) + characters_of(terms.closed)


def characters_of(words: list[str]) -> list[str]:
    """Longer words are among the terms as their pairs."""
    return _HAN.findall("".join(word for word in words if len(word) == 2))


def stems(words: list[str]) -> list[str]:
    return _STEMMER.analyze(" ".join(words))


def misspelt_as(word: str) -> list[str]:
    """The stems of all that is one slip of a finger away from a long word."""
    near = []
    for at in range(len(word) + 1) if _MAY_BE_MISSPELT.fullmatch(word) else ():
        before, after = word[:at], word[at:]
        near += [before + after[1:], before + after[1::-1] + after[2:]]
        near += [before + one + rest for one in ascii_lowercase for rest in (after, after[1:])]
    return sorted(set(stems(near)))


def is_chinese(text: str) -> bool:
    return 5 * len(_HAN.findall(text)) > len(text)


def simplified(text: str) -> str:
    return text if text.isascii() else text.translate(_SIMPLIFIED)


def sought_by(question: str, respelt: bool = True) -> list[str]:
    """Its terms, without the words that only ask. One in capitals, such as WHO, is a name."""
    terms = _telling(question, respelt)
    if len(terms) <= _LONG and len(question) <= _QUESTION_CHARACTERS:
        return terms
    asking = _telling(asking_sentences(question), respelt)
    if len(asking) > _QUESTION_TERMS:
        return asking[: _QUESTION_TERMS // 2] + asking[-_QUESTION_TERMS // 2 :]
    others = [term for term in terms if term not in asking][: _QUESTION_TERMS - len(asking)]
    return asking * _STRESS + others if others else asking


def _telling(question: str, respelt: bool) -> list[str]:
    if len(question) > _QUESTION_CHARACTERS:
        half = _QUESTION_CHARACTERS // 2
        question = f"{question[:half]} {question[-half:]}"
    terms = terms_of(rejoined(question))
    distinct = list(dict.fromkeys(terms.closed + terms.opened + terms.respelt * respelt))
    names = {word.lower() for word in regex.findall("[A-Z]{2,}", question)}
    telling = [term for term in distinct if term in names or not _ASKING.fullmatch(term)]
    return telling or distinct


def _bare(text: str) -> str:
    return simplified(unicodedata.normalize("NFC", plain(text).translate(_UNACCENTED)))


class _Simplified(dict[int, str]):
    """One character at a time, so that a word is spelt the same in any sentence."""

    @functools.cached_property
    def _converter(self) -> opencc.OpenCC:
        return opencc.OpenCC("t2s")

    def __missing__(self, code: int) -> str:
        self[code] = self._converter.convert(chr(code)) if _HAN.match(chr(code)) else chr(code)
        return self[code]


_SIMPLIFIED = _Simplified()


def _respelt(text: str) -> list[str]:
    terms = [number.replace(",", "") for number in _NUMBER.findall(text) if not number.isdigit()]
    for code in _CODE.findall(text):
        if code.isalnum():
            terms += parts.groups() if (parts := _NAME_AND_NUMBER.fullmatch(code)) else ()
        elif not (joined := "".join(_WORD.findall(code))).isdigit():
            terms.append(joined)
    return terms


def _words(text: str) -> list[str]:
    """With the pairs of characters in long Chinese ones: 门票 must find 门票价格."""
    segmented = Segmenter("rjieba", cleaning=False)(_WHOLE.sub(" ", text)).words
    words = _WORD.findall(" ".join(segmented)) + _WHOLE.findall(text)
    long_words = [word for word in words if len(word) > 2 and word > CJK]
    return words + [word[n : n + 2] for word in long_words for n in range(len(word) - 1)]
