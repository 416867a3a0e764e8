"""From the files to the shards, and to the first step. Both rows repeat DuReader's questions."""

import time
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from mrc_dist.shards.dataset import Dataset
from mrc_dist.tasks.multidoc.schema import MultidocTrain
from mrc_dist.text import word2vec
from mrc_dist.text.vocabulary import Vocabulary
from scripts.benchmarks.tools import Lines, apart, dureader, in_turns, mrc, run_on, timed
from scripts.jobs import Job
from scripts.runs import arguments

RECIPE = "dureader/mixed"
_EPOCHS = 3  # of Word2Vec, where it is timed alone


def _jieba_alone(data: Path) -> float:
    """The seconds for a question."""
    import jieba

    questions = list(dureader(data))
    texts = [text for one in questions for page in one["documents"] for text in page["paragraphs"]]
    jieba.setLogLevel("ERROR")
    jieba.initialize()
    return timed(lambda: [len(jieba.lcut(text)) for text in texts])[0] / len(questions)


def preparation(data: Path, folder: Path, questions: int = 64_000) -> Lines:
    """jieba alone is timed before and after each of ours, without its start or its reading."""

    def ours(segmenter: str, size: int) -> float:
        settings = run_on(RECIPE, data, folder, size)
        settings |= {"data.segmenter": segmenter, "output": folder / f"{segmenter}-{size}"}
        return mrc("prepare", RECIPE, settings=settings).seconds

    alone = [apart(_jieba_alone, data)]
    for segmenter, size in {"jieba": questions // 16, "rjieba": questions}.items():
        few = size // 32
        start, whole = ours(segmenter, few), ours(segmenter, size)
        alone.append(apart(_jieba_alone, data))
        theirs, further = np.mean(alone[-2:]), (whole - start) / (size - few)
        yield f"jieba alone: {1 / theirs:.0f} questions/s"
        yield (
            f"{segmenter}, {size:,} questions in {whole:.0f} s: {theirs * size / whole:.1f}×, "
            f"and {theirs / further:.1f}× without the start of {start - further * few:.0f} s"
        )


def _words_a_second(sentences: list[str], folder: Path, threads: int) -> float:
    """Between Word2Vec's first and last report of its progress."""
    counts, own, times = Counter(" ".join(sentences).split()), Path(mkdtemp(dir=folder)), []
    list(word2vec.stored(word2vec.parts_of(sentences), own))
    train = word2vec.Word2Vec(Vocabulary.from_counts(counts, 2), counts, 300, _EPOCHS)
    train(own, threads, lambda _: times.append(time.perf_counter()))
    return _EPOCHS * counts.total() / (times[-1] - times[1])


def first_step(data: Path, folder: Path, questions: int = 4800) -> Lines:
    """The recipe as it is shipped, but for one seed."""
    for size in (questions // 3, questions):
        settings = run_on(RECIPE, data, folder, size)
        del settings["data.vectors"], settings["data.segmenter"]
        settings |= {"output": folder / str(size), "train.log_every": 1}
        with Job.mrc("run", RECIPE, *arguments(settings)) as job:
            lines = "Word2Vec on", "with a vector", ": step "
            before, vectors, after = (timed(job.until_printed, line)[0] for line in lines)
        yield f"{size:,} questions: {before + vectors + after:.0f} s, {vectors:.0f} s in Word2Vec"

    once, (shards,) = len(list(dureader(data))), folder.glob(f"{questions}/prepared/train-*")
    examples = [one for one in Dataset[MultidocTrain](str(shards)) if int(one["id"]) < once]
    sentences = [text for one in examples for text in (one["question"], *one["passages"])]
    sides = (partial(_words_a_second, sentences * 2, folder, threads) for threads in (1, 2))
    one, two = np.mean(in_turns(2, *sides), axis=1)
    yield f"Word2Vec: {one:,.0f} words/s on one thread, {two / one:.2f}× on two"
