from collections import Counter
from collections.abc import Iterable, Sequence, Set
from typing import final

import numpy as np
from mrc_dist.tasks.topic.schema import (
    TOPICS,
    TaskConfig,
    TopicBatch,
    TopicEval,
    TopicPrediction,
    TopicTrain,
)

from mrc_dist.errors import BadRecord
from mrc_dist.formats.fields import Form, Id, fields_of, generated_id
from mrc_dist.formats.records import Record
from mrc_dist.tasks.files import Files
from mrc_dist.tasks.interface import Collator, Decoder, Forward, Preparer, Scorer, Task
from mrc_dist.tasks.schema import Example, Probabilities, Reference, TextBatch


class Row(Form):
    id: Id | None = None
    question: str
    answer: str | None = None


def _read(record: Record) -> tuple[Example, Reference | None]:
    row = Row.read(fields_of(record))
    if row.answer and row.answer not in TOPICS:
        raise BadRecord(f"the answer should be one of {', '.join(TOPICS)}")
    # An id is generated from the question and its passage, which this task lacks.
    identifier = generated_id(row.question, None) if row.id is None else row.id
    example = Example(id=identifier, question_text=row.question, length=len(row.question))
    return example, {"answers": [row.answer]} if row.answer else None


@final
class TopicPreparer(Preparer[TaskConfig, TopicTrain, TopicEval]):
    def example_keys(self, training: bool) -> list[str]:
        return []

    def train_examples(self, record: Record, counts: Counter[str]) -> list[TopicTrain]:
        example, reference = _read(record)
        if reference is None:
            counts["dropped: no answer"] += 1
            return []
        return [{**example, "label": TOPICS.index(reference["answers"][0])}]

    def eval_example(self, record: Record, counts: Counter[str]) -> TopicEval:
        example, reference = _read(record)
        return {**example, "reference": reference}

    def sentences(self, train: Iterable[TopicTrain]) -> Iterable[str]:
        return (" ".join(self.inputs.segmenter(one["question_text"]).words) for one in train)


@final
class TopicCollator(Collator[TaskConfig, TopicTrain, TopicEval]):
    def _texts(self, examples: Sequence[Example]) -> TextBatch[np.ndarray]:
        return self.inputs.collate([self.inputs.encode(one["question_text"]) for one in examples])

    def collate(self, examples: Sequence[TopicTrain], seed: int) -> TopicBatch[np.ndarray]:
        return {**self._texts(examples), "labels": np.array([one["label"] for one in examples])}

    def predict(self, examples: Sequence[TopicEval], forward: Forward) -> list[Probabilities]:
        return [{"topics": row} for row in forward(self._texts(examples))]


@final
class TopicDecoder(Decoder[TaskConfig, TopicEval, TopicPrediction]):
    def decode(self, example: TopicEval, probabilities: Probabilities) -> TopicPrediction:
        topics = dict(zip(TOPICS, probabilities["topics"].tolist(), strict=True))
        best = max(topics, key=lambda topic: topics[topic])
        return {"id": example["id"], "answer": best, "probability": topics[best], "topics": topics}


@final
class TopicScorer(Scorer[Reference, TopicPrediction]):
    metrics = ("accuracy",)

    def reference(self, record: Record) -> tuple[int | str, Reference | None]:
        example, reference = _read(record)
        return example["id"], reference

    def measure(self, prediction: TopicPrediction | None, reference: Reference) -> np.ndarray:
        return np.array([prediction is not None and prediction["answer"] in reference["answers"]])


class TopicFiles(Files[TopicEval, TopicPrediction]):
    def recognises(self, reference: Set[str], prediction: Set[str]) -> bool:
        return "topics" in prediction


TASK = Task(TopicPreparer, TopicCollator, TopicDecoder, TopicScorer(), TopicFiles())
