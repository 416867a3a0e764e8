"""What is known of an answer, as the numbers that its confidence is computed from.

Stored calibrations name these features, so none may change its meaning. Those of retrieval are
shares, since BM25's scores grow with the corpus and with the question.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from mrc_dist.formats.characters import folded
from mrc_dist.retrieval.questions import as_passage
from mrc_dist.retrieval.terms import simplified, sought_by
from mrc_dist.tasks.answers import wording
from mrc_dist.tasks.interface import Decoder
from mrc_dist.tasks.schema import EvalExample, Prediction, Probabilities

_OF_RETRIEVAL = ("overlap", "score", "lead", "reranked")
FEATURES = ("probability", "margin", "no_answer", "agreement", "length", *_OF_RETRIEVAL)
_LEAST = 1e-7  # probability that is told from 0
_STEM = 5  # letters of a question's word that a passage must share

# An answer's place among a question's answers. "none" is the answer that there is none.
Standing = Literal["first", "later", "none"]


class Candidate(NamedTuple):
    role: Standing
    answer: Prediction
    features: dict[str, float]


def own_answers(
    decoder: Decoder, example: EvalExample, members: Sequence[Probabilities]
) -> list[Prediction]:
    """Each member's answer. Empty for a single member, whose answer is the ensemble's."""
    if len(members) == 1:
        return []
    return [decoder.decode(example, decoder.average([member])) for member in members]


def candidates(
    decoder: Decoder,
    example: EvalExample,
    members: Sequence[Probabilities],
    count: int = 2,
    own: list[Prediction] | None = None,
) -> list[Candidate]:
    """The members' `count` best answers, averaged. The first is the one that is predicted.

    `own` saves decoding, for a caller that has `own_answers` already.
    """
    mean = decoder.average(members)
    ranked = decoder.ranked(example, mean, max(count, 2))
    shares = [answer["probability"] for answer in ranked] + [0.0]
    own = own or own_answers(decoder, example, members) or ranked[:1]
    votes = [wording(answer["answer"]) for answer in own]
    found = []
    for place, answer in enumerate(ranked[:count]):
        text = answer["answer"]
        features = {
            "probability": _logit(shares[place]),
            "margin": shares[place] - shares[0 if place else 1],
            "no_answer": _logit(decoder.no_answer(mean)),
            "agreement": votes.count(wording(text)) / len(votes),
            "length": math.log1p(len(text)),
            **_of_retrieval(example, folded(text)),
        }
        found.append(Candidate("later" if place else "first" if text else "none", answer, features))
    return found


def _logit(probability: float) -> float:
    return math.log(max(probability, _LEAST) / max(1 - probability, _LEAST))


def _of_retrieval(example: EvalExample, answer: str) -> dict[str, float]:
    """Of the first passage that holds the answer, or else of the first of all."""
    retrieved = example.get("retrieved")
    if not retrieved:
        return dict.fromkeys(_OF_RETRIEVAL, 0.0)
    texts = [folded(as_passage(one).text) for one in retrieved]
    number = next((n for n, text in enumerate(texts) if answer in text), 0)
    scores = [max(one["score"], _LEAST) for one in retrieved]
    stems = [term[:_STEM] for term in sought_by(example["question_text"], respelt=False)]
    shared = [stem for stem in stems if stem in simplified(texts[number])]
    return {
        "overlap": sum(map(len, shared)) / max(sum(map(len, stems)), 1),
        "score": scores[number] / max(scores),
        "lead": 1 - min(scores) / max(scores),
        "reranked": retrieved[number].get("reranked", 0.0),
    }
