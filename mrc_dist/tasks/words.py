"""The assets of the models that read words: segmenter, vocabulary and vectors."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from mrc_dist import storage
from mrc_dist.formats.records import lines
from mrc_dist.layout import INITIAL
from mrc_dist.tasks.protocol import Map
from mrc_dist.tasks.word_settings import WordSettings
from mrc_dist.text.segmenting import Segmenter
from mrc_dist.text.vectors import read_vectors, train_vectors
from mrc_dist.text.vocabulary import Vocabulary

SEGMENTER_KEYS = ["data.segmenter", "data.clean", "data.dictionary", "data.text_encoding"]
VECTOR_KEYS = [
    "data.text_encoding",
    "data.min_count",
    "data.vectors",
    "data.vector_corpus",
    "data.vector_epochs",
    "data.vector_threads",
    "model.embedding",
]

_DICTIONARY = "dictionary.txt"
VECTORS = f"{INITIAL}/vectors.npy"


def segmenter_for(data: WordSettings, assets: Path | None) -> Segmenter:
    """Before there are assets the user's dictionary is read from their file, later from those."""
    if assets is not None:
        stored = assets / _DICTIONARY  # a model on a pretrained encoder has none
        dictionary = stored.read_text("utf-8") if stored.exists() else ""
    elif data.dictionary:
        url = storage.resolve(data.dictionary)
        dictionary = "".join(line for _, line in lines(url, data.text_encoding))
    else:
        dictionary = ""
    return Segmenter(data.segmenter, data.clean, dictionary)


def make_word_assets(
    sentences: Callable[[], Iterable[str]],
    data: WordSettings,
    width: int,
    folder: Path,
    map: Map,
    cut: Callable[[str], list[str]] | None = None,
) -> dict[str, str]:
    """`sentences` gives the training text, as space-separated words, each time it is called.

    `cut` does the same for the further corpus, where those are not the segmenter's plain words.
    """
    segmenter = segmenter_for(data, None)
    (folder / _DICTIONARY).write_text(segmenter.dictionary, "utf-8")
    counts: Counter[str] = Counter()
    for sentence in sentences():
        counts.update(sentence.split())
    vocabulary = Vocabulary.from_counts(counts, data.min_count)
    vocabulary.save(folder)
    notes = {"vocabulary": _share(vocabulary.ids, counts)}
    if data.vectors == "random":
        return notes
    if data.vectors == "word2vec":
        segment = partial(_segment, cut or partial(_words, segmenter))
        further = chain.from_iterable(map(segment, _corpus_chunks(data)))
        text = chain(sentences(), further)
        table = train_vectors(text, vocabulary, width, data.vector_epochs, data.vector_threads)
    else:
        table = read_vectors(storage.resolve(data.vectors), vocabulary, width, data.text_encoding)
    (folder / INITIAL).mkdir(exist_ok=True)
    np.save(folder / VECTORS, table)
    covered = [word for word, row in vocabulary.ids.items() if not np.isnan(table[row, 0])]
    return notes | {"with a vector": _share(covered, counts)}


def initial_vectors(assets: Path) -> np.ndarray | None:
    return np.load(assets / VECTORS) if (assets / VECTORS).exists() else None


def _share(words: Iterable[str], counts: Counter[str]) -> str:
    found = [counts[word] for word in words]
    return f"{len(found):,} words, {sum(found) / max(counts.total(), 1):.1%} of the training text"


def _corpus_chunks(data: WordSettings) -> Iterator[list[str]]:
    for url in storage.matching(data.vector_corpus):
        texts = (line for _, line in lines(url, data.text_encoding))
        while chunk := list(islice(texts, 1000)):
            yield chunk


def _words(segmenter: Segmenter, text: str) -> list[str]:
    return segmenter(text).words


def _segment(cut: Callable[[str], list[str]], texts: list[str]) -> list[str]:
    return [" ".join(cut(text)) for text in texts]
