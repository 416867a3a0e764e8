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
    passage_lengths,
)
from mrc_dist.tasks.schema import Batch, Probabilities

_FEWEST_AT_ONCE = 5  # passages of one question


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
        kept = [self._likeliest(example, forward) for example in examples]
        parts = list(map(_only, examples, kept))
        probabilities = []
        for example, numbers, output in zip(
            examples, kept, self._read(parts, forward), strict=True
        ):
            rows = np.zeros((example["length"], 2), np.float32)
            rows[_words_of(example, numbers)] = output.pop("words")
            start, end = rows.T
            probabilities.append(
                output | {"positions": example["positions"], "start": start, "end": end}
            )
        return probabilities

    def _likeliest(self, example: Passages, forward: Forward) -> list[int]:
        """The passages to read together. More than fit compete in groups, until few enough do."""
        most = max(self.config.data.max_documents, _FEWEST_AT_ONCE)
        numbers, lengths = list(range(len(example["passages"]))), passage_lengths(example)
        while len(numbers) > most:
            groups, numbers = np.array_split(numbers, math.ceil(len(numbers) / most)), []
            for group in groups:
                (output,) = self._read([_only(example, group.tolist())], forward)
                parts = np.split(output["words"], np.cumsum([lengths[n] for n in group[:-1]]))
                best = np.argsort([-part.max(axis=0).prod() for part in parts], kind="stable")
                numbers += sorted(group[best[: max(most // len(groups), 1)]].tolist())
        return numbers

    def _read(self, examples: Sequence[Passages], forward: Forward) -> Iterator[Probabilities]:
        """For each, its `words`' probabilities of starting and of ending the answer."""
        readable = [example for example in examples if example["length"]]
        outputs = iter(forward(self._inputs(readable)) if readable else ())
        for example in examples:
            length, head = example["length"], {}
            rows = next(outputs) if length else np.empty((0, 2), np.float32)
            if length and self.config.model.yesno_head:
                head, rows = {"yesno": rows[:2].ravel()}, rows[2:]
            yield head | {"words": rows[:length]}


def _words_of(example: Passages, numbers: list[int]) -> np.ndarray:
    """Whether each word is in one of those passages."""
    return np.isin(np.arange(len(example["passages"])), numbers).repeat(passage_lengths(example))


def _only(example: Passages, numbers: list[int]) -> Passages:
    if len(numbers) == len(example["passages"]):
        return example
    part = example.copy()
    part["passages"] = [example["passages"][number] for number in numbers]
    part["ranks"] = [example["ranks"][number] for number in numbers]
    part["length"] = sum(passage_lengths(part))
    if "features" in example:
        part["features"] = example["features"][_words_of(example, numbers)]
    return part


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
