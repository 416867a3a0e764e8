"""The answers that `auto` chooses among, and the numbers that it knows of each.

Exports store weights for these features by name, so none may change its meaning.
"""

import math
import re
from collections.abc import Iterator
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np

from mrc_dist.auto.findings import Findings
from mrc_dist.confidence.regression import Columns
from mrc_dist.documents.passages import Passage
from mrc_dist.documents.sentences import stands_alone
from mrc_dist.numerics import softmax
from mrc_dist.retrieval.meaning import TO_LOGITS
from mrc_dist.retrieval.terms import simplified
from mrc_dist.tasks.answers import Located, merged

_WORD = re.compile(r"[\u4e00-\u9fff]|[a-z]+")
_LONGEST_QUESTION = 500  # characters, beyond which the words would only add up
_LIKELY = 0.05
_NEAR = 200  # bytes, over which a sentence's bearing on another falls by a factor of e
_ELSEWHERE = 100  # bytes of a long answer that are expected to lie in no sentence of a passage


class Candidate(NamedTuple):
    passage: int
    start: int
    end: int
    features: dict[str, float]


def words_of(question: str) -> set[str]:
    """With their pairs. Case and punctuation, which only show how someone types, do not count."""
    words = _WORD.findall(simplified(question[:_LONGEST_QUESTION].lower()))
    return {*words, *map(" ".join, pairwise(["^", *words]))}


def size(text: str) -> int:
    """In UTF-8, English and Chinese take about as many bytes to say the same."""
    return len(text.encode(errors="replace"))


