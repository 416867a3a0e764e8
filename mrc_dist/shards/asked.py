"""Hashes of the questions that shards hold, and of those that a model was trained on."""

from collections.abc import Sequence

import numpy as np

from mrc_dist.formats.characters import folded
from mrc_dist.formats.records import Fields
from mrc_dist.shards.format import from_npy, to_npy
from mrc_dist.store import layout, storage, upgrades

# Hashes of a question's text and of its own passage. That of the passage is 0 if it has none, and
# the question is then the same as any other with its text.
QuestionHashes = Sequence[int]

_PASSAGE_CHARACTERS = 300  # that tell a passage from another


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
    if not storage.exists(url):
        return np.empty((0, 2), np.uint64)
    return upgrades.question_hashes(from_npy(storage.read(url)))


def write_asked(
    folder: str, hashes: np.ndarray, name: str = layout.QUESTION_HASHES
) -> dict[str, str]:
    """Returns the file's checksum, by its name."""
    storage.write(url := f"{folder}/{name}", to_npy(hashes))
    return {name: storage.digest(url)}
