import functools
import heapq
import zlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import final

from mrc_dist import storage
from mrc_dist.formats.records import Record
from mrc_dist.tasks.interface import Preparer
from mrc_dist.tasks.schema import Map
from mrc_dist.tasks.selection.formats import Question, read_question
from mrc_dist.tasks.selection.schema import SelectionEval, SelectionTrain, TaskConfig


@final
class SelectionPreparer(Preparer[TaskConfig, SelectionTrain, SelectionEval]):
    """Examples hold plain text, so every model of a sweep shares them."""

    def example_keys(self, training: bool) -> list[str]:
        return ["data.negatives"] if training else []

    def train_examples(self, record: Record, counts: Counter[str]) -> list[SelectionTrain]:
        """One for each right answer."""
        question = _read(record, counts)
        if (reference := question.reference()) is None:
            counts["dropped: no right answer"] += 1
            return []
        right, query = set(reference["answers"]), question.question
        # Chosen and ordered by a hash, never by their place in the file.
        wrong = heapq.nsmallest(
            self.config.data.negatives,
            set(question.candidates) - right,
            key=lambda text: (zlib.crc32((text + query).encode(errors="replace")), text),
        )
        if not wrong:
            counts["dropped: no wrong candidate"] += 1
            return []
        return [
            SelectionTrain(
                id=question.id, question_text=query, length=len(text), right=text, wrong=wrong
            )
            for text in sorted(right)
        ]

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

    def make_assets(
        self, train: Iterable[SelectionTrain], folder: Path, map: Map
    ) -> dict[str, str]:
        segmented_once = functools.cache(lambda: list(self.sentences(train)))
        return self.inputs.make_assets(segmented_once, folder, map)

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
