"""Answers by transformers alone, as its SQuAD example gives them. Nothing here is the product's."""

from typing import NamedTuple

import numpy as np
import torch
import transformers

WINDOW, OVERLAP, LONGEST = 384, 128, 30


class Window(NamedTuple):
    start: np.ndarray  # a logit for each token
    end: np.ndarray
    offsets: list  # in the context, and None for the other tokens


def read(checkpoint, questions):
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
        yield [_window(model, tokenizer, encoded, n) for n in range(len(encoded.input_ids))]


@torch.inference_mode()
def _window(model, tokenizer, encoded, number):
    names = tokenizer.model_input_names
    logits = model(**{name: torch.tensor([encoded[name][number]]) for name in names})
    tokens = zip(encoded.encodings[number].offsets, encoded.sequence_ids(number), strict=True)
    offsets = [offset if text == 1 else None for offset, text in tokens]
    return Window(logits.start_logits[0].numpy(), logits.end_logits[0].numpy(), offsets)


def answer(context, windows, abstains):
    """The span with the best sum of logits in any window, unless no answer scores higher."""
    score, start, end = max(
        (window.start[first] + window.end[last], window.offsets[first][0], window.offsets[last][1])
        for window in windows
        for first in range(len(window.offsets))
        for last in range(first, min(first + LONGEST, len(window.offsets)))
        if window.offsets[first] and window.offsets[last]
    )
    none = min(window.start[0] + window.end[0] for window in windows)
    return "" if abstains and none > score else context[start:end]
