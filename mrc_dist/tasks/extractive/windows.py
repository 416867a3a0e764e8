"""A question with overlapping windows of its context, as the encoder's inputs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mrc_dist.errors import UserError
from mrc_dist.formats.records import Retrieved
from mrc_dist.tasks.extractive.schema import TaskConfig
from mrc_dist.tasks.files import offsets_of, texts_of
from mrc_dist.tasks.spans import long_offsets
from mrc_dist.text.tokenizer import EncoderInput, Tokenizer


class Window(NamedTuple):
    input: EncoderInput
    marks: list[int]  # where in the input its questions are asked
    first: int  # the context's tokens `first` to `stop` stand from `input.start`
    stop: int


def question_token(tokenizer: Tokenizer) -> int:
    if tokenizer.question is None:
        raise UserError("model.encoder has neither [QUESTION] nor [MASK]. Set model.type=span.")
    return tokenizer.question


def window_size(config: TaskConfig, tokenizer: Tokenizer) -> int:
    if config.data.window_pieces > tokenizer.longest:
        raise UserError(
            f"model.encoder reads {tokenizer.longest} tokens. Lower data.window_pieces."
        )
    return config.data.window_pieces


def windows(
    config: TaskConfig,
    tokenizer: Tokenizer,
    question: np.ndarray,
    context: np.ndarray,
    breaks: Sequence[int] = (),
) -> list[Window]:
    """They cover every token: an advance longer than the room beside the question is shortened.

    None reaches across a break between passages.
    """
    marks = [0]
    if config.model.marks_question:
        marks = [1 + len(question)]
        question = np.concatenate([question, [question_token(tokenizer)], tokenizer.encode(".")[0]])
    room = window_size(config, tokenizer) - tokenizer.specials - len(question)
    advance = min(config.data.window_advance, room)
    every = []
    for start, end in pairwise([0, *breaks, len(context)]):
        for first in range(start, max(end - room, start) + advance, advance):
            stop = min(first + room, end)
            every.append(Window(tokenizer.pair(question, context[first:stop]), marks, first, stop))
    return every


def by_passage(offsets: np.ndarray, retrieved: list[Retrieved] | None) -> np.ndarray:
    """Offsets in a context that may join retrieved passages, as `long_offsets`."""
    starts = np.array(offsets_of(texts_of(retrieved)))
    passage = np.searchsorted(starts, offsets[:, 0], "right") - 1
    return long_offsets(passage, 0, offsets - starts[passage, None])


def covering(offsets: np.ndarray, start: int, end: int) -> tuple[int, int] | None:
    """The first and last of the fewest tokens that cover those characters."""
    inside = np.flatnonzero((offsets[:, 1] > start) & (offsets[:, 0] < end))
    return (int(inside[0]), int(inside[-1])) if len(inside) else None
