"""`auto` reads the files of the extractive task, and answers in its form."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NoReturn, final

import numpy as np

from mrc_dist.auto.candidates import Candidates
from mrc_dist.auto.findings import Findings
from mrc_dist.auto.fit import Fit
from mrc_dist.documents.document import Document
from mrc_dist.documents.passages import Passage, placed_passages
from mrc_dist.documents.sentences import evidence
from mrc_dist.formats.fields import fields_of
from mrc_dist.formats.locating import holds
from mrc_dist.formats.records import Record
from mrc_dist.formats.squad import SquadQuestion
from mrc_dist.retrieval.questions import as_passage
from mrc_dist.settings import Config
from mrc_dist.store.schemas import Explanation
from mrc_dist.tasks import task_named
from mrc_dist.tasks.answers import Located, merged
from mrc_dist.tasks.interface import Preparer, RankingDecoder
from mrc_dist.tasks.schema import EvalExample, Example, Prediction, Probabilities, Reference

EXTRACTIVE = task_named("extractive")
_TINY = 1e-30


class Question(EvalExample):
    context: str  # its own, if no corpus gave it passages


class Answer(Prediction):
    start: int | None  # in the row's own context
    end: int | None


def passages_of(example: Question) -> list[Passage]:
    """A row's own context is cut as a document would be."""
    if "retrieved" in example:
        return [*map(as_passage, example["retrieved"])]
    return [passage for passage, _ in placed_passages("", Document(example["context"]))]


def candidates_of(example: Question, found: Findings) -> Candidates:
    shares = [one["reranked"] for one in example.get("retrieved", []) if "reranked" in one]
    ranks = np.log(np.add(shares, _TINY)) if shares else found.passages
    return Candidates(passages_of(example), ranks, found)


def is_right(answer: str, passage: Passage, reference: Reference) -> bool:
    """A reference may be shorter or longer than the answer that `auto` chose to give."""
    start = max(passage.text.find(answer), 0)
    around = evidence(passage.text, start, start + len(answer), passage.headings)
    predictions = (Prediction(id=0, answer=one) for one in (answer, passage.text[slice(*around)]))
    return any(EXTRACTIVE.scorer.is_right(one, reference) for one in predictions) or any(
        holds(answer, one) for one in reference["answers"]
    )


@final
class AutoPreparer(Preparer[Config, Example, Question]):
    def __init__(self, config: Config) -> None:
        self.config = config

    def example_keys(self, training: bool) -> list[str]:
        return []

    def train_examples(self, record: Record, counts: Counter[str]) -> NoReturn:
        raise NotImplementedError("its parts are trained one by one")

    def eval_example(self, record: Record, counts: Counter[str]) -> Question:
        question = SquadQuestion.read(fields_of(record))
        return {
            "id": question.id,
            "question_text": question.question,
            "length": len(question.context),
            "context": question.context,
            "reference": EXTRACTIVE.scorer.reference(record)[1],
        }

    def passages(self, example: Question) -> list[str]:
        return [example["context"]]


@final
class AutoDecoder(RankingDecoder[Config, Question, Answer]):
    """An answer's probability is its fitted chance of being right."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit

    def average(self, members: Sequence[Probabilities]) -> Probabilities:
        return members[0]

    def no_answer(self, probabilities: Probabilities) -> float:
        return float(Findings.of(probabilities).no_answer)

    def locate(
        self, example: Question, probabilities: Probabilities, count: int
    ) -> Iterator[Located]:
        if not len((found := Findings.of(probabilities)).sentences):
            return
        passages, most = passages_of(example), 1.0
        briefness = self._fit.briefness(example["question_text"])
        for (number, start, end, _), chance in self._fit.answers(
            candidates_of(example, found), briefness
        ):
            most, text = min(most, chance), passages[number].text  # so that they keep their order
            if "retrieved" not in example:
                number, text, (start, end) = (
                    0,
                    example["context"],
                    passages[number].in_file(start, end),
                )
            yield Located(text[start:end], most, number, start, end, adds=False)

    def ranked(self, example: Question, probabilities: Probabilities, count: int) -> list[Answer]:
        empty = Answer(id=example["id"], answer="", probability=0.0, start=None, end=None)
        answers: list[Answer] = [
            empty
            | {"answer": one.answer, "probability": chance, "start": one.start, "end": one.end}
            for chance, (one, *_) in merged(self.locate(example, probabilities, count))[:count]
        ]
        return answers or [empty]

    def explain(
        self, example: Question, probabilities: Probabilities, answer: Answer
    ) -> Explanation:
        raise NotImplementedError("only a run has a report")
