"""The input of the models that read words: segmenter, vocabulary and vectors."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from mrc_dist.formats.records import lines
from mrc_dist.settings import Config
from mrc_dist.store import layout, patterns, storage
from mrc_dist.tasks.inputs.settings import VECTOR_KEYS, WordData, WordModel
from mrc_dist.tasks.schema import Compute, TextBatch
from mrc_dist.text import word2vec
from mrc_dist.text.literacy import Knows, knows_of_words
from mrc_dist.text.segmenting import Segmenter
from mrc_dist.text.vectors import read_vectors
from mrc_dist.text.vocabulary import Vocabulary

_PARTS_COUNTED_HERE = 40  # about a second's work, which is not worth starting workers for
SEGMENTER_KEYS = ("data.segmenter", "data.clean", "data.dictionary", "data.text_encoding")


def segmenter_for(data: WordData, assets: Path | None) -> Segmenter:
    """The user's dictionary is read from their file until there are assets, and then from those."""
    dictionary = ""
    if assets is None and data.dictionary:
        url = storage.resolve(data.dictionary)
        dictionary = "".join(line for _, line in lines(url, data.text_encoding))
    elif assets and (assets / layout.DICTIONARY).exists():  # a model on an encoder has none
        dictionary = (assets / layout.DICTIONARY).read_text("utf-8")
    return Segmenter(data.segmenter, data.clean, dictionary)


class WordInputs:
    """Assets are read in `__init__`, since their folder may be a temporary copy."""

    segmenter_keys = SEGMENTER_KEYS

    def __init__(self, config: Config, assets: Path | None) -> None:
        assert isinstance(config.data, WordData) and isinstance(config.model, WordModel)
        self.data = config.data
        self._width = config.model.embedding
        if assets:
            self.segmenter = segmenter_for(self.data, assets)
            self.vocabulary = Vocabulary.load(assets)

    @cached_property
    def segmenter(self) -> Segmenter:
        return segmenter_for(self.data, None)

    def words(self, text: str) -> list[str]:
        return self.segmenter(text).words

    def encode(self, text: str) -> np.ndarray:
        """An empty text is read as one unknown word."""
        return self.vocabulary.encode(self.words(text) or [""])

    def encode_question(self, text: str, limit: int) -> np.ndarray:
        words = self.segmenter(text)
        return self.vocabulary.encode(words.at(words.asking(text, limit)) or [""])

    def knows(self) -> Knows:
        """A tagged word is written word⊕TAG, and what stands for a rare one has two ⊕."""
        words = (word for word in self.vocabulary.ids if word.count("⊕") < 2)
        return knows_of_words(word.partition("⊕")[0] for word in words)

    def collate(self, texts: Sequence[np.ndarray]) -> TextBatch[np.ndarray]:
        return {"tokens": np.concatenate(texts), "token_lengths": np.array(list(map(len, texts)))}

    def asset_keys(self, vocabulary_keys: Sequence[str]) -> list[str]:
        data_keys = (f"data.{key}" for key in ("train", "text_encoding", *VECTOR_KEYS))
        return [*data_keys, "model.embedding", *vocabulary_keys]

    def make_assets(
        self,
        sentences: Callable[[], Iterable[str]],
        folder: Path,
        compute: Compute,
        split: Callable[[str], list[str]] | None = None,
        min_count: int | None = None,
    ) -> dict[str, str]:
        """`sentences` gives the training text, as space-separated words. It is called once.

        `split` makes the same of data.vector_corpus, if they are not the segmenter's plain words.
        """
        data = self.data
        (folder / layout.DICTIONARY).write_text(self.segmenter.dictionary, "utf-8")
        parts = word2vec.parts_of(sentences())
        with storage.scratch() as scratch:
            text = Path(scratch)
            if data.vectors == "word2vec":
                parts = word2vec.stored(parts, text)
            counts = _word_counts(parts, compute)
            vocabulary = Vocabulary.from_counts(counts, min_count or data.min_count)
            vocabulary.save(folder)
            notes = {"vocabulary": _coverage(vocabulary.ids, counts)}
            if idle := self.segmenter.idle_entries():
                notes["dictionary"] = (
                    f"{len(idle):,} of its entries can never apply, such as {idle[0][:40]!r}. "
                    "A word may hold no spaces and few symbols, "
                    "and its frequency must not be too low."
                )
            if data.vectors == "random":
                return notes
            if data.vectors == "word2vec":
                split = split or self.words
                table, threads = self._word2vec(text, vocabulary, counts, split, compute)
                if threads > 1:
                    notes["Word2Vec"] = f"{threads} threads; only data.vector_threads=1 repeats"
            else:
                url = storage.resolve(data.vectors)
                table = read_vectors(url, vocabulary, self._width, data.text_encoding)
        (folder / layout.INITIAL).mkdir(exist_ok=True)
        np.save(folder / layout.VECTORS, table)
        has_vector = ~np.isnan(table[:, 0])
        covered = [word for word, row in vocabulary.ids.items() if has_vector[row]]
        return notes | {"with a vector": _coverage(covered, counts)}

    def _word2vec(
        self,
        text: Path,
        vocabulary: Vocabulary,
        counts: Counter[str],
        split: Callable[[str], list[str]],
        compute: Compute,
    ) -> word2vec.TrainedVectors:
        """`text` holds the training text, whose words are counted. data.vector_corpus joins it."""
        data = self.data
        if data.vector_corpus:
            chunks = compute.map(partial(_sentences, split), _corpus_chunks(data))
            parts = word2vec.stored(word2vec.parts_of(chain.from_iterable(chunks)), text)
            counts = counts + _word_counts(parts, compute)
        most = word2vec.most_threads(text)
        if data.vector_threads != "auto":
            most = min(most, data.vector_threads)
        job = word2vec.Word2Vec(vocabulary, counts, self._width, data.vector_epochs)
        return compute.on_cores(job, text, most, compute.say)


def _word_counts(parts: Iterator[str], compute: Compute) -> Counter[str]:
    counts = Counter[str]()
    for part in islice(parts, _PARTS_COUNTED_HERE):
        counts.update(part.split())
    if following := next(parts, None):
        for counted in compute.map(_counted, chain([following], parts)):
            counts.update(counted)
            compute.say(f"counting words: {len(counts):,} different ones")
    return counts


def _counted(part: str) -> Counter[str]:
    return Counter(part.split())


def _coverage(words: Iterable[str], counts: Counter[str]) -> str:
    frequencies = [counts[word] for word in words]
    share = sum(frequencies) / max(counts.total(), 1)
    return f"{len(frequencies):,} words, {share:.1%} of the training text"


def _corpus_chunks(data: WordData) -> Iterator[list[str]]:
    for url in patterns.matching(data.vector_corpus):
        texts = (line for _, line in lines(url, data.text_encoding))
        while chunk := list(islice(texts, 1000)):
            yield chunk


def _sentences(split: Callable[[str], list[str]], texts: list[str]) -> list[str]:
    return [" ".join(split(text)) for text in texts]
