"""The spans of a passage as a generative model would write them, and the search among them."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import regex

NO_ANSWER = "unanswerable"
NOT_HERE = -1  # in the arrays of `Quotes`

# Two of these side by side are in one word. Scripts without spaces may be cut between any two.
_IN_WORD = regex.compile(
    r"[[\p{L}\p{M}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]{2}",
    regex.VERSION1,
)
_BROKEN = "\ufffd"  # what a part of a character decodes to
_NEAR = 10  # tokens on each side, in which the question's tell which repeat of an answer is meant
_NEGLIGIBLE = math.log(0.01)  # of the best span's probability
_UNSEEN = -30.0  # the score of what the search did not reach, below that of the best span
_NEVER = -1e4
_ROUNDING = 1e-4  # of a sum of probabilities
_LENGTH_POWER = 2  # of a span's tokens, by which its probability is weighted


class Word(NamedTuple):
    first: int
    stop: int
    tokens: tuple[int, ...]  # as the first word of an answer


class Quotes(NamedTuple):
    """A row for each word that may begin an answer, and a last one for "no answer".

    Places count the passage's tokens from 1. Place 0 stands for no answer.
    """

    tokens: np.ndarray  # (rows, longest answer + 1), so each row ends with NOT_HERE
    firsts: np.ndarray  # (rows,): the place where it begins
    lasts: np.ndarray  # like `tokens`: the place where an answer that stops after each would end
    places: int


class Speller:
    """An answer has the passage's tokens, but for its first word, whose space may differ."""

    def __init__(
        self, encode: Callable[[str], list[int]], decode: Callable[[Sequence[int]], str], lead: str
    ) -> None:
        """`lead` stands before an answer: a space, or nothing."""
        self._encode, self._decode, self._lead = encode, decode, lead
        self._anchor = encode("a")  # a text's first token would lose its space
        self._text = functools.lru_cache(2**16)(self._text_of)
        self._spelled = functools.lru_cache(2**16)(self._spelling_of)
        self.no_answer = encode(lead + NO_ANSWER)

    def _text_of(self, ids: tuple[int, ...]) -> str:
        return self._decode([*self._anchor, *ids]).removeprefix(self._decode(self._anchor))

    def _spelling_of(self, ids: tuple[int, ...]) -> tuple[int, ...]:
        text = self._text(ids).strip()  # an unknown token has none
        return tuple(self._encode(self._lead + text) if text else ()) or ids

    def words(self, passage: np.ndarray) -> list[Word]:
        """An answer begins and ends at their edges. Each holds whole characters."""
        ids, first, last_letter = tuple(passage.tolist()), 0, ""
        bounds: list[list[int]] = []
        for stop in range(1, len(ids) + 1):
            if (text := self._text(ids[first:stop])).endswith(_BROKEN):
                continue
            text = text or last_letter  # an unknown token may stand within a word
            if _IN_WORD.match(last_letter + text[:1]) and last_letter:
                bounds[-1][1] = stop
            elif text.isspace() or (text.startswith(_BROKEN) and not first):
                text = ""
            else:
                bounds.append([first, stop])
            first, last_letter = stop, text[-1:]
        return [Word(first, stop, self._spelled(ids[first:stop])) for first, stop in bounds]

    def answer(self, passage: np.ndarray, span: Sequence[int] | None) -> list[int]:
        """The tokens of the whole words that the span's first and last token touch."""
        words = [w for w in self.words(passage) if span and span[0] < w.stop and w.first <= span[1]]
        if not words:
            return self.no_answer
        return [*words[0].tokens, *passage[words[0].stop : words[-1].stop].tolist()]

    def quotes(self, passage: np.ndarray, question: np.ndarray, longest: int) -> Quotes:
        """Of words that begin the same answer, the one among most of the question's comes first."""
        words, nearness = self.words(passage), _nearness(passage, question)
        words.sort(key=lambda word: -nearness[word.first])
        may_end = np.full(len(passage), NOT_HERE)
        may_end[[word.stop - 1 for word in words]] = [word.stop for word in words]
        words = [word for word in words if word.stop - word.first <= longest]
        rows = [(word.tokens, word.stop, word.first + longest) for word in words]
        rows.append((tuple(self.no_answer), 0, 0))
        width = max(len(head) + max(limit - stop, 0) for head, stop, limit in rows)
        tokens, lasts = np.full((2, len(rows), width + 1), NOT_HERE, np.int32)
        for row, (head, stop, limit) in enumerate(rows):
            rest = slice(len(head), len(head) + len(passage[stop:limit]))
            tokens[row, : len(head)], tokens[row, rest] = head, passage[stop:limit]
            lasts[row, len(head) - 1], lasts[row, rest] = stop, may_end[stop:limit]
        tokens[np.maximum.accumulate(lasts[:, ::-1], axis=1)[:, ::-1] == NOT_HERE] = NOT_HERE
        firsts = np.array([*(word.first + 1 for word in words), 0])
        return Quotes(tokens, firsts, lasts, len(passage) + 1)


