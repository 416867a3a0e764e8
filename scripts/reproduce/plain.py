"""Answers by transformers alone, as its SQuAD example gives them. Nothing here is the product's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
import transformers

from scripts.files import Row

WINDOW, OVERLAP, LONGEST = 384, 128, 30


class Window(NamedTuple):
    start: np.ndarray  # a logit for each token
    end: np.ndarray
    offsets: list[tuple[int, int] | None]  # in the context, and None for the other tokens


@torch.inference_mode()
def read(checkpoint: str, questions: list[Row]) -> Iterator[list[Window]]:
    """Each question's windows."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(checkpoint).eval()
    for question in questions:
        encoded = tokenizer(
            question["question"].lstrip(),
            question["context"],
            truncation="only_second",
            max_length=WINDOW,
            stride=OVERLAP,
            return_overflowing_tokens=True,
        )
        windows, names = [], tokenizer.model_input_names
        for number, encoding in enumerate(encoded.encodings):
            logits = model(**{name: torch.tensor([encoded[name][number]]) for name in names})
            start, end = logits.start_logits[0].numpy(), logits.end_logits[0].numpy()
            tokens = zip(encoding.offsets, encoding.sequence_ids, strict=True)
            windows.append(Window(start, end, [at if text == 1 else None for at, text in tokens]))
        yield windows


def answer(context: str, windows: list[Window], abstains: bool) -> str:
    """The span with the best sum of logits in any window, unless no answer scores higher."""
    score, start, end = max(
        (window.start[first] + window.end[last], begins[0], ends[1])
        for window in windows
        for first, begins in enumerate(window.offsets)
        for last, ends in enumerate(window.offsets[first : first + LONGEST], first)
        if begins and ends
    )
    none = min(window.start[0] + window.end[0] for window in windows)
    return "" if abstains and none > score else context[start:end]
