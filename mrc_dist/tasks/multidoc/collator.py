import math
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import final

import numpy as np

from mrc_dist.tasks import soft_labels
from mrc_dist.tasks.inputs.prompts import Prompter
from mrc_dist.tasks.inputs.tokens import TokenInputs, collate_inputs
from mrc_dist.tasks.inputs.words import WordInputs
from mrc_dist.tasks.interface import Collator, Forward
from mrc_dist.tasks.multidoc.assets import read_prior
from mrc_dist.tasks.multidoc.features import found_in
from mrc_dist.tasks.multidoc.labels import span_targets
from mrc_dist.tasks.multidoc.schema import (
    MultidocEval,
    MultidocTrain,
    Passages,
    TaskConfig,
    passage_lengths,
)
from mrc_dist.tasks.schema import Batch, Probabilities
from mrc_dist.text.tokenizer import EncoderInput, Tokenizer
from mrc_dist.text.vocabulary import Vocabulary

_FEWEST_AT_ONCE = 5  # passages of one question
_LEAST_ROOM = 32  # tokens, for a question and a window of a passage

_PassageWords = list[list[str]]  # one question's


@final
class MultidocCollator(Collator[TaskConfig, MultidocTrain, MultidocEval]):
    def __init__(self, config: TaskConfig, assets: Path) -> None:
        super().__init__(config, assets)
        self._prior = read_prior(assets) if config.model.rank_prior else None
        self.prompter, model = None, config.model
        if model.generates and isinstance(self.inputs, TokenInputs):
            self.prompter = Prompter(
                self.inputs.tokenizer, assets, model.prompt, model.answer_words
            )
            self.prompter.require_room(_LEAST_ROOM, "Lower model.answer_words.")

    def _batch(self, examples: Sequence[Passages]) -> dict[str, object]:
        passages = [[passage.split() for passage in example["passages"]] for example in examples]
        if isinstance(self.inputs, WordInputs):
            batch = self._words(self.inputs.vocabulary, examples, passages)
        else:
            batch = self._tokens(self.inputs.tokenizer, examples)
        batch["passage_lengths"] = lengths = np.array(list(map(len, chain(*passages))))
        batch["lengths"] = np.array([example["length"] for example in examples])
        if "features" in examples[0]:
            batch["features"] = np.concatenate([e["features"] for e in examples], dtype=np.float32)
        if self._prior is not None:  # a rank past those of the training data counts as their last
            ranks = [rank for example in examples for rank in example["ranks"]]
            batch["prior"] = self._prior.take(ranks, mode="clip").repeat(lengths)
        return batch

    def collate(self, examples: Sequence[MultidocTrain], seed: int) -> Batch:
        if self.prompter and isinstance(self.inputs, TokenInputs):
            tokenizer = self.inputs.tokenizer
            labelled = [one for example in examples for one in self._labelled(tokenizer, example)]
            return self.prompter.answers(*zip(*labelled, strict=True))
        batch = self._batch(examples)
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
        outputs, probabilities = self._read([part for part, _ in kept], forward), []
        for example, (_, words), output in zip(examples, kept, outputs, strict=True):
            rows = np.zeros((example["length"], 2), np.float32)
            rows[words] = output.pop("words")
            output |= {"positions": example["positions"], "start": rows[:, 0], "end": rows[:, 1]}
            probabilities.append(output)
        return probabilities

    def _likeliest(self, example: Passages, forward: Forward) -> tuple[Passages, np.ndarray]:
        """The passages to read together, and the places of their words among all.

        More than fit compete in groups, until few enough do.
        """
        most = max(self.config.data.max_documents, _FEWEST_AT_ONCE)
        numbers, places = list(range(len(example["passages"]))), np.arange(example["length"])
        if len(numbers) <= most:
            return example, places
        words = np.split(places, np.cumsum(passage_lengths(example)[:-1]))  # by passage
        while len(numbers) > most:
            groups, numbers = np.array_split(numbers, math.ceil(len(numbers) / most)), []
            for group in groups:
                (output,) = self._read([_only(example, words, group.tolist())[0]], forward)
                parts = np.split(output["words"], np.cumsum([len(words[n]) for n in group[:-1]]))
                best = np.argsort([-part.max(axis=0).prod() for part in parts], kind="stable")
                numbers += sorted(group[best[: max(most // len(groups), 1)]].tolist())
        return _only(example, words, numbers)

    def _read(self, examples: Sequence[Passages], forward: Forward) -> Iterator[Probabilities]:
        """For each, its `words`' probabilities of starting and of ending the answer."""
        readable = [example for example in examples if example["length"]]
        outputs = iter(forward(self._batch(readable)) if readable else ())
        for example in examples:
            length, head = example["length"], {}
            rows = next(outputs) if length else np.empty((0, 2), np.float32)
            if length and self.config.model.yesno_head:
                head, rows = {"yesno": rows[:2].ravel()}, rows[2:]
            yield head | {"words": rows[:length]}

    def _words(
        self, vocabulary: Vocabulary, examples: Sequence[Passages], passages: list[_PassageWords]
    ) -> dict[str, object]:
        # An empty question is read as one unknown word.
        questions = [example["question"].split() or [""] for example in examples]
        words = [[*chain(*own)] for own in passages]
        batch: dict[str, object] = {
            "question_words": vocabulary.encode([*chain(*questions)]),
            "question_lengths": np.array([len(question) for question in questions]),
            "passage_words": vocabulary.encode([*chain(*words)]),
            "passage_owners": np.array([n for n, own in enumerate(passages) for _ in own]),
        }
        if self.config.model.yesno_head:
            batch["in_passages"] = np.array([*chain(*map(found_in, questions, words))], np.float32)
        return batch

    def _tokens(self, tokenizer: Tokenizer, examples: Sequence[Passages]) -> dict[str, object]:
        pairs, owners, in_passage, offset = [], [], [], 0
        for number, example in enumerate(examples):
            for pair, scored in self._pairs(tokenizer, example):
                pairs.append(pair)
                owners.append(number)
                in_passage.append(offset + pair.start + scored)
                offset += len(pair.ids)
        return {
            **(self.prompter.quotes(pairs) if self.prompter else collate_inputs(pairs)),
            "in_passage": np.concatenate(in_passage),
            "window_lengths": np.bincount(owners),
        }

    def _pairs(
        self, tokenizer: Tokenizer, example: Passages
    ) -> Iterator[tuple[EncoderInput, np.ndarray]]:
        """The question with each window, and the places in the window that it scores."""
        longest = self.prompter.room if self.prompter else tokenizer.longest
        question = np.array(example["question"].split(), np.int32)[: longest // 2]
        room = longest - tokenizer.specials - len(question)
        for passage in example["passages"]:
            ids = np.array(passage.split(), np.int32)
            for window, scored in _windows(ids, room, self.config.model.window_overlap):
                yield tokenizer.pair(question, window), scored

    def _labelled(
        self, tokenizer: Tokenizer, example: MultidocTrain
    ) -> Iterator[tuple[EncoderInput, list[int] | None]]:
        """Each pair with the best label that starts in it, if one does."""
        (start, end), first = example["span"], 0
        labels = example.get("spans") or [(start, end, 1.0)]
        for pair, scored in self._pairs(tokenizer, example):
            here = [label for label in labels if first <= label[0] < first + len(scored)]
            shift = int(scored[0]) - first
            best = max(here, key=lambda label: label[2], default=None)
            yield pair, [best[0] + shift, best[1] + shift] if best else None
            first += len(scored)


def _only(
    example: Passages, words: list[np.ndarray], numbers: list[int]
) -> tuple[Passages, np.ndarray]:
    """With just those passages, and the places of their `words`."""
    part, places = example.copy(), np.concatenate([words[number] for number in numbers])
    part["passages"] = [example["passages"][number] for number in numbers]
    part["ranks"] = [example["ranks"][number] for number in numbers]
    part["length"] = len(places)
    if "features" in example:
        part["features"] = example["features"][places]
    return part, places


def _windows(ids: np.ndarray, room: int, overlap: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Windows of at most `room` tokens, each with the places in it of those that it scores.

    The passage is scored in equal parts. A window adds half the overlap on each side of its part.
    """
    margin = 0 if len(ids) <= room else min(overlap, room // 2) // 2
    for part in np.array_split(np.arange(len(ids)), math.ceil(len(ids) / (room - 2 * margin))):
        first = max(part[0] - margin, 0)
        yield ids[first : part[-1] + 1 + margin], part - first
