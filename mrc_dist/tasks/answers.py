"""Answers with their places in the passages, and which of them are the same answer."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from mrc_dist.formats.characters import folded

_ARTICLE = re.compile(r"^\s*the\s+(?=\S)", re.IGNORECASE)
_FAINT = 0.01  # of an answer's best place; less is a mere mention of its words


class Located(NamedTuple):
    answer: str
    probability: float
    passage: int
    start: int
    end: int  # exclusive, in characters of the passage
    adds: bool = True  # not if its probability counts all the passages already


class Merged(NamedTuple):
    probability: float
    places: list[Located]  # the best first


def wording(answer: str) -> str:
    """Equal for answers that are the same to a person."""
    return folded(_ARTICLE.sub("", answer)).rstrip("。.,;!?")


def merged(located: Iterable[Located], add: bool = True) -> list[Merged]:
    """The different answers, the best first. Of places that tie, the earlier one wins.

    With `add`, passages whose best answer is the same add up their probabilities. Their further
    answers add nothing, so the first answer does not depend on how many are looked for.
    """
    groups, totals = defaultdict[str, list[Located]](list), defaultdict[str, float](float)
    bests: dict[int, Located] = {}  # by passage
    for place in sorted(located, key=lambda place: -place.probability):
        best = bests.setdefault(place.passage, place)
        if not (folded(place.answer) and folded(best.answer)):  # mere whitespace is no answer
            continue
        is_best = place is best
        group = groups[key := wording(place.answer)]
        if is_best or not group or place.probability >= _FAINT * group[0].probability:
            group.append(place)
        if is_best and add and place.adds:
            totals[key] += place.probability
    answers = (
        Merged(min(max(totals[key], places[0].probability), 1.0), places)
        for key, places in groups.items()
    )
    return sorted(answers, key=lambda answer: -answer.probability)