class Candidates:
    """For findings that have a sentence. `ranks` are the passages' logits in the search."""

    def __init__(self, passages: list[Passage], ranks: np.ndarray, found: Findings) -> None:
        self._passages, self._found, self._texts = passages, found, [p.text for p in passages]
        self._owners, self._logits = found.sentences["passage"], found.sentences["score"]
        self._ranks = ranks + [TO_LOGITS * (passage.fused or 0.0) for passage in passages]
        self.texts = [self._texts[n][start:end] for n, start, end, _ in found.sentences.tolist()]
        self.sizes = np.array([*map(size, self.texts)])
        self._own = {n: np.flatnonzero(self._owners == n) for n in {*self._owners.tolist()}}

    def of_question(self) -> dict[str, float]:
        """What tells whether the answer is long, besides the question's words."""
        best, is_read = self._found.spans["score"].max(initial=0), len(self._found.spans) > 0
        return {
            "is_read": is_read,
            "read": math.sqrt(best),
            "sentence_lead": self._logits.max() - self._found.passages.max(),
        }

    def of_sentences(self) -> Columns:
        """What tells whether each sentence belongs to the answer."""
        numbers, logits = sorted(self._own), self._found.passages
        best = np.array([self._logits[self._own[n]].max() for n in numbers])
        shares = softmax((self._ranks[numbers] + best) / 2)
        by_passage = [
            self._within(n)
            | {
                "passage_share": share,
                "passage_rank": self._ranks[n] - self._ranks.max(),
                "passage_behind": logits[n] - logits.max(),
                "best_behind": own_best - best.max(),
                "is_cut": (self._passages[n].previous, self._passages[n].next) != (None, None),
            }
            for n, share, own_best in zip(numbers, shares, best, strict=True)
        ]
        return {
            name: np.concatenate(
                [
                    np.full(len(self._own[n]), one[name], float)
                    for n, one in zip(numbers, by_passage, strict=True)
                ]
            )
            for name in by_passage[0]
        }

    def _within(self, passage: int) -> dict[str, np.ndarray]:
        own = self._own[passage]
        logits, sizes = self._logits[own], self.sizes[own]
        shares, middles = softmax(logits / 2), sizes.cumsum() - sizes / 2
        nearness = shares * np.exp(-np.abs(middles[:, None] - middles) / _NEAR)
        spans = self._found.spans[self._found.spans["passage"] == passage]
        read = np.array(
            [spans["score"][_touch(spans, one)].sum() for one in self._found.sentences[own]]
        )
        return {
            "logit": logits,
            "behind": logits - logits.max(),
            "share": shares,
            "is_best": logits == logits.max(),
            "spread": logits.std(),
            "after_a_good_one": np.tril(nearness, -1).sum(1),
            "before_a_good_one": np.triu(nearness, 1).sum(1),
            "share_before": shares.cumsum() - shares,
            "is_first": own == own[0],
            "size": np.log(sizes),
            "read": np.sqrt(read),
        }

    def stretches(self, chances: np.ndarray, is_long: bool) -> list[Candidate]:
        """Each passage's run of sentences with the highest expected F1, the best first.

        `chances` are those of each sentence to belong to the answer.
        """
        found = []
        for passage, own in sorted(self._own.items()):
            sizes = np.append(0, self.sizes[own].cumsum())
            right = np.append(0, (chances * self.sizes)[own].cumsum())
            firsts, stops = np.triu_indices(len(sizes), 1)
            alone = np.cumsum([0, *(stands_alone(self.texts[n]) for n in own)])
            is_allowed = (stops - firsts == 1) | (alone[stops] == alone[firsts])
            firsts, stops = firsts[is_allowed], stops[is_allowed]
            lengths = sizes[stops] - sizes[firsts]
            f1 = 2 * (right[stops] - right[firsts]) / (lengths + right[-1] + is_long * _ELSEWHERE)
            chosen = own[firsts[best := f1.argmax()] : stops[best]]
            features = self._of_place(passage, chosen, chances) | {"expected_f1": f1[best]}
            start, end = (
                self._found.sentences[chosen[0]]["start"],
                self._found.sentences[chosen[-1]]["end"],
            )
            found.append(Candidate(passage, int(start), int(end), features))
        return _in_order(found, "expected_f1")

    def spans(self, chances: np.ndarray) -> list[Candidate]:
        """The reader's best answer, and then those of other passages that it finds likely."""
        by_passage = {one.passage: one for one in reversed([*self._spans(chances)])}
        ordered = _in_order([*by_passage.values()], "probability")
        return ordered[:1] + [one for one in ordered[1:] if one.features["probability"] >= _LIKELY]

    def _spans(self, chances: np.ndarray) -> Iterator[Candidate]:
        located = (
            Located(self._texts[n][start:end], probability, n, start, end)
            for n, start, end, probability in self._found.spans.tolist()
        )
        for probability, (best, *_) in merged(located):
            own = self._own.get(best.passage, np.empty(0, int))
            if len(own := own[_touch(self._found.sentences[own], best._asdict())]):  # not a heading
                features = {
                    "probability": probability,
                    "log_probability": math.log(probability + 1e-3),
                    "no_answer": math.log(self._found.no_answer + 1e-6),
                    "span_size": math.log(size(best.answer)),
                    "has_digit": any(map(str.isdigit, best.answer)),
                    "capitals": fmean(word[0].isupper() for word in best.answer.split()),
                    "chance_elsewhere": chances.sum() - chances[own].sum(),
                }
                features |= self._of_place(best.passage, own, chances)
                yield Candidate(best.passage, best.start, best.end, features)

    def _of_place(self, passage: int, own: np.ndarray, chances: np.ndarray) -> dict[str, float]:
        return {
            "passage_logit": self._found.passages[passage],
            "passage_rank": self._ranks[passage] - self._ranks.max(),
            "sentence_logit": self._logits[own].max(),
            "chance": chances[own].max(),
        }


def _touch(scored: np.ndarray, other: "np.void | dict[str, int]") -> np.ndarray:
    return (scored["start"] < other["end"]) & (other["start"] < scored["end"])


def _in_order(candidates: list[Candidate], feature: str) -> list[Candidate]:
    ordered = sorted(candidates, key=lambda one: -one.features[feature])
    for place, candidate in enumerate(ordered):
        candidate.features["is_later"] = place > 0
    return ordered
