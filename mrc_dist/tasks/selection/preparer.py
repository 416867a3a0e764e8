import heapq
import zlib
from collections import Counter
from collections.abc import Iterable
from typing import final

import numpy as np

from mrc_dist.formats.records import Record
from mrc_dist.store import storage
from mrc_dist.tasks.interface import Preparer
from mrc_dist.tasks.schema import Example
from mrc_dist.tasks.selection.formats import Question, read_question
from mrc_dist.tasks.selection.schema import SelectionEval, SelectionTrain, TaskConfig
from mrc_dist.tasks.soft_labels import TEACHER_ALONE


@final
class SelectionPreparer(Preparer[TaskConfig, SelectionTrain, SelectionEval]):
    """Examples hold plain text, so every model of a sweep shares them."""

    teachers = ("selection",)

    def example_keys(self, training: bool) -> list[str]:
        return ["data.negatives"] if training else []

    def train_examples(self, record: Record, counts: Counter[str]) -> list[SelectionTrain]:
        """One for each right answer."""
        question = _read(record, counts)
        values = record.teacher["candidates"].tolist() if record.teacher else []
        teacher = dict(zip(question.candidates, values, strict=False))
        unlabelled = bool(teacher) and (record.unlabelled or set(question.labels) <= {None})
        if unlabelled:
            counts[TEACHER_ALONE] += 1
            right = {max(sorted(teacher), key=teacher.__getitem__)}
        elif reference := question.reference():
            right = set(reference["answers"])
        else:
            counts["dropped: no right answer"] += 1
            return []
        query = question.question
        # Chosen and ordered by a hash, never by their place in the file.
        wrong = heapq.nsmallest(
            self.config.data.negatives,
            set(question.candidates) - right,
            key=lambda text: (zlib.crc32((text + query).encode(errors="replace")), text),
        )
        if not wrong:
            counts["dropped: no wrong candidate"] += 1
            return []
        examples = []
        for text in sorted(right):
            asked = Example(id=question.id, question_text=query, length=len(text))
            example: SelectionTrain = {**asked, "right": text, "wrong": wrong}
            if text in teacher:  # not so an answer that the candidates miss
                example["teacher"] = np.array([teacher[one] for one in (text, *wrong)])
                example["unlabelled"] = unlabelled
            examples.append(example)
        return examples

    def eval_example(self, record: Record, counts: Counter[str]) -> SelectionEval:
        question = _read(record, counts)
        perfect = [float(bool(label)) for label in question.labels]
        return {
            "id": question.id,
            "question_text": question.question,
            "candidates": question.candidates,
            "oracle": {"id": question.id, "answer": "", "probabilities": perfect},
            "length": len(question.candidates),
            "reference": question.reference(),
        }

    def passages(self, example: SelectionEval) -> list[str]:
        return example["candidates"]

    def sentences(self, train: Iterable[SelectionTrain]) -> Iterable[str]:
        texts = {text for e in train for text in (e["question_text"], e["right"], *e["wrong"])}
        shuffled = sorted(texts, key=storage.fingerprint)
        return (" ".join(self.inputs.segmenter(text).words) for text in shuffled)


def _read(record: Record, counts: Counter[str]) -> Question:
    question = read_question(record)
    if question.reference() and question.labels:
        place = "first" if question.labels[0] else "not first"
        counts[f"label: a right candidate stands {place} in the file"] += 1
    return question
