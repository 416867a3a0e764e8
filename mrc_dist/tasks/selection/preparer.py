import heapq
import zlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import final

import numpy as np

from mrc_dist.formats.records import Record, Retrieved
from mrc_dist.retrieval.index import id_of
from mrc_dist.retrieval.meaning import TO_LOGITS
from mrc_dist.retrieval.questions import as_passage
from mrc_dist.store import storage
from mrc_dist.tasks.interface import Preparer
from mrc_dist.tasks.schema import Compute, Example
from mrc_dist.tasks.selection.formats import read_question
from mrc_dist.tasks.selection.rows import Question
from mrc_dist.tasks.selection.schema import Ranking, SelectionEval, SelectionTrain, TaskConfig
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
        question, entries = self._read(record, counts)

        def key(text: str) -> int:
            return entries.get(text) or id_of(text)

        values = record.teacher["candidates"].tolist() if record.teacher else []
        teacher = dict(zip(question.candidates, values, strict=False))
        targets = record.labelled.targets if record.labelled else []
        has_labels = targets if record.labelled else set(question.labels) - {None}
        unlabelled = bool(teacher) and (record.unlabelled or not has_labels)
        if unlabelled:
            counts[TEACHER_ALONE] += 1
            right, targets = {max(sorted(teacher), key=teacher.__getitem__)}, []
        elif reference := question.reference():
            best = {self._text(target["best"]) for target in targets if target["best"]}
            right = best or set(reference["answers"])
        else:
            counts[_NAMES_NOTHING if record.labelled and not targets else _NO_RIGHT] += 1
            return []
        right_keys = {*map(key, right)}.union(*(one["entries"] for one in targets))
        query = question.question
        # Chosen and ordered by a hash, never by their place in the file.
        wrong = heapq.nsmallest(
            self.config.data.negatives,
            {
                text
                for text in {*question.candidates} - right
                if entries.get(text) not in right_keys
            },
            key=lambda text: (zlib.crc32((text + query).encode(errors="replace")), text),
        )
        if not (wrong or self.config.contrasts):
            counts["dropped: no wrong candidate"] += 1
            return []
        examples = []
        for text in sorted(right):
            asked = Example(id=question.id, question_text=query, length=len(text))
            example: SelectionTrain = {**asked, "right": text, "wrong": wrong}
            if self.config.model.is_embedder:
                example["keys"] = [*map(key, (text, *wrong))]
                example["right_keys"] = sorted(right_keys)
            if text in teacher:  # not so an answer that the candidates miss
                example["teacher"] = np.array([teacher[one] for one in (text, *wrong)])
                example["unlabelled"] = unlabelled
            examples.append(example)
        return examples

    def eval_example(self, record: Record, counts: Counter[str]) -> SelectionEval:
        question, _ = self._read(record, counts)
        empty = Ranking(id=question.id, answer="")
        example: SelectionEval = {
            "id": question.id,
            "question_text": question.question,
            "candidates": question.candidates,
            "oracle": empty | {"probabilities": [float(bool(one)) for one in question.labels]},
            "length": len(question.candidates),
            "reference": question.reference(),
        }
        if record.labelled:
            targets, by_words = record.labelled
            found = [*map(as_passage, record.retrieved or [])]
            example["entries"] = [passage.entry for passage in found]
            example["priors"] = [TO_LOGITS * (passage.fused or 0.0) for passage in found]
            example["oracle"]["entries"] = example["entries"]
            if targets:  # even if the corpus lacks them all
                best = [self._text(target["best"]) for target in targets if target["best"]]
                labels, entries = [*map(bool, question.labels)], [one["entries"] for one in targets]
                example["reference"] = {"answers": best, "labels": labels, "targets": entries}
            order = [-float(rank) for rank in range(len(question.candidates))]
            example["rule"] = empty | {"probabilities": order, "entries": example["entries"]}
            if self.searches_corpus:
                example["by_words"] = by_words
                del example["oracle"]
        return example

    def _text(self, found: Retrieved) -> str:
        passage = as_passage(found)
        return passage.titled if self.config.model.is_embedder else passage.text

    def _read(self, record: Record, counts: Counter[str]) -> tuple[Question, dict[str, int]]:
        """With the entry of each text, if they come from a corpus."""
        question, entries = read_question(record), {}
        if record.labelled:
            found, targets = record.retrieved or [], record.labelled.targets
            best = [target["best"] for target in targets if target["best"]]
            entries = {self._text(one): as_passage(one).entry for one in found + best}
            right = {entry for target in targets for entry in target["entries"]}
            question.candidates = [*map(self._text, found)]
            question.labels = [entries[text] in right for text in question.candidates]
            question.missed = [
                text for text in map(self._text, best) if text not in question.candidates
            ]
        elif question.reference() and question.labels:
            place = "first" if question.labels[0] else "not first"
            counts[f"label: a right candidate stands {place} in the file"] += 1
        return question, entries

    def passages(self, example: SelectionEval) -> list[str]:
        return example["candidates"]

    def sentences(self, train: Iterable[SelectionTrain]) -> Iterable[str]:
        texts = {text for e in train for text in (e["question_text"], e["right"], *e["wrong"])}
        shuffled = sorted(texts, key=storage.fingerprint)
        return (" ".join(self.inputs.segmenter(text).words) for text in shuffled)
