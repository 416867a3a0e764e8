"""Word vectors as a (vocabulary, width) table. A word without a vector has a row of NaN."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from mrc_dist.errors import UserError
from mrc_dist.formats.records import lines
from mrc_dist.store import storage
from mrc_dist.text.vocabulary import Vocabulary

_Entry = tuple[str, np.ndarray]  # a word and its vector


def read_vectors(url: str, vocabulary: Vocabulary, width: int, encoding: str) -> np.ndarray:
    """A GloVe or word2vec file. A word takes its lower-case entry, else the first in any case."""
    table = np.full((len(vocabulary), width), np.nan, np.float32)
    binary = storage.name(url).lower().removesuffix(".gz").endswith(".bin")
    entries = _binary(url, width) if binary else _text(url, vocabulary, width, encoding)
    for word, vector in entries:
        row = vocabulary.ids.get(word.lower())
        if row is not None and (word in vocabulary.ids or np.isnan(table[row, 0])):
            table[row] = vector
    if np.isnan(table).all():
        raise UserError(f"{url} holds no word of the training data. Check data.vectors.")
    return table


def _check_width(url: str, actual: int, width: int) -> None:
    if actual != width:
        raise UserError(f"{url} holds vectors of {actual} numbers. Set model.embedding={actual}.")


def _binary(url: str, width: int) -> Iterator[_Entry]:
    from gensim.models import KeyedVectors

    with storage.local_copy(url) as path:
        try:
            vectors = KeyedVectors.load_word2vec_format(path, binary=True, unicode_errors="replace")
        except (ValueError, EOFError) as error:
            raise UserError(f"{url} is not in word2vec's binary format: {error}") from None
    _check_width(url, vectors.vector_size, width)
    return zip(vectors.index_to_key, vectors.vectors, strict=True)


def _text(url: str, vocabulary: Vocabulary, width: int, encoding: str) -> Iterator[_Entry]:
    numbered = lines(url, encoding)
    first = next(numbered, None)
    if first is None:
        raise UserError(f"{url}, line 1: the file is empty.")
    fields = first[1].split()
    if len(fields) == 2 and all(map(str.isdecimal, fields)):  # word2vec's header: words, width
        _check_width(url, int(fields[1]), width)
    else:
        numbers = _trailing_numbers(fields[1:])
        if not numbers:
            raise UserError(f"{url}, line {first[0]}: expected a word and {width} numbers.")
        _check_width(url, numbers, width)
        numbered = chain([first], numbered)
    for number, line in numbered:
        word, *values = line.rstrip().replace("\t", " ").rsplit(" ", width)  # a word may be "a b"
        wanted = word.lower() in vocabulary.ids
        if len(values) < width or (wanted and _trailing_numbers(values) < width):
            raise UserError(f"{url}, line {number}: expected a word and {width} numbers.")
        if wanted:
            yield word, np.array(values, np.float32)


def _trailing_numbers(fields: list[str]) -> int:
    for count, field in enumerate(reversed(fields)):
        try:
            if not abs(float(field)) < 1e30:  # NaN, infinite or absurdly large
                return count
        except ValueError:
            return count
    return len(fields)
