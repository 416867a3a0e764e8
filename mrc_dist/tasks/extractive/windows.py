"""A question with overlapping windows of its context, as the encoder's inputs."""

from typing import NamedTuple

import numpy as np

from mrc_dist.errors import UserError
from mrc_dist.tasks.extractive.settings import TaskConfig
from mrc_dist.text.tokenizer import Input, Tokenizer


class Window(NamedTuple):
    input: Input
    marks: list[int]  # where in the input its questions are asked
    first: int  # the context's pieces `first` to `stop` stand from `input.start`
    stop: int


def question_mark(pieces: Tokenizer) -> int:
    if pieces.question is None:
        raise UserError("model.encoder has neither [QUESTION] nor [MASK]. Set model.type=span.")
    return pieces.question


def window_size(config: TaskConfig, pieces: Tokenizer) -> int:
    if config.data.window_pieces > pieces.longest:
        raise UserError(f"model.encoder reads {pieces.longest} pieces. Lower data.window_pieces.")
    return config.data.window_pieces


def windows(
    config: TaskConfig, pieces: Tokenizer, question: np.ndarray, context: np.ndarray
) -> list[Window]:
    """They cover every piece: an advance longer than the room beside the question is shortened."""
    marks = []
    if config.model.marks_question:
        marks = [1 + len(question)]
        question = np.concatenate([question, [question_mark(pieces)], pieces.cut(".")[0]])
    room = window_size(config, pieces) - pieces.specials - len(question)
    advance = min(config.data.window_advance, room)
    return [
        Window(pieces.pair(question, context[first:stop]), marks or [0], first, stop)
        for first in range(0, max(len(context) - room, 0) + advance, advance)
        for stop in [min(first + room, len(context))]
    ]


def covering(offsets: np.ndarray, start: int, end: int) -> tuple[int, int] | None:
    """The first and last of the fewest pieces that cover those characters."""
    inside = np.flatnonzero((offsets[:, 1] > start) & (offsets[:, 0] < end))
    return (int(inside[0]), int(inside[-1])) if len(inside) else None
