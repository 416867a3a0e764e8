"""Whether a model can read a text at all, going by the scripts that its vocabulary has."""

import functools
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice

import regex
import tokenizers

from mrc_dist.formats.characters import plain

Knows = Callable[[str], bool]  # for a word, or for one character of a script without spaces

_UNIT = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[^\P{L}\p{Han}\p{Hiragana}\p{Katakana}]+")
_SAMPLED, _SAMPLES = 200, 10  # characters, at so many places of a long text
_KNOWN = 0.6  # of a script's units in a text, below which the model cannot read them
# The share of all units above which such a script makes the text unreadable. Texts in any language
# quote names and code in Latin letters.
_MOST, _MOST_LATIN = 0.5, 0.8
_COMMONEST, _NATIVE = 1000, 0.05  # a script is a model's own with that share of its common words
_WHOLE_VOCABULARY = 10_000  # tokens
_NAMES = {"CJK": "Chinese", "HIRAGANA": "Japanese", "KATAKANA": "Japanese", "HANGUL": "Korean"}


def foreign_script(text: str, knows: Knows) -> str | None:
    """The name of the script that makes a text unreadable, if one does."""
    if (step := len(text) // _SAMPLES) > _SAMPLED:
        text = " ".join(text[start : start + _SAMPLED] for start in range(0, len(text), step))
    units, known = Counter[str](), Counter[str]()
    for unit, count in Counter(_units(text)).items():
        units[_script(unit[0])] += count
        known[_script(unit[0])] += count * knows(unit)
    foreign = Counter({name: n for name, n in units.items() if known[name] < _KNOWN * n})
    if "Chinese" in foreign:  # kana alone say little
        foreign["Japanese"] = units["Japanese"]
    script = max(foreign, key=foreign.__getitem__, default=None)
    most = _MOST_LATIN if script == "Latin" else _MOST
    return script if foreign.total() > most * units.total() else None


def without_words_of(question: str, text: str) -> str:
    there = set(_units(text))
    return " ".join(unit for unit in _units(question) if unit not in there)


def knows_of_words(words: Iterable[str]) -> Knows:
    """`words` has the commonest first. A rare word of their own script is no obstacle."""
    units = [_units(word) for word in words]
    scripts = Counter(_script(one[0][0]) for one in islice(filter(None, units), _COMMONEST))
    native = {script for script, count in scripts.items() if count >= _NATIVE * scripts.total()}
    known = {unit for one in units for unit in one}
    return lambda unit: _script(unit[0]) in native or unit in known


def knows_of_tokens(tokenizer: tokenizers.Tokenizer) -> Knows:
    """A letter is not known if it becomes [UNK], or falls apart into bytes.

    A Chinese encoder has the Latin letters, but only to spell a name here and there.
    """
    tokens = tokenizer.get_vocab()
    chinese = sum(_script(token[-1]) == "Chinese" for token in tokens if token)
    only_chinese = len(tokens) >= _WHOLE_VOCABULARY and 2 * chinese > len(tokens)

    @functools.cache
    def has(letter: str) -> bool:
        ids = tokenizer.encode(letter, add_special_tokens=False).ids
        return any(tokenizer.decode([one]).strip(" \ufffd") for one in ids)

    def knows(unit: str) -> bool:
        is_spelled = only_chinese and _script(unit[0]) not in ("Chinese", "Japanese")
        return not is_spelled and all(map(has, unit))

    return knows


def _units(text: str) -> list[str]:
    return _UNIT.findall(unicodedata.normalize("NFC", plain(text)))


@functools.lru_cache(2**16)
def _script(letter: str) -> str:
    name = unicodedata.name(letter, "unknown").partition(" ")[0]
    return _NAMES.get(name, name.title())
