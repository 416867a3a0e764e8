"""What the reranker and the reader find in a question's passages."""

from typing import NamedTuple, Self

import numpy as np

from mrc_dist.documents.passages import Passage
from mrc_dist.documents.sentences import sentences
from mrc_dist.formats.records import Record
from mrc_dist.inference.ensemble import Ensemble
from mrc_dist.inference.member import Turns
from mrc_dist.inference.search_models import ModelReranker
from mrc_dist.retrieval.questions import as_retrieved
from mrc_dist.tasks.interface import Explainer
from mrc_dist.tasks.schema import Probabilities
from mrc_dist.text.literacy import without_words_of

_SCORED = np.dtype([("passage", int), ("start", int), ("end", int), ("score", float)])
_ANSWERS = 2  # that the reader is asked for, in each passage


class Findings(NamedTuple):
    passages: np.ndarray  # the reranker's logit for each
    sentences: np.ndarray  # their places, in order, with its logits as their scores
    spans: np.ndarray  # likewise, with the reader's probabilities; empty if it cannot read them
    no_answer: np.ndarray  # the reader's probability, or 0

    @classmethod
    def of(cls, probabilities: Probabilities) -> Self:
        return cls(**probabilities)


def find(
    question: str,
    passages: list[Passage],
    count: int,
    reranker: ModelReranker,
    reader: Ensemble | None,
    turns: Turns,
) -> Findings:
    """The best `count` passages are read closely. A sentence is scored under its headings."""
    logits = reranker.logits(question, [passage.titled for passage in passages], turns)
    best = {n: passages[n] for n in sorted(np.argsort(-logits, kind="stable")[:count].tolist())}
    texts = {
        (n, start, end): "\n".join([*passage.headings, passage.text[start:end]])
        for n, passage in best.items()
        for start, end in sentences(passage.text, passage.headings)
    }
    scores = reranker.logits(question, [*texts.values()], turns)
    scored = np.array([(*place, one) for place, one in zip(texts, scores, strict=True)], _SCORED)
    spans, no_answer = _read(question, best, reader, turns) if reader else ([], 0.0)
    return Findings(logits, scored, np.array(spans, _SCORED), np.array(no_answer))


def _read(
    question: str, passages: dict[int, Passage], reader: Ensemble, turns: Turns
) -> tuple[list[tuple[int, int, int, float]], float]:
    numbers = [n for n, passage in passages.items() if not reader.foreign_script(passage.text)]
    texts = [passages[n].text for n in numbers]
    if not texts or reader.foreign_script(without_words_of(question, " ".join(texts))):
        return [], 0.0
    fields = {"question": question} | reader.task.files.passage_fields(texts)
    retrieved = [as_retrieved(passages[n]) for n in numbers]
    questions, _ = reader.convert(
        [Record("auto", "a question", fields, retrieved=retrieved)], False
    )
    ((example, _, average),) = reader.readings(questions, turns=turns)
    assert isinstance(reader.decoder, Explainer)
    spans = [
        (numbers[one.passage], one.start, one.end, one.probability)
        for one in reader.decoder.locate(example, average, _ANSWERS)
        if any(map(str.isalnum, one.answer))
    ]
    return spans, reader.decoder.no_answer(average)