def _nearness(passage: np.ndarray, question: np.ndarray) -> np.ndarray:
    """For each token, how many of the question's stand around it. A common one counts less."""
    _, kinds, counts = np.unique(passage, return_inverse=True, return_counts=True)
    weights = np.pad(np.isin(passage, question) / counts[kinds], (_NEAR, _NEAR + 1))
    return np.convolve(weights, np.ones(2 * _NEAR + 1), "valid")


class _Partial(NamedTuple):
    """An answer as far as it is written."""

    score: float
    rows: np.ndarray  # of `Quotes`, that begin so
    length: int
    after: "_Found | None" = None  # the span before its last token, if that may also be a stop


@dataclass
class _Found:
    first: int
    last: int
    length: int
    score: float  # the logarithm of the model's probability of writing it, and then stopping


class Beam:
    """A beam search that writes only a passage's spans, and "no answer"."""

    def __init__(self, quotes: Quotes, stop: int, width: int, forced: Sequence[int] = ()) -> None:
        """`forced` are tokens that the model has yet to read before it answers."""
        self._quotes, self._stop, self._width = quotes, stop, width
        self._forced = list(forced)
        self.partials = [_Partial(0.0, np.arange(len(quotes.tokens)), 0)]
        self._spans: list[_Found] = []
        self._none = _NEVER

    def step(self, log_p: np.ndarray, tokens: np.ndarray) -> list[tuple[int, int]]:
        """`log_p` is (partials, sorted `tokens`). Returns each new partial's parent and token."""
        if self._forced:
            return [(0, self._forced.pop(0))]
        children = [
            (child, (number, token))
            for number, (partial, row) in enumerate(zip(self.partials, log_p, strict=True))
            for child, token in self._children(partial, row, tokens)
        ]
        children.sort(key=lambda one: -one[0].score)
        least = max((span.score for span in self._spans), default=-np.inf) + _NEGLIGIBLE
        none, room, kept = len(self._quotes.tokens) - 1, self._width, []
        for child, move in children:
            is_quote = bool(child.rows[0] != none and room and child.score > least)
            if is_quote or child.rows[-1] == none:  # which is always written to its end
                kept.append((child, move))
                room -= is_quote
        self.partials = [child for child, _ in kept]
        return [move for _, move in kept]

    def _children(
        self, partial: _Partial, log_p: np.ndarray, tokens: np.ndarray
    ) -> Iterator[tuple[_Partial, int]]:
        following = self._quotes.tokens[partial.rows, partial.length]
        options = np.unique(following[following != NOT_HERE])
        of_options = log_p[tokens.searchsorted(options)]
        if partial.after:  # what goes on to "3.5" has not stopped at "3"
            partial.after.score += math.log(max(1 - np.exp(of_options).sum(), _ROUNDING))
        ended = self._finish(partial, float(log_p[tokens.searchsorted(self._stop)]))
        is_kept = options == following[-1]  # the last row may be that of no answer
        is_kept[np.argsort(-of_options, kind="stable")[: self._width + 1]] = True
        for token, own in zip(options[is_kept].tolist(), of_options[is_kept].tolist(), strict=True):
            rows, after = partial.rows[following == token], ended if token == self._stop else None
            yield _Partial(partial.score + own, rows, partial.length + 1, after), token

    def _finish(self, partial: _Partial, of_stopping: float) -> _Found | None:
        """Records the answer that stops here, if it may."""
        lasts = self._quotes.lasts[partial.rows, partial.length - 1]
        if lasts[-1] == 0:
            self._none = partial.score + of_stopping
        if not len(ending := np.flatnonzero(lasts > 0)):
            return None
        first, last = self._quotes.firsts[partial.rows[ending[0]]], lasts[ending[0]]
        self._spans.append(_Found(first, last, partial.length, partial.score + of_stopping))
        return self._spans[-1]

    @property
    def scores(self) -> np.ndarray:
        """(places, 2): the logarithm of the probability of all that start there, and that end.

        The spans keep their total, but the longer ones get more of it. Each token costs some
        probability, since the model would also write what the passage does not hold.
        """
        scores = np.full((self._quotes.places, 2), _NEVER)
        if self._spans:
            own = np.array([span.score for span in self._spans])
            weighted = own + _LENGTH_POWER * np.log([span.length for span in self._spans])
            weighted += np.logaddexp.reduce(own) - np.logaddexp.reduce(weighted)
            scores[:] = weighted.max() + _UNSEEN
            np.logaddexp.at(scores[:, 0], [span.first for span in self._spans], weighted)
            np.logaddexp.at(scores[:, 1], [span.last for span in self._spans], weighted)
        scores[0] = self._none
        return scores.astype(np.float32)
