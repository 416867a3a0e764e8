import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import final

import numpy as np

from mrc_dist.tasks import soft_labels
from mrc_dist.tasks.inputs.tokens import TokenInputs, collate_inputs
from mrc_dist.tasks.inputs.words import WordInputs
from mrc_dist.tasks.interface import Collator, Forward
from mrc_dist.tasks.multidoc.features import found_in
from mrc_dist.tasks.multidoc.labels import span_targets
from mrc_dist.tasks.multidoc.prior import RankPrior
from mrc_dist.tasks.multidoc.schema import (
    MultidocEval,
    MultidocTrain,
    Passages,
    TaskConfig,
)
from mrc_dist.tasks.schema import Batch, Probabilities


class MultidocCollator(Collator[TaskConfig, MultidocTrain, MultidocEval]):
    def __init__(self, config: TaskConfig, assets: Path) -> None:
        super().__init__(config, assets)
        self._prior = RankPrior(assets) if config.model.rank_prior else None

    @abstractmethod
    def _texts(self, examples: Sequence[Passages], passages: list[list[str]]) -> Batch:
        """`passages` has the words of each of the examples' passages."""

    def _inputs(self, examples: Sequence[Passages]) -> dict[str, object]:
        passages = [passage.split() for example in examples for passage in example["passages"]]
        lengths = np.array(list(map(len, passages)))
        batch = {**self._texts(examples, passages), "passage_lengths": lengths}
        batch["lengths"] = np.array([example["length"] for example in examples])
        if "features" in examples[0]:
            batch["features"] = np.concatenate([e["features"] for e in examples], dtype=np.float32)
        if self._prior:
            batch["prior"] = self._prior([n for one in examples for n in one["ranks"]]).repeat(
                lengths
            )
        return batch

    def collate(self, examples: Sequence[MultidocTrain], seed: int) -> Batch:
        batch = self._inputs(examples)
        batch["targets"] = soft_labels.padded(list(map(self._targets, examples)))
        if self.config.model.document_loss:
            marks = (np.array(example["selected"], np.float32) for example in examples)
            batch["selected"] = np.concatenate([one / max(one.sum(), 1) for one in marks])
        if self.config.model.yesno_head:
            batch["yesno"] = np.array([example["yesno"] for example in examples], np.float32)
        return batch

    def _targets(self, example: MultidocTrain) -> np.ndarray:
        label, weight = span_targets(example), self.config.train.teacher_weight
        if not (self.config.distils and example["span"]):
            return label
        return soft_labels.targets(example, example["teacher"], label, weight)

    def predict(self, examples: Sequence[MultidocEval], forward: Forward) -> list[Probabilities]:
        readable = [example for example in examples if example["length"]]
        outputs = iter(forward(self._inputs(readable)) if readable else ())
        probabilities = []
        for example in examples:
            length, head = example["length"], {}
            rows = next(outputs) if length else np.empty((0, 2), np.float32)
            if length and self.config.model.yesno_head:
                head, rows = {"yesno": rows[:2].ravel()}, rows[2:]
            start, end = rows[:length].T
            probabilities.append(
                head | {"positions": example["positions"], "start": start, "end": end}
            )
        return probabilities


@final
class WordCollator(MultidocCollator):
    inputs: WordInputs

    def _texts(self, examples: Sequence[Passages], passages: list[list[str]]) -> Batch:
        # An empty question is read as one unknown word.
        questions = [example["question"].split() or [""] for example in examples]
        owners = [n for n, example in enumerate(examples) for _ in example["passages"]]
        batch = {
            "question_words": self.inputs.vocabulary.encode([*chain(*questions)]),
            "question_lengths": np.array([len(question) for question in questions]),
            "passage_words": self.inputs.vocabulary.encode([*chain(*passages)]),
            "passage_owners": np.array(owners),
        }
        if self.config.model.yesno_head:
            own = iter(passages)
            words = ([*chain(*islice(own, len(example["passages"])))] for example in examples)
            rows = chain.from_iterable(map(found_in, questions, words))
            batch["in_passages"] = np.array(list(rows), np.float32)
        return batch


@final
class TokenCollator(MultidocCollator):
    inputs: TokenInputs

    def _texts(self, examples: Sequence[Passages], passages: list[list[str]]) -> Batch:
        tokenizer, overlap = self.inputs.tokenizer, self.config.model.window_overlap
        pairs, owners, in_passage, offset = [], [], [], 0
        unread = iter(passages)
        for number, example in enumerate(examples):
            question = np.array(example["question"].split(), np.int32)[: tokenizer.longest // 2]
            room = tokenizer.longest - tokenizer.specials - len(question)
            for passage in islice(unread, len(example["passages"])):
                ids = np.array(passage, np.int32)
                for window, scored in _windows(ids, room, overlap):
                    pairs.append(pair := tokenizer.pair(question, window))
                    owners.append(number)
                    in_passage.append(offset + pair.start + scored)
                    offset += len(pair.ids)
        return {
            **collate_inputs(pairs),
            "in_passage": np.concatenate(in_passage),
            "window_lengths": np.bincount(owners),
        }


def _windows(ids: np.ndarray, room: int, overlap: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Windows of at most `room` tokens, each with the places in it of those that it scores.

    The passage is scored in equal parts. A window adds half the overlap on each side of its part.
    """
    margin = 0 if len(ids) <= room else min(overlap, room // 2) // 2
    for part in np.array_split(np.arange(len(ids)), math.ceil(len(ids) / (room - 2 * margin))):
        first = max(part[0] - margin, 0)
        yield ids[first : part[-1] + 1 + margin], part - first
