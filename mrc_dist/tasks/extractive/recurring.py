"""Recurring span selection (Ram et al., 2021): questions made of plain text.

Of a span that recurs, one occurrence stays as the answer and each other becomes a [QUESTION].
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from mrc_dist.errors import UserError
from mrc_dist.formats.records import Record, lines

LONGEST_SPAN = 10  # words
MOST_QUESTIONS = 30
_BLOCK_CHARACTERS = 2000
_WORD = re.compile(r"\w")
_CHINESE_STOP_WORDS = (
    "的 地 得 了 着 过 是 在 有 和 与 及 或 而 但 也 都 就 还 又 不 没有 把 被 对 从 到 为 以 于 "
    "由 这 那 其 之 该 此 他 她 它 我 你 他们 我们 一 一个 个 等 中 上 下 后 时 并 将 会 可以 年"
)

Cluster = list[tuple[int, int]]  # each occurrence's start and exclusive end


@cache
def _stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return ENGLISH_STOP_WORDS | {"s", "t", *_CHINESE_STOP_WORDS.split()}


def text_records(url: str, encoding: str) -> Iterator[Record]:
    """Passages end at blank lines, or at the first line's end after 2,000 characters."""
    text, first, last = "", 0, 0
    for number, line in lines(url, encoding):
        if text and (number > last + 1 or len(text) > _BLOCK_CHARACTERS):
            yield Record(url, f"line {first}", {"question": text})
            text = ""
        if not text:
            first = number
        text, last = text + line, number
    if not text:
        raise UserError(f"{url}, line 1: the file is empty.")
    yield Record(url, f"line {first}", {"question": text})


def recurring_spans(words: Sequence[str]) -> list[Cluster]:
    """The longest first, and never overlapping. Each begins and ends on a word with content."""
    content = [bool(_WORD.search(word)) and word not in _stop_words() for word in words]
    taken, clusters = [False] * len(words), []
    for size in range(LONGEST_SPAN, 0, -1):
        places = defaultdict(list)
        for start in range(len(words) - size + 1):
            if content[start] and content[start + size - 1]:
                places[tuple(words[start : start + size])].append(start)
        for starts in (starts for starts in places.values() if len(starts) > 1):
            cluster: Cluster = []
            for start in starts:
                overlaps_last = cluster and start < cluster[-1][1]
                if not overlaps_last and not any(taken[start : start + size]):
                    cluster.append((start, start + size))
            if len(cluster) > 1:
                clusters.append(cluster)
                for start, stop in cluster:
                    taken[start:stop] = [True] * size
    return clusters


class Cloze(NamedTuple):
    ids: np.ndarray
    kept: np.ndarray  # for each of `ids`, its place among the original tokens
    marks: list[int]
    spans: list[tuple[int, int]]  # each mark's answer; ends are inclusive


def cloze(ids: np.ndarray, clusters: Sequence[Cluster], mark: int, seed: Sequence[int]) -> Cloze:
    random = np.random.RandomState(seed)
    questions: list[tuple[tuple[int, int], tuple[int, int]]] = []  # (masked span, answer)
    for number in random.permutation(len(clusters)):
        answer, *others = (clusters[number][n] for n in random.permutation(len(clusters[number])))
        questions += [(other, answer) for other in others[: MOST_QUESTIONS - len(questions)]]
    ids, stays = ids.copy(), np.ones(len(ids), bool)
    for (start, stop), _ in questions:
        ids[start], stays[start + 1 : stop] = mark, False
    place = (stays.cumsum() - 1).tolist()
    marks = [place[start] for (start, _), _ in questions]
    spans = [(place[start], place[stop - 1]) for _, (start, stop) in questions]
    return Cloze(ids[stays], np.flatnonzero(stays), marks, spans)
