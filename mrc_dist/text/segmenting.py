"""Text to lower-case words, with their offsets in the original text."""

import functools
import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np

from mrc_dist.text.cleaning import clean, clean_text, unchanged
from mrc_dist.text.shortening import asking_part

# A line of a jieba user dictionary: a word, then perhaps its frequency and its tag.
_ENTRY = re.compile(r"(.+?)(?: ([0-9]+))?(?: ([a-z]+))?")
# jieba's time is quadratic in a run of these characters, so a longer one is cut.
LONGEST_RUN = 2000
_RUN = re.compile(rf"[\u4e00-\u9fd5a-zA-Z0-9+#&._%-]{{1,{LONGEST_RUN}}}")
# A word's first three characters are hashed to 16 bits, as the top half of their weighted sum.
_HASH_WEIGHTS = np.array([0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D], np.uint32)


@dataclass
class Words:
    words: list[str]  # none holds whitespace
    tags: list[str]  # parts of speech, if asked for
    find_offsets: Callable[[], np.ndarray]  # they cost as much as the words, and often go unused

    @functools.cached_property
    def offsets(self) -> np.ndarray:
        """(words, 2): start and exclusive end."""
        return self.find_offsets()

    def asking(self, question: str, limit: int) -> list[int]:
        """For the words of that question: the numbers of at most `limit`, with those that ask."""
        if len(self.words) <= limit:
            return list(range(len(self.words)))
        return asking_part(question, self.offsets, limit).tolist()

    def at(self, numbers: Iterable[int]) -> list[str]:
        return [self.words[number] for number in numbers]


@dataclass(frozen=True)
class Segmenter:
    """`dictionary` is a jieba user dictionary's text, not its path, so workers need no file."""

    library: str = "jieba"
    cleaning: bool = True
    dictionary: str = ""
    tagging: bool = False

    @functools.lru_cache(maxsize=64)  # noqa: B019  Neighbouring questions often share a passage.
    def __call__(self, text: str) -> Words:
        split = _splitter(self.library, self.dictionary, self.tagging)
        tokens = list(split(self._cleaned(text)))
        tags = []
        if self.tagging:
            tags = [tag for token, tag in tokens if not token.isspace()]
            tokens = [token for token, _ in tokens]
        words = " ".join(tokens).lower().split()
        return Words(words, tags, lambda: _offsets(text, self.cleaning, tokens, len(words)))

    def most(self, words: Sequence[str], texts: Sequence[str]) -> np.ndarray:
        """(texts, words): an upper bound on each word's count, found without segmenting.

        It counts the places where one, two or three characters hash as the word's beginning does.
        """
        # Unlike `lower`, `casefold` maps a letter the same way whatever its neighbours are.
        texts = [self._cleaned(text).casefold() for text in texts]
        width = len(_HASH_WEIGHTS)
        beginnings = "".join([word.casefold()[:width].ljust(width, "\0") for word in words])
        hashes = _codes(beginnings).reshape(-1, width) @ _HASH_WEIGHTS >> 16
        columns = np.zeros(1 << 16, np.int32)  # by hash; 0 is for all other text
        columns[hashes] = np.arange(1, len(words) + 1)
        counts = np.zeros((len(texts), len(words) + 1), int)
        rows = np.repeat(np.arange(len(texts)) * counts.shape[1], list(map(len, texts)))
        codes, sums = _codes("".join(texts) + "\0" * width), np.zeros(len(rows), np.uint32)
        for shift, weight in enumerate(_HASH_WEIGHTS):
            sums += codes[shift : shift + len(rows)] * weight
            cells = rows + columns.take(sums >> 16)
            counts += np.bincount(cells, minlength=counts.size).reshape(counts.shape)
        return counts[:, columns[hashes]]

    def idle_entries(self) -> list[str]:
        """The dictionary's words that are split even when they stand alone.

        A frequency of 0 asks for just that, so such entries are left out.
        """
        split = _splitter(self.library, self.dictionary, False)
        words = (word for word, frequency, _ in _entries(self.dictionary) if frequency != "0")
        return [word for word in dict.fromkeys(words) if [*split(self._cleaned(word))] != [word]]

    def _cleaned(self, text: str) -> str:
        return clean_text(text) if self.cleaning else text


def _entries(dictionary: str) -> list[tuple[str, ...]]:
    matches = (_ENTRY.fullmatch(line.strip(" ")) for line in dictionary.split("\n"))
    return [match.groups("") for match in matches if match and not match[0].isspace()]


def _codes(text: str) -> np.ndarray:
    """A lone surrogate becomes "?", as it does for rjieba."""
    return np.frombuffer(text.encode("utf-32-le", "replace"), "<u4")


def _offsets(text: str, cleaning: bool, tokens: list[str], words: int) -> np.ndarray:
    """`tokens` are that many words, and whitespace. Together they cover the cleaned text."""
    cleaned = clean(text) if cleaning else unchanged(text)
    lengths = np.fromiter(map(len, tokens), np.intp, len(tokens))
    ends = lengths.cumsum()
    if words < len(tokens):
        is_word = ~np.fromiter(map(str.isspace, tokens), bool, len(tokens))
        lengths, ends = lengths[is_word], ends[is_word]
    offsets = np.empty((words, 2), np.int32)
    offsets[:, 0], offsets[:, 1] = cleaned.starts[ends - lengths], cleaned.ends[ends - 1]
    return offsets


@functools.lru_cache(maxsize=4)
def _splitter(library: str, dictionary: str, tagging: bool) -> Callable[[str], Iterable[Any]]:
    """Text to its tokens or, with `tagging`, to pairs of token and tag."""
    if library == "rjieba":
        import rjieba

        rust = rjieba.Jieba()
        for word, frequency, tag in _entries(dictionary):
            rust.add_word(word, int(frequency) if frequency else None, tag or None)
        cut = rust.tag if tagging else rust.cut
        # Rust rejects a lone surrogate (half an emoji). Replacing it with "?" keeps the offsets.
        return lambda text: cut(text.encode(errors="replace").decode())

    import jieba

    # `initialize` prints, and shares a cache file between all users of the machine. Building
    # the table afresh is as quick as loading that file.
    tokenizer = jieba.Tokenizer()
    tokenizer.FREQ, tokenizer.total = tokenizer.gen_pfdict(tokenizer.get_dict_file())
    tokenizer.initialized = True
    # jieba stores each prefix of a word, which for a very long one would fill the memory.
    lines = (line for line in dictionary.split("\n") if len(line) <= LONGEST_RUN)
    tokenizer.load_userdict(io.StringIO("\n".join(lines)))
    if tagging:
        from jieba.posseg import POSTokenizer

        tokenizer = POSTokenizer(tokenizer)
    return lambda text: chain.from_iterable(map(tokenizer.cut, _without_long_runs(text)))


def _without_long_runs(text: str) -> list[str]:
    if len(text) <= LONGEST_RUN:
        return [text]
    cuts = [run.end() for run in _RUN.finditer(text) if len(run[0]) == LONGEST_RUN]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]
