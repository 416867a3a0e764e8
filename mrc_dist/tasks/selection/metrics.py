"""MAP, MRR and P@1 over the questions that have a right answer. Ties count against the model."""

import math
import re
from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np
from pydantic import FiniteFloat

from mrc_dist.errors import BadRecord, UserError
from mrc_dist.formats.fields import Form, Id, located
from mrc_dist.formats.records import Record, lines
from mrc_dist.tasks.protocol import Prediction, Reference, Scorer
from mrc_dist.tasks.selection import formats


class _Line(Form):
    id: Id
    probabilities: list[FiniteFloat]


def _trec(line: str) -> tuple[str, int, float]:
    try:
        question, _, candidate, _, score, _ = line.split()
        if 0 <= int(candidate) < 10**6 and not math.isnan(float(score)):
            return question, int(candidate), float(score)
    except ValueError:
        pass
    raise BadRecord("expected JSON, or trec_eval's `question 0 candidate 0 score 0`")


class TaskScorer(Scorer):
    metrics = ("map", "mrr", "p_at_1")

    def recognises(self, reference: Set[str], prediction: Set[str]) -> bool:
        if "probabilities" in prediction or reference & {"label", "candidates"}:
            return not reference & {"passage", "context", "documents"}
        return not prediction and reference <= {"id", "question", "answer"}

    def records(self, url: str, encoding: str, columns: Mapping[str, str]) -> Iterator[Record]:
        return formats.records(url, encoding, columns)

    def reference(self, record: Record) -> tuple[str, Reference | None]:
        question = formats.read_question(record)
        return str(question.id), question.reference()

    def other_id(self, identifier: str, position: int) -> str:
        """WikiQA's own score files number its questions from 1."""
        return str(position) if re.fullmatch(r"Q\d+", identifier) else "_".join(identifier.split())

    def predictions(self, url: str) -> Iterator[tuple[Record, Prediction]]:
        runs: dict[str, tuple[Record, dict[int, float]]] = {}
        for number, line in lines(url, "utf-8"):
            record = Record(url, f"line {number}", line, parsed=False)
            with located(record):
                if line.lstrip().startswith("{"):
                    yield record, _Line.read(record.value()).model_dump()
                else:
                    question, candidate, score = _trec(line)
                    runs.setdefault(question, (record, {}))[1][candidate] = score
        for question, (record, scores) in runs.items():
            listed = [scores.get(n, -math.inf) for n in range(max(scores) + 1)]
            yield record, {"id": question, "probabilities": listed}

    def measure(self, prediction: Prediction | None, reference: Reference) -> np.ndarray:
        labels = np.array(reference["labels"], bool)
        if prediction is None or not labels.any():
            return np.zeros(3)
        if len(scores := prediction["probabilities"]) != len(labels):
            raise UserError(
                f"{prediction['id']} has {len(labels)} candidates, but {len(scores)} scores."
            )
        ranks = 1 + np.flatnonzero(labels[np.lexsort((labels, -np.array(scores, float)))])
        precisions = np.arange(1, len(ranks) + 1) / ranks
        return np.array([precisions.sum() / len(reference["answers"]), 1 / ranks[0], ranks[0] == 1])

    def summarise(self, totals: np.ndarray, questions: int) -> dict[str, Any]:
        return dict(zip(self.metrics, (100 * totals / questions).tolist(), strict=True))
