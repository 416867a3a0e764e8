"""Accuracy, and by class precision, recall, F1 and the confusion matrix."""

from collections.abc import Iterator, Set
from typing import Any

import numpy as np
from pydantic import AliasChoices, Field

from mrc_dist.errors import BadRecord
from mrc_dist.formats.fields import Form, Id, located
from mrc_dist.formats.records import Record, lines
from mrc_dist.tasks.opinion.formats import read_question
from mrc_dist.tasks.opinion.statements import CLASSES
from mrc_dist.tasks.protocol import Prediction, Reference, Scorer

_OTHER = len(CLASSES)  # no prediction, or an option without a class


class _Line(Form):
    id: Id = Field(validation_alias=AliasChoices("id", "query_id"))
    answer: str = Field(validation_alias=AliasChoices("answer", "yesno_answer"))


def _plain(option: str | None) -> str | None:
    return option and " ".join(option.lower().split())


class TaskScorer(Scorer):
    metrics = ("accuracy",)

    def recognises(self, reference: Set[str], prediction: Set[str]) -> bool:
        return "class" in prediction or bool(
            reference & {"passage", "options", "alternatives", "yesno_answer"}
        )

    def reference(self, record: Record) -> tuple[str, Reference | None]:
        question = read_question(record)
        return str(question.id), question.reference()

    def predictions(self, url: str) -> Iterator[tuple[Record, Prediction]]:
        for number, line in lines(url, "utf-8"):
            record = Record(url, f"line {number}", line, parsed=False)
            with located(record):
                if line.lstrip().startswith("{"):
                    found = _Line.read(record.value()).model_dump()
                elif len(cells := line.strip().split(None, 1)) == 2:
                    found = {"id": cells[0], "answer": cells[1]}
                else:
                    raise BadRecord("expected JSON, or an id, a tab and an option")
            yield record, found

    def measure(self, prediction: Prediction | None, reference: Reference) -> np.ndarray:
        right = _plain(reference["answers"][0])
        given = _plain(prediction["answer"]) if prediction else ""
        classes = {_plain(option): number for number, option in enumerate(reference["options"])}
        confusion = np.zeros((_OTHER + 1, _OTHER + 1))
        confusion[classes.get(right, _OTHER), classes.get(given, _OTHER)] = 1
        return np.array([given == right, *confusion.flat])

    def summarise(self, totals: np.ndarray, questions: int) -> dict[str, Any]:
        confusion = totals[1:].reshape(_OTHER + 1, -1).astype(int)
        hits, true, given = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
        return {
            "accuracy": 100 * float(totals[0]) / questions,
            "classes": {
                name: {
                    "questions": int(true[n]),
                    "precision": float(100 * hits[n] / max(given[n], 1)),
                    "recall": float(100 * hits[n] / max(true[n], 1)),
                    "f1": float(200 * hits[n] / max(true[n] + given[n], 1)),
                }
                for n, name in enumerate(CLASSES)
            },
            "confusion": confusion[:_OTHER, :_OTHER].tolist(),
        }
