"""Made-up questions with lengths like those of real ones, for gradients and for timing.

A word is one Chinese character, and so one token of an encoder too.
"""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from scripts.files import Row, write_lines

CHARACTERS = [chr(0x4E00 + number) for number in range(20_000)]
_SHARES = 1 / np.arange(1, len(CHARACTERS) + 1)  # Zipf's law
_BOUNDS = _SHARES.cumsum()[:-1] / _SHARES.sum()


def _words(random: Generator, median: int, spread: float, most: int) -> list[str]:
    count = int(np.clip(random.lognormal(np.log(median), spread), 3, most))
    return [CHARACTERS[number] for number in _BOUNDS.searchsorted(random.random(count))]


def _multidoc(random: Generator, median: int, most: int) -> Row:
    passages = [_words(random, median, 1.1, most) for _ in range(5)]
    return {
        "question": " ".join(_words(random, 6, 0.4, 30)),
        "documents": [{"paragraphs": [" ".join(words)]} for words in passages],
        "answers": [" ".join(passages[0][:20])],
    }


def _opinion(random: Generator, median: int, most: int) -> Row:
    options = ["可以", "不可以", "无法确定"]
    return {
        "question": " ".join(_words(random, 6, 0.4, 30)),
        "passage": " ".join(_words(random, median, 0.75, most)),
        "options": options,
        "answer": options[random.integers(3)],
    }


def _selection(random: Generator, median: int, most: int) -> Row:
    return {
        "question": " ".join(_words(random, 6, 0.4, 30)),
        "candidates": [" ".join(_words(random, median, 0.75, most)) for _ in range(5)],
        "labels": [1, 0, 0, 0, 0],
    }


def _extractive(random: Generator, median: int, most: int) -> Row:
    context = _words(random, median, 0.4, most)
    return {
        "question": " ".join(_words(random, 10, 0.4, 30)),
        "context": " ".join(context),
        "answer": " ".join(context[1:3]),
    }


_MAKERS = {
    "multidoc": _multidoc,
    "opinion": _opinion,
    "selection": _selection,
    "extractive": _extractive,
}


def write(path: Path, task: str, count: int, median: int, most: int) -> Path:
    """Passages' lengths are log-normal around `median` words, and cut at `most`."""
    random, make = np.random.default_rng(0), _MAKERS[task]
    rows = ({"id": number} | make(random, median, most) for number in range(count))
    return write_lines(path, rows)
