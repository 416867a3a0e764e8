import heapq
import zlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import final

import numpy as np

from mrc_dist.documents.passages import Passage
from mrc_dist.formats.records import Labelled, Record, Retrieved, Target
from mrc_dist.retrieval.index import id_of
from mrc_dist.retrieval.meaning import TO_LOGITS
from mrc_dist.retrieval.questions import as_passage
from mrc_dist.store import storage
from mrc_dist.tasks.interface import Preparer
from mrc_dist.tasks.schema import Compute, Example
from mrc_dist.tasks.selection.formats import read_question
from mrc_dist.tasks.selection.rows import Question
from mrc_dist.tasks.selection.schema import SelectionEval, SelectionTrain, TaskConfig
from mrc_dist.tasks.soft_labels import TEACHER_ALONE
from mrc_dist.text import hub
from mrc_dist.text.embedding import embedding_of

_NO_RIGHT = "dropped: no right answer"
_NAMES_NOTHING = "dropped: it has no `file`, `passage` or `answer`; data.columns can name yours"


@final
class SelectionPreparer(Preparer[TaskConfig, SelectionTrain, SelectionEval]):
    """Examples hold plain text, so every model of a sweep but an embedder shares them."""

    teachers = ("selection",)

    @property
    def searches_corpus(self) -> bool:
        return self.config.model.is_embedder

    def example_keys(self, training: bool) -> list[str]:
        return ["data.negatives"] * training + ["model.type"] * self.config.model.is_embedder

    def asset_keys(self) -> list[str]:
        return super().asset_keys() + ["model.type"] * self.config.model.is_embedder

    def make_assets(
        self, train: Iterable[SelectionTrain], folder: Path, compute: Compute
    ) -> dict[str, str]:
        notes = super().make_assets(train, folder, compute)
        if self.config.model.is_embedder:
            with hub.opened(self.config.model.source()) as source:
                embedding_of(source).save(folder)
        return notes

    def train_examples(self, record: Record, counts: Counter[str]) -> list[SelectionTrain]:
        """One for each right answer."""
        question = self._read(record, counts)
        values = record.teacher["candidates"].tolist() if record.teacher else []
        teacher = dict(zip(question.candidates, values, strict=False))
        targets = record.labelled.targets if record.labelled else []
        has_labels = targets if record.labelled else set(question.labels) - {None}
        unlabelled = bool(teacher) and (record.unlabelled or not has_labels)
        if unlabelled:
            counts[TEACHER_ALONE] += 1
            learnt = right = {max(sorted(teacher), key=teacher.__getitem__)}
        elif reference := question.reference():
            right = set(reference["answers"])
            learnt = set(self._best(targets)) or right
        else:
            counts[_NAMES_NOTHING if record.labelled and not targets else _NO_RIGHT] += 1
            return []
        query = question.question
        # Chosen and ordered by a hash, never by their place in the file.
        wrong = heapq.nsmallest(
            self.config.data.negatives,
            set(question.candidates) - right,
            key=lambda text: (zlib.crc32((text + query).encode(errors="replace")), text),
        )
        if not (wrong or self.config.contrasts):
            counts["dropped: no wrong candidate"] += 1
            return []
        examples = []
        for text in sorted(learnt):
            asked = Example(id=question.id, question_text=query, length=len(text))
            example: SelectionTrain = {**asked, "right": text, "wrong": wrong}
            if text in teacher:  # not so an answer that the candidates miss
                example["teacher"] = np.array([teacher[one] for one in (text, *wrong)])
                example["unlabelled"] = unlabelled
            examples.append(example)
        if self.config.contrasts:
            self._add_keys(examples, record, right)
        return examples

    def _add_keys(self, examples: list[SelectionTrain], record: Record, right: set[str]) -> None:
        """A passage of a corpus has its entry, and any other text a hash."""
        targets = record.labelled.targets if record.labelled else []
        found = [*(record.retrieved or []), *(one["best"] for one in targets if one["best"])]
        entries = {self._text(one): as_passage(one).entry for one in found}

        def key(text: str) -> int:
            return entries.get(text) or id_of(text)

        right_keys = sorted({*map(key, right)}.union(*(one["entries"] for one in targets)))
        for example in examples:
            example["keys"] = [*map(key, (example["right"], *example["wrong"]))]
            example["right_keys"] = right_keys

    def eval_example(self, record: Record, counts: Counter[str]) -> SelectionEval:
        question = self._read(record, counts)
        perfect = [float(bool(label)) for label in question.labels]
        example: SelectionEval = {
            "id": question.id,
            "question_text": question.question,
            "candidates": question.candidates,
            "oracle": {"id": question.id, "answer": "", "probabilities": perfect},
            "length": len(question.candidates),
            "reference": question.reference(),
        }
        if record.labelled:
            self._add_search(example, [*map(as_passage, record.retrieved or [])], record.labelled)
        return example

    def _add_search(self, example: SelectionEval, found: list[Passage], labelled: Labelled) -> None:
        example["entries"] = example["oracle"]["entries"] = [passage.entry for passage in found]
        example["priors"] = [TO_LOGITS * (passage.fused or 0.0) for passage in found]
        order = [-float(rank) for rank in range(len(found))]
        example["rule"] = example["oracle"] | {"probabilities": order}
        if targets := labelled.targets:  # even if the corpus lacks them all
            example["reference"] = {
                "answers": self._best(targets),
                "labels": [*map(bool, example["oracle"]["probabilities"])],
                "targets": [target["entries"] for target in targets],
            }
        if self.searches_corpus:  # and so is not held to these candidates
            example["by_words"] = labelled.by_words
            del example["oracle"]

    def _text(self, found: Retrieved) -> str:
        passage = as_passage(found)
        return passage.titled if self.config.model.is_embedder else passage.text

    def _best(self, targets: list[Target]) -> list[str]:
        return [self._text(target["best"]) for target in targets if target["best"]]

    def _read(self, record: Record, counts: Counter[str]) -> Question:
        question = read_question(record)
        if record.labelled:
            found, targets = record.retrieved or [], record.labelled.targets
            right = {entry for target in targets for entry in target["entries"]}
            question.candidates = [*map(self._text, found)]
            question.labels = [as_passage(one).entry in right for one in found]
            question.missed = sorted({*self._best(targets)} - {*question.candidates})
        elif question.reference() and question.labels:
            place = "first" if question.labels[0] else "not first"
            counts[f"label: a right candidate stands {place} in the file"] += 1
        return question

    def passages(self, example: SelectionEval) -> list[str]:
        return example["candidates"]

    def sentences(self, train: Iterable[SelectionTrain]) -> Iterable[str]:
        texts = {text for e in train for text in (e["question_text"], e["right"], *e["wrong"])}
        shuffled = sorted(texts, key=storage.fingerprint)
        return (" ".join(self.inputs.segmenter(text).words) for text in shuffled)
