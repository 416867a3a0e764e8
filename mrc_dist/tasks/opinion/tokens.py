"""What the stacked model embeds, from a text's words and their parts of speech (POS)."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from mrc_dist.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class WordTokens:
    """With kind "mixed", a frequent word is word⊕POS, and a rare one its neighbours' POS⊕R⊕POS."""

    kind: str
    frequent: Vocabulary  # of word⊕POS

    def __call__(self, words: Sequence[str], tags: Sequence[str]) -> list[str]:
        if self.kind == "character":
            return list("".join(words))
        if self.kind != "mixed":
            return list(words)
        padded = ["SOS", *tags, "EOS"]
        tagged = map("{}⊕{}".format, words, tags)
        return [
            token if token in self.frequent.ids else f"{before}⊕R⊕{after}"
            for token, before, after in zip(tagged, padded, padded[2:], strict=False)
        ]

    @classmethod
    def fit(cls, kind: str, texts: Iterable[tuple[list[str], list[str]]], min_count: int) -> Self:
        counts: Counter[str] = Counter()
        pairs: set[tuple[str, str]] = set()
        if kind == "mixed":
            for words, tags in texts:
                counts.update(words)
                pairs.update(zip(words, tags, strict=True))
        tokens = sorted(f"{word}⊕{tag}" for word, tag in pairs if counts[word] >= min_count)
        return cls(kind, Vocabulary(tokens))
