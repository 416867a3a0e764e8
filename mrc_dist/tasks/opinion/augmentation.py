"""Makes Unidentified examples out of True ones, by deleting the sentences that give evidence."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from mrc_dist.shards.format import Example

KEYWORDS = 10
FEWEST_WORDS = 5
_SENTENCE_END = re.compile(r"[。！？；!?;.…]+")
_WORD = re.compile(r"\w")


def augmented(train: Iterable[Example], counts: Counter[str]) -> Iterator[Example]:
    """Each example, and after it what it gave. `train` is read twice, and never held whole."""
    texts, holding = 0, Counter[str]()
    for example in train:
        for part in ("statement", "passage"):
            texts += 1
            holding.update(set(example[part]["words"].split()))

    def keywords(words: Sequence[str]) -> set[str]:
        weights = {
            word: count * (1 + math.log((1 + texts) / (1 + holding[word])))
            for word, count in Counter(filter(_WORD.search, words)).items()
        }
        return set(sorted(weights, key=lambda word: (-weights[word], word))[:KEYWORDS])

    for example in train:
        yield example
        if example["label"] != 0:
            continue
        words, tags = (example["passage"][key].split() for key in ("words", "tags"))
        shared = keywords(example["statement"]["words"].split()) & keywords(words)
        kept = [i for s in _sentences(words) if shared.isdisjoint(words[i] for i in s) for i in s]
        if FEWEST_WORDS <= len(kept) < len(words):
            counts["added: Unidentified, with the evidence deleted"] += 1
            left = [words[i] for i in kept]
            passage = {"words": " ".join(left), "tags": " ".join(tags[i] for i in kept)}
            passage["text"] = re.sub(r"(?<![ -~]) | (?![ -~])", "", passage["words"])
            yield example | {"passage": passage, "label": 2, "length": len(kept)}


def _sentences(words: Sequence[str]) -> Iterator[range]:
    start = 0
    for stop, word in enumerate(words, 1):
        if stop == len(words) or _SENTENCE_END.fullmatch(word):
            yield range(start, stop)
            start = stop
