"""The fitted numbers by which `auto` chooses. `python -m scripts.auto fit` makes fit.json."""

from importlib import resources
from typing import Self

from mrc_dist.auto.candidates import Candidate, Candidates, words_of
from mrc_dist.confidence.regression import Regression
from mrc_dist.settings import Settings


class Fit(Settings):
    """A question is *brief* if a few words answer it. Each regression gives a chance."""

    brief: dict[str, float]  # the weights of a question's words; "" has the intercept
    is_long: Regression  # that the answer takes several sentences
    in_long_answer: Regression  # that a sentence is a part of it, if so
    in_short_answer: Regression  # that it holds the answer, if not
    span_is_better: Regression  # than the best sentences
    span_is_right: Regression  # at least in part
    sentences_are_right: Regression
    least: float  # the chance of being right that an answer needs

    @classmethod
    def shipped(cls) -> Self:
        return cls.model_validate_json(
            resources.files(__package__).joinpath("fit.json").read_bytes()
        )

    def briefness(self, question: str) -> float:
        """A logit."""
        return sum(self.brief.get(word, 0.0) for word in sorted({"", *words_of(question)}))

    def both_kinds(
        self, candidates: Candidates, briefness: float
    ) -> tuple[list[Candidate], list[Candidate]]:
        """The spans, and the stretches of sentences."""
        features, long = (
            candidates.of_sentences(),
            self.is_long(candidates.of_question() | {"briefness": briefness}),
        )
        chances = long * self.in_long_answer(features) + (1 - long) * self.in_short_answer(features)
        spans, stretches = (
            candidates.spans(chances),
            candidates.stretches(chances, bool(long > 0.5)),
        )
        for candidate in (*spans, *stretches):
            candidate.features["briefness"] = briefness
        return spans, stretches

    def answers(self, candidates: Candidates, briefness: float) -> list[tuple[Candidate, float]]:
        """The best first, each with its chance of being right."""
        spans, stretches = self.both_kinds(candidates, briefness)
        if spans and self.span_is_better(spans[0].features) > 0.5:
            return [(one, float(self.span_is_right(one.features))) for one in spans]
        return [(one, float(self.sentences_are_right(one.features))) for one in stretches]
