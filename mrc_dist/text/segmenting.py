"""Text to lower-case words, with their offsets in the original text."""

import functools
import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mrc_dist.text.cleaning import clean, unchanged

_ENTRY = re.compile(r"^ *(\S.*?)(?: ([0-9]+))?(?: ([a-z]+))? *$", re.MULTILINE)


class Words(NamedTuple):
    """Words hold no whitespace. `offsets` is (words, 2): start and exclusive end."""

    words: list[str]
    offsets: np.ndarray
    tags: list[str]  # parts of speech, if asked for


@dataclass(frozen=True)
class Segmenter:
    """`dictionary` is the text of a jieba user dictionary, so it goes wherever this does."""

    library: str = "jieba"
    cleaning: bool = True
    dictionary: str = ""
    tagging: bool = False

    def __call__(self, text: str) -> Words:
        return _segment(self, text)

    def most(self, words: Sequence[str], texts: Sequence[str]) -> np.ndarray:
        """(texts, words): at most how often each word is among a text's, without segmenting it."""
        texts = [_folded(clean(text).text if self.cleaning else text) for text in texts]
        words, whole = _folded(" ".join(words)).split(), " ".join(texts)
        present = [number for number, word in enumerate(words) if word in whole]
        sought, counts = [words[n] for n in present], np.zeros((len(texts), len(words)), int)
        for row, text in zip(counts, texts, strict=True):
            row[present] = list(map(text.count, sought))
        return counts


def _folded(text: str) -> str:
    """Unlike lower case, this does not depend on a letter's neighbours."""
    return text.encode(errors="replace").decode().casefold()


@functools.lru_cache(maxsize=64)  # neighbouring questions often share a passage
def _segment(segmenter: Segmenter, text: str) -> Words:
    cleaned = clean(text) if segmenter.cleaning else unchanged(text)
    pieces = list(_cutter(segmenter.library, segmenter.dictionary, segmenter.tagging)(cleaned.text))
    tags = []
    if segmenter.tagging:
        tags = [tag for piece, tag in pieces if not piece.isspace()]
        pieces = [piece for piece, _ in pieces]
    words = " ".join(pieces).lower().split()
    lengths = np.fromiter(map(len, pieces), np.intp, len(pieces))
    ends = lengths.cumsum()
    if len(words) < len(pieces):
        real = ~np.fromiter(map(str.isspace, pieces), bool, len(pieces))
        lengths, ends = lengths[real], ends[real]
    offsets = np.empty((len(words), 2), np.int32)
    offsets[:, 0], offsets[:, 1] = cleaned.starts[ends - lengths], cleaned.ends[ends - 1]
    return Words(words, offsets, tags)


@functools.lru_cache(maxsize=4)
def _cutter(library: str, dictionary: str, tagging: bool) -> Callable[[str], Iterable[Any]]:
    """Text to its pieces or, with `tagging`, to pairs of piece and tag."""
    if library == "rjieba":
        import rjieba

        fast = rjieba.Jieba()
        for word, frequency, tag in _ENTRY.findall(dictionary):
            fast.add_word(word, int(frequency) if frequency else None, tag or None)
        cut = fast.tag if tagging else fast.cut
        # Rust refuses half an emoji; its stand-in "?" keeps the offsets.
        return lambda text: cut(text.encode(errors="replace").decode())

    import jieba

    # `initialize` prints, and shares a cache file between all users of the machine. Building
    # the table afresh is as quick as loading that file.
    tokenizer = jieba.Tokenizer()
    tokenizer.FREQ, tokenizer.total = tokenizer.gen_pfdict(tokenizer.get_dict_file())
    tokenizer.initialized = True
    tokenizer.load_userdict(io.StringIO(dictionary))
    if tagging:
        from jieba.posseg import POSTokenizer

        return POSTokenizer(tokenizer).cut
    return tokenizer.cut
