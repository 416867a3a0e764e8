"""How many questions a calibration is fitted on, and how many unanswerable ones it lacks."""

from dataclasses import dataclass

from mrc_dist.tasks.schema import Reference

FEWEST_QUESTIONS = 50
UNANSWERABLE_SHARE = 0.25  # their share of the weight, by default


@dataclass
class QuestionCount:
    answerable: int = 0
    unanswerable: int = 0

    def add(self, reference: Reference) -> None:
        self.answerable += bool(reference["answers"])
        self.unanswerable += not reference["answers"]

    @property
    def questions(self) -> int:
        return self.answerable + self.unanswerable

    @property
    def enough(self) -> bool:
        return self.questions >= FEWEST_QUESTIONS

    def lacking(self, share: float) -> float:
        """How many more unanswerable questions would make them that share of all."""
        return max(self.answerable * share / (1 - share) - self.unanswerable, 0.0)

    def to_ask_again(self, share: float = UNANSWERABLE_SHARE) -> float:
        """The share of the answerable questions that gives those."""
        return self.lacking(share) / max(self.answerable, 1) if self.enough else 0.0
