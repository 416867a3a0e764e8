import functools
import json
from collections import Counter
from collections.abc import Sequence
from itertools import repeat
from pathlib import Path
from typing import Self

import numpy as np

from mrc_dist.store.storage import to_json

UNKNOWN = 0
# The files that assets may hold. Training a model further extends each of them.
WORDS = "vocabulary.json"
TAGS = "tags.json"
CHARACTERS = "characters.json"
FREQUENT = "frequent.json"
VOCABULARIES = (WORDS, TAGS, CHARACTERS, FREQUENT)


class Vocabulary:
    """Numbers words from 1, the most frequent first. Any other word is UNKNOWN."""

    def __init__(self, words: Sequence[str]) -> None:
        self.ids = {word: number for number, word in enumerate(words, 1)}

    def __len__(self) -> int:
        return len(self.ids) + 1

    def encode(self, words: Sequence[str]) -> np.ndarray:
        return np.fromiter(map(self.ids.get, words, repeat(UNKNOWN)), np.int64, len(words))

    @classmethod
    def from_counts(cls, counts: Counter[str], min_count: int) -> Self:
        frequent = [word for word, count in counts.items() if count >= min_count]
        return cls(sorted(frequent, key=lambda word: (-counts[word], word)))

    def save(self, folder: Path, name: str = WORDS) -> None:
        (folder / name).write_bytes(to_json(list(self.ids)))

    @classmethod
    def load(cls, folder: Path, name: str = WORDS) -> Self:
        return cls._parse((folder / name).read_bytes())

    @classmethod
    @functools.lru_cache(maxsize=len(VOCABULARIES))
    def _parse(cls, content: bytes) -> Self:
        """A task's parts, and an ensemble's members, all load the same files."""
        return cls(json.loads(content))
