"""The spans of a passage as a generative model would write them, and the search among them."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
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
_NEGLIGIBLE = math.log(1e-3)  # of the best span's probability
_UNSEEN = -30.0  # the score of what the search did not reach, below that of the best span


class Word(NamedTuple):
    first: int
    stop: int
    tokens: tuple[int, ...]  # as the first word of an answer


class Quotes(NamedTuple):
    """A row for each word that may begin an answer, and a last one for "no answer".

    Places count the passage's tokens from 1. Place 0 stands for no answer.
    """

    tokens: np.ndarray  # (rows, longest answer)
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


class Beam:
    """A beam search that writes only a passage's spans, and "no answer".

    A span's score is the logarithm of the model's own probability of writing it and stopping.
    """

    def __init__(
        self, quotes: Quotes, stops: Sequence[int], width: int, forced: Sequence[int] = ()
    ) -> None:
        """`forced` are tokens that the model has yet to read before it answers."""
        self._quotes, self._stops, self._width = quotes, stops, width
        self._forced = list(forced)
        self.partials = [_Partial(0.0, np.arange(len(quotes.tokens)), 0)]
        self._scores = np.full((quotes.places, 2), -np.inf)
        self._best = -np.inf

    def step(self, log_p: np.ndarray, tokens: np.ndarray) -> list[tuple[int, int]]:
        """`log_p` is (partials, sorted `tokens`). Returns each new partial's parent and token."""
        if self._forced:
            return [(0, self._forced.pop(0))]
        found = [
            (child, number, token)
            for number, (partial, row) in enumerate(zip(self.partials, log_p, strict=True))
            for child, token in self._children(partial, row, tokens)
        ]
        found.sort(key=lambda one: -one[0].score)
        none, kept = len(self._quotes.tokens) - 1, []
        room = self._width
        for child, number, token in found:
            is_quote = child.rows[0] != none and room and child.score > self._best + _NEGLIGIBLE
            if is_quote or child.rows[-1] == none:  # which is always written to its end
                kept.append((child, (number, token)))
                room -= bool(is_quote)
        self.partials = [child for child, _ in kept]
        return [move for _, move in kept]

    def _children(
        self, partial: _Partial, log_p: np.ndarray, tokens: np.ndarray
    ) -> Iterator[tuple[_Partial, int]]:
        following = self._quotes.tokens[partial.rows, partial.length]
        options = np.unique(following[following != NOT_HERE])
        if partial.length:  # a full stop that the passage has next is part of the quote
            stops = [self._stops[0], *np.setdiff1d(self._stops[1:], options)]
            self._finish(partial, np.logaddexp.reduce(log_p[tokens.searchsorted(stops)]))
        scores = partial.score + log_p[tokens.searchsorted(options)]
        is_kept = options == following[-1]  # the last row may be that of no answer
        is_kept[np.argsort(-scores, kind="stable")[: self._width + 1]] = True
        for token, score in zip(options[is_kept].tolist(), scores[is_kept].tolist(), strict=True):
            yield _Partial(score, partial.rows[following == token], partial.length + 1), token

    def _finish(self, partial: _Partial, of_stopping: float) -> None:
        lasts, score = self._quotes.lasts[partial.rows, partial.length - 1], partial.score
        for ending in (np.flatnonzero(lasts > 0), np.flatnonzero(lasts == 0)):
            if len(ending):
                places = [self._quotes.firsts[partial.rows[ending[0]]], lasts[ending[0]]], [0, 1]
                self._scores[places] = np.logaddexp(self._scores[places], score + of_stopping)
        if (lasts > 0).any():
            self._best = max(self._best, score + of_stopping)

    @property
    def scores(self) -> np.ndarray:
        """(places, 2): the logarithm of the probability of all that start there, and that end."""
        scores = self._scores.copy()
        scores[1:] = np.maximum(scores[1:], min(self._best, scores.max()) + _UNSEEN)
        return np.nan_to_num(scores, neginf=-1e4).astype(np.float32)
