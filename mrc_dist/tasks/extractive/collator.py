import math
import zlib
from bisect import bisect_right
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import final

import numpy as np

from mrc_dist.numerics import softmax
from mrc_dist.tasks import soft_labels
from mrc_dist.tasks.extractive.recurring import cloze
from mrc_dist.tasks.extractive.schema import (
    ExtractiveEval,
    ExtractiveTrain,
    SpanBatch,
    TaskConfig,
    WindowBatch,
)
from mrc_dist.tasks.extractive.windows import Window, question_token, windows
from mrc_dist.tasks.inputs.prompts import Prompter
from mrc_dist.tasks.inputs.tokens import TokenInputs, collate_inputs
from mrc_dist.tasks.interface import Collator, Forward
from mrc_dist.tasks.schema import Batch, Probabilities


@final
class ExtractiveCollator(Collator[TaskConfig, ExtractiveTrain, ExtractiveEval]):
    inputs: TokenInputs

    def __init__(self, config: TaskConfig, assets: Path) -> None:
        super().__init__(config, assets)
        self.prompter, model = None, config.model
        if model.generates:
            self.prompter = Prompter(
                self.inputs.tokenizer, assets, model.prompt, model.answer_pieces
            )
            remedy = "Lower data.window_pieces or model.answer_pieces."
            self.prompter.require_room(config.data.window_pieces, remedy)

    def collate(self, examples: Sequence[ExtractiveTrain], seed: int) -> Batch:
        pairs = [self._labelled_window(example, seed) for example in examples]
        if self.prompter:
            inputs = [window.input for window, _ in pairs]
            return self.prompter.answers(inputs, [example["span"] for example in examples])
        spans = [window_spans for _, window_spans in pairs]
        most = max(map(len, spans))
        batch: SpanBatch[np.ndarray] = {
            **self._batch([window for window, _ in pairs]),
            "spans": np.stack([np.resize(window_spans, (most, 2)) for window_spans in spans]),
            "weights": soft_labels.padded([np.full(len(own), 1 / len(own)) for own in spans]),
        }
        if self.config.distils:
            rows = [self._targets(one, *pair) for one, pair in zip(examples, pairs, strict=True)]
            batch["targets"] = soft_labels.padded(rows)[:, None]
        return batch

    def _targets(self, example: ExtractiveTrain, window: Window, spans: np.ndarray) -> np.ndarray:
        """[CLS] takes the teacher's probability of all that is not in this window."""
        label = soft_labels.one_hot(len(window.input.ids), spans[0])
        teacher, start = np.zeros_like(label), window.input.start
        teacher[start : start + len(example["ids"])] = example["teacher"]
        teacher[0] = np.maximum(1 - teacher.sum(0), 0)
        return soft_labels.targets(example, teacher, label, self.config.train.teacher_weight)

    def _labelled_window(self, example: ExtractiveTrain, seed: int) -> tuple[Window, np.ndarray]:
        """With its answers, (questions, 2). [CLS] stands for an answer that is not there."""
        if self.config.data.recurring_spans:
            seeds = [seed, zlib.crc32(example["ids"].tobytes())]
            mark = question_token(self.inputs.tokenizer)
            masked = cloze(example["ids"], example["clusters"], mark, seeds)
            window = self._cloze_window(masked.ids, masked.marks)
            return window, np.array(masked.spans) + window.input.start
        (window,) = windows(self.config, self.inputs.tokenizer, example["question"], example["ids"])
        span = example["span"]
        return window, np.array([span]) + window.input.start if span else np.array([[0, 0]])

    def _cloze_window(self, ids: np.ndarray, marks: list[int]) -> Window:
        single = self.inputs.tokenizer.single(ids)
        return Window(single, [single.start + mark for mark in marks], 0, len(ids))

    def _windows(self, example: ExtractiveEval) -> list[Window]:
        if self.config.data.recurring_spans:
            return [self._cloze_window(example["ids"], [example["mark"]])]
        question, breaks = example["question"], example.get("breaks", [])
        return windows(self.config, self.inputs.tokenizer, question, example["ids"], breaks)

    def _batch(self, inputs: Sequence[Window]) -> WindowBatch[np.ndarray]:
        batch = collate_inputs([window.input for window in inputs])
        tokens, lengths = batch["tokens"], batch["token_lengths"]
        if self.config.model.marks_question:  # as Splinter: no segments, and no attention to [SEP]
            tokens[:, 1] = 0
            tokens[:, 2] = tokens[:, 0] != inputs[0].input.ids[-1]
        places, starts = np.arange(lengths.max()), np.array([[w.input.start] for w in inputs])
        allowed = (places == 0) | ((places >= starts) & (places < lengths[:, None] - 1))
        most = max(len(window.marks) for window in inputs)
        marks = np.stack([np.resize(window.marks, most) for window in inputs])
        return {**batch, "allowed": allowed, "marks": marks + (lengths.cumsum() - lengths)[:, None]}

    def _asking(self, inputs: Sequence[Window]) -> Batch:
        if self.prompter:
            return self.prompter.quotes([window.input for window in inputs])
        return self._batch(inputs)

    def predict(self, examples: Sequence[ExtractiveEval], forward: Forward) -> list[Probabilities]:
        by_example = [self._windows(example) for example in examples]
        every, size = list(chain(*by_example)), self.config.train.eval_batch_size
        batches = (self._asking(every[n : n + size]) for n in range(0, len(every), size))
        scores = chain.from_iterable(map(forward, batches))
        return [
            _joined(inputs, [next(scores) - _doubt(window, example) for window in inputs])
            | {"offsets": example["offsets"]}
            for example, inputs in zip(examples, by_example, strict=True)
        ]


def _doubt(window: Window, example: ExtractiveEval) -> float:
    """Retrieval's rank counts: a start or an end in the nth passage is n times less likely."""
    return math.log(1 + bisect_right(example.get("breaks", []), window.first))


def _joined(inputs: Sequence[Window], scores: Sequence[np.ndarray]) -> Probabilities:
    """One softmax over the context and "none". Each window's `scores` are (longest input, 2).

    A token's scores come from the window in which it has the most context on both sides, and
    those of "none" from the window that is surest of an answer.
    """
    length = inputs[-1].stop
    joined, margins = np.empty((length + 1, 2), np.float32), np.full(length, -1)
    for window, rows in zip(inputs, scores, strict=True):
        places = np.arange(window.first, window.stop)
        margin = np.minimum(places - window.first, window.stop - 1 - places)
        better = margin > margins[places]
        margins[places[better]] = margin[better]
        joined[places[better]] = rows[places[better] - window.first + window.input.start]
    joined[-1] = min((rows[0] for rows in scores), key=np.sum)
    normalised = softmax(joined)
    return {"start": normalised[:-1, 0], "end": normalised[:-1, 1], "none": normalised[-1]}
