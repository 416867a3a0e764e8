"""Skip-gram Word2Vec by gensim, on a folder of text files with a sentence on each line."""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mrc_dist.text.vocabulary import Vocabulary

PART_CHARACTERS = 250_000  # of one file, which is a thread's unit of work
_PARTS_A_THREAD = 4  # at least, so that the parts in progress have nearly one learning rate
_SECONDS_A_WORD = 7e-6  # roughly, on one core
_SURROGATE = re.compile("[\ud800-\udfff]")

_Reach = Callable[[float], None]  # is told the share of the work that is done


class TrainedVectors(NamedTuple):
    table: np.ndarray  # (vocabulary, width). A word without a vector has a row of NaN.
    threads: int


def parts_of(sentences: Iterable[str]) -> Iterator[str]:
    lines, characters = [], 0
    for sentence in sentences:
        lines.append(sentence + "\n")
        characters += len(sentence)
        if characters >= PART_CHARACTERS:
            yield "".join(lines)
            lines, characters = [], 0
    if lines:
        yield "".join(lines)


def stored(parts: Iterable[str], folder: Path) -> Iterator[str]:
    """The same parts, each once it has been added to the folder."""
    for number, part in enumerate(parts, len(os.listdir(folder))):
        (folder / f"{number:09d}.txt").write_bytes(part.encode(errors="replace"))
        yield part


def most_threads(folder: Path) -> int:
    return max(len(os.listdir(folder)) // _PARTS_A_THREAD, 1)


@dataclass(frozen=True)
class Word2Vec:
    """A `ThreadedWork`. Threads update one table without locks, so only one repeats exactly."""

    vocabulary: Vocabulary
    counts: Counter[str]  # of all the folder's words
    width: int
    epochs: int

    @property
    def core_seconds(self) -> float:
        return self.counts.total() * self.epochs * _SECONDS_A_WORD

    def __call__(self, folder: Path, threads: int, say: Callable[[str], None]) -> TrainedVectors:
        from gensim.models import word2vec
        from gensim.utils import RULE_DEFAULT, RULE_KEEP

        def trim_rule(word: str, *_: int) -> int:
            return RULE_KEEP if word in self.vocabulary.ids else RULE_DEFAULT

        table = np.full((len(self.vocabulary), self.width), np.nan, np.float32)
        if not self.vocabulary.ids:
            return TrainedVectors(table, 1)
        model = word2vec.Word2Vec(vector_size=self.width, sg=1, epochs=self.epochs, workers=1)
        title = f"Word2Vec on {threads} thread{'s' if threads > 1 else ''}"
        say(f"{title}: building its vocabulary")
        if threads == 1:
            sentences = word2vec.PathLineSentences(str(folder))
            model.build_vocab(sentences, trim_rule=trim_rule)
            _train_in_order(model, sentences, _progress(title, say))
        else:  # a lone surrogate is not in the files, and gensim could not encode it
            counts = {w: n for w, n in self.counts.items() if not _SURROGATE.search(w)}
            model.build_vocab_from_freq(counts, trim_rule=trim_rule)
            _train_on_threads(model, sorted(folder.iterdir()), threads, _progress(title, say))
        for word, row in self.vocabulary.ids.items():
            if word in model.wv:
                table[row] = model.wv[word]
        return TrainedVectors(table, threads)


def _progress(title: str, say: Callable[[str], None]) -> _Reach:
    began = time.monotonic()

    def reach(share: float) -> None:
        left = (time.monotonic() - began) * (1 - share) / share
        say(f"{title}: {share:.0%}, time left {timedelta(seconds=round(left))}")

    say(f"{title}: 0%")
    return reach


def _train_in_order(model: Any, sentences: Iterable[list[str]], reach: _Reach) -> None:
    def log_progress(jobs: object, reports: object, epoch: int, done: int, *_: object) -> None:
        reach((epoch + done / model.corpus_count) / model.epochs)

    model._log_progress = log_progress  # once a second; gensim's callbacks come once an epoch
    model.train(sentences, total_examples=model.corpus_count, epochs=model.epochs)
    reach(1)


def _train_on_threads(model: Any, parts: list[Path], threads: int, reach: _Reach) -> None:
    """Each thread takes the next part, and reads and trains on it without Python's lock.

    `model.train` would hold that lock for a twentieth of the work, which is all that 20 cores
    could gain. With `corpus_file` it would not, but its threads skip and repeat some of the text.
    """
    from gensim.models.word2vec_corpusfile import CythonVocab, train_epoch_sg

    words, passes = CythonVocab(model.wv), parts * model.epochs
    model.epochs = len(passes)  # so that the learning rate falls from each part to the next

    def train(number: int, part: Path) -> None:
        text, work = part.read_bytes(), np.zeros(model.vector_size, np.float32)
        most_words = text.count(b" ") + text.count(b"\n")
        train_epoch_sg(model, str(part), 0, words, number, None, most_words, work, None, False)

    with ThreadPoolExecutor(threads) as pool:
        for done, _ in enumerate(pool.map(train, range(len(passes)), passes), 1):
            reach(done / len(passes))
