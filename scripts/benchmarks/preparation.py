"""From the files to the shards, and to the first step. Both rows repeat DuReader's questions."""

import os
import random
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import psutil

from mrc_dist.shards.dataset import Dataset
from mrc_dist.store import storage
from mrc_dist.text import word2vec
from mrc_dist.text.vocabulary import Vocabulary
from scripts.benchmarks.tools import apart, in_turns, mrc, raw_dureader, timed
from tests.support import arguments, read_lines
from tests.support.jobs import Job

QUESTIONS, CORES, WORDS, EPOCHS = 270_000, 16, 700_000, 5  # what `first_step` estimates
# The lines that end the start, converting, counting words, Word2Vec, and the first step.
STAGES = ["preparing train", "preparing dev", "Word2Vec on", "with a vector", ": step "]


def _jieba_alone(path):
    import jieba

    pages = [page for question in read_lines(path) for page in question["documents"]]
    texts = [text for page in pages for text in page["paragraphs"]]
    jieba.setLogLevel("ERROR")
    jieba.initialize()
    return timed(lambda: [len(jieba.lcut(text)) for text in texts])[0]


def _files(data, folder, count):
    train = raw_dureader(data, folder / "train.json", count)
    return {"data.train": train, "data.dev": raw_dureader(data, folder / "dev.json", 2)}


def preparation(data, folder, questions=64_000):
    """jieba alone is timed before and after each of ours, without its start or its reading."""
    once = raw_dureader(data, folder / "once.json")
    count = len(read_lines(once))

    def ours(segmenter, size):
        settings = _files(data, folder, size) | {"data.segmenter": segmenter}
        settings |= {"data.vectors": "random", "output": folder / f"{segmenter}-{size}"}
        return mrc("prepare", "dureader/mixed", **settings).seconds

    alone = [apart(_jieba_alone, once)]
    for segmenter, size in {"jieba": questions // 16, "rjieba": questions}.items():
        few = size // 32
        start, whole = ours(segmenter, few), ours(segmenter, size)
        alone.append(apart(_jieba_alone, once))
        theirs, further = np.mean(alone[-2:]) / count, (whole - start) / (size - few)
        yield f"jieba alone: {1 / theirs:.0f} questions/s"
        yield (
            f"{segmenter}, {size:,} questions in {whole:.0f} s: {theirs * size / whole:.1f}×, "
            f"and {theirs / further:.1f}× without the start of {start - further * few:.0f} s"
        )


def _stages(data, folder, count):
    """(stages, 2): the seconds of each, the start first, and those of the driver's own CPU."""
    settings = _files(data, folder, count) | {"seeds": [1], "train.log_every": 1}
    times = [(time.perf_counter(), 0)]
    with Job.mrc("run", "dureader/mixed", *arguments(settings), f"output={folder}/{count}") as job:
        driver = psutil.Process(job.process.pid)
        for line in STAGES:
            job.until(lambda line=line: line in job.output)
            times.append((time.perf_counter(), sum(driver.cpu_times()[:2])))
    return np.array([np.subtract(end, start) for start, end in pairwise(times)])


def _word2vec(sentences, counts, threads, epochs=3):
    """The seconds around the training, and when it began and told its progress."""
    job, times = word2vec.Word2Vec(Vocabulary.from_counts(counts, 2), counts, 300, epochs), []
    with storage.scratch() as folder:
        list(word2vec.stored(word2vec.parts_of(sentences), Path(folder)))
        seconds, _ = timed(job, Path(folder), threads, lambda _: times.append(time.perf_counter()))
    return seconds - (times[-1] - times[1]), times[1:]


def _with_many_words(sentences, counts, copies):
    """The text, and the counts of that many copies, with each rare word split into several."""
    rare = {word for word, count in counts.items() if count <= 2}
    forms, chance = (WORDS - len(counts)) // len(rare) + 1, random.Random(0)
    scaled = Counter({word: count * copies for word, count in counts.items() if word not in rare})
    scaled.update({f"{w}{n}": counts[w] * copies // forms + 2 for w in rare for n in range(forms)})

    def respelled(word):
        return f"{word}{chance.randrange(forms)}" if word in rare else word

    return [" ".join(map(respelled, sentence.split())) for sentence in sentences], scaled


def first_step(data, folder, questions=4800):
    """`dureader/mixed` as it is shipped, but for one seed."""
    cores, sizes = len(os.sched_getaffinity(0)), (questions // 3, questions)
    small, large = (_stages(data, folder, size) for size in sizes)
    for size, stages in zip(sizes, (small, large), strict=True):
        yield f"{size:,} questions: {stages[:, 0].sum():.0f} s, {stages[3, 0]:.0f} s in Word2Vec"

    once = len(read_lines(raw_dureader(data, folder / "once.json")))
    (shards,) = folder.glob(f"{questions}/prepared/train-*")
    examples = [example for example in Dataset(str(shards)) if example["id"] < once]
    sentences = [text for one in examples for text in (one["question"], *one["passages"])]
    counts = Counter(" ".join(sentences).split())
    sides = [lambda n=n: np.ptp(_word2vec(sentences * 2, counts + counts, n)[1]) for n in (1, 2)]
    one, two = np.mean(in_turns(2, *sides), axis=1) / (2 * 3 * counts.total())  # seconds a word
    yield f"Word2Vec: {1 / one:,.0f} words/s on one thread, {one / two:.2f}× on two"
    varied, scaled = _with_many_words(sentences * 3, counts, QUESTIONS // once)
    setup, times = _word2vec(varied, scaled, threads=2)
    # Without the first of the three epochs, which touches the tables' pages for the first time.
    wide = np.ptp(times[len(times) // 3 :]) / (3 * 2 * counts.total())
    yield f"with {len(scaled):,} words: {wide / two:.2f}× the time, and {setup:.0f} s to set up"

    growth = np.maximum(large - small, 0) * (QUESTIONS - questions) / (sizes[1] - sizes[0])
    converting = max(growth[1, 0] * cores / CORES, growth[1, 1])  # the driver feeds the workers
    vectors = QUESTIONS / once * counts.total() * EPOCHS * wide * 2 / CORES
    serial = growth[[0, 2, 4], 1].sum() + setup
    total = large[:, 0].sum() - large[3, 0] + converting + vectors + serial
    yield (
        f"estimate for {QUESTIONS:,} questions on {CORES} cores: {total / 60:.1f} minutes, with "
        f"Word2Vec {vectors:.0f} s, converting {converting:.0f} s (the driver's part "
        f"{growth[1, 1]:.0f} s), and the driver alone {serial:.0f} s"
    )
