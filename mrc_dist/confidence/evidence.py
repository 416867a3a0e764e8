"""Which questions are evidence for a promise: labelled, distinct, and not trained on."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from mrc_dist import layout, storage
from mrc_dist.formats.characters import folded
from mrc_dist.formats.records import Fields
from mrc_dist.shards.format import from_npy, to_npy

# Hashes of a question's text and of its own passage. That of the passage is 0 if it has none, and
# the question is then the same as any other with its text.
Asked = Sequence[int]

UNLABELLED = "no answer is given"
REPEATED = "an earlier row asks the same"
TRAINED = "the model was trained on the question"
_PASSAGE_CHARACTERS = 300  # that tell a passage from another
_MOST_PASSAGES = 10  # on which one question counts
FEWEST_WORDINGS = 25  # of the questions, so that no promise rests on a few asked of many passages


def asked_in(question: str, fields: Fields) -> list[int]:
    """`fields` are its record's, or empty if its passages were retrieved."""
    names = ("context", "passage", "documents")
    passage = next((fields[name] for name in names if fields.get(name)), None)
    while passage and isinstance(passage, list | dict):
        passage = passage[0] if isinstance(passage, list) else passage.get("paragraphs")
    return [_hash(question), _hash(str(passage)[:_PASSAGE_CHARACTERS]) if passage else 0]


def _hash(text: str) -> int:
    return int(storage.fingerprint("".join(filter(str.isalnum, folded(text))) or text), 16)


def read_asked(folder: str, name: str = layout.QUESTION_HASHES) -> np.ndarray:
    """(questions, 2), for a model or for prepared examples. Empty if they were not recorded."""
    url = f"{folder}/{name}"
    hashes = from_npy(storage.read(url)) if storage.exists(url) else np.empty((0, 2), np.uint64)
    if hashes.ndim == 1:  # version 0.1 hashed no passages, so each is taken for another
        return np.column_stack([hashes, np.arange(1, len(hashes) + 1, dtype=np.uint64)])
    return hashes


def write_asked(
    folder: str, hashes: np.ndarray, name: str = layout.QUESTION_HASHES
) -> dict[str, str]:
    """Returns the file's checksum, by its name."""
    storage.write(url := f"{folder}/{name}", to_npy(hashes))
    return {name: storage.digest(url)}


class Evidence:
    """Sees a stream of questions. `trained` holds what `read_asked` gave."""

    def __init__(self, trained: Iterable[np.ndarray] = ()) -> None:
        self._trained, self._seen = defaultdict[int, set[int]](set), defaultdict[int, set[int]](set)
        for text, passage in (row for hashes in trained for row in hashes.tolist()):
            self._trained[text].add(passage)
        self.admitted = 0
        self.left_out = Counter[str]()  # by cause

    @property
    def wordings(self) -> int:
        return sum(map(bool, self._seen.values()))

    def admits(self, asked: Asked, is_labelled: bool) -> bool:
        text, passage = asked
        trained, seen = self._trained.get(text, set()), self._seen[text]
        if not is_labelled:
            self.left_out[UNLABELLED] += 1
        elif trained and (not passage or trained & {0, passage}):
            self.left_out[TRAINED] += 1
        elif passage in seen or len(seen) >= _MOST_PASSAGES:
            self.left_out[REPEATED] += 1
        else:
            seen.add(passage)
            self.admitted += 1
            return True
        return False
