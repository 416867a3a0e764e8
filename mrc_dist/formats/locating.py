"""Finds an answer's text in its context, though it be spaced, cased or encoded differently."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence

import regex

from mrc_dist.formats.characters import folded, unfolded, whole_graphemes

MOST_ANSWERS = 100  # of one question, that are looked for
_MOST_PLACES = 100  # of one answer, that are examined closely
_WITHIN_WORD = regex.compile(
    r"(?<=[\p{Cased}\p{M}])[\p{Cased}\p{M}]|(?<=n)['’]t\b"
    r"|(?<=\d)(?:\.?\d|,\d{3}(?!\d))|(?<=\d\.)\d|(?<=\d,)\d{3}(?!\d)"
)


def locate_answer(
    context: str, answers: Sequence[tuple[str, int | None]], counts: Counter[str]
) -> tuple[int, int] | None:
    """Start and exclusive end of the first of these (text, stated offset) that `context` holds.

    Exact texts go first. Unless its offset says so, an answer never begins or ends within a word.
    A wrong offset is repaired to the nearest occurrence of the text.
    """
    answers = [(given, stated) for given, stated in answers if given.strip()][:MOST_ANSWERS]
    for given, stated in sorted(answers, key=lambda answer: answer[0].strip() not in context):
        leading_spaces = len(given) - len(given.lstrip())
        offset = stated + leading_spaces if stated is not None and stated >= 0 else None
        if span := _find(context, given.strip(), offset):
            if stated is not None and span[0] != offset:
                counts["repaired: answer offset wrong"] += 1
            return span
    return None


def holds(context: str, answer: str) -> bool:
    """Whether it has the answer's very words, and not only within longer ones."""
    return any(_places(context, answer))


def _find(context: str, text: str, offset: int | None) -> tuple[int, int] | None:
    if offset is not None and context.startswith(text, offset):
        return offset, offset + len(text)

    def rank(span: tuple[int, int]) -> tuple[bool, bool, int]:
        start, exact = span[0], context.startswith(text, span[0])
        return start != offset, not exact, abs(start - (offset or 0))

    for start, end in heapq.nsmallest(_MOST_PLACES, _places(context, text), key=rank):
        if context.startswith(text, start):
            return start, start + len(text)
        span = whole_graphemes(context, start, end)
        if folded(context[span[0] : span[1]]) == folded(text):
            return span
    return None


def _places(context: str, text: str) -> Iterator[tuple[int, int]]:
    """Not those that start or end inside a word, as the answer 5 would in 2015."""
    sought, searched = folded(text), folded(context)
    step = 1 + len(sought) // 32  # trying every overlap of a long text would take quadratic time
    start = searched.find(sought)
    while sought and start >= 0:
        span = unfolded(context, start, start + len(sought))
        if not any(_WITHIN_WORD.match(context, edge) for edge in span):
            yield span
        start = searched.find(sought, start + step)
