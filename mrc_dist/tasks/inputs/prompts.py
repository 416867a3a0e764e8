"""The input of a generative model: a prompt, and the answer to learn or the spans to quote."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np

from mrc_dist.errors import UserError
from mrc_dist.text.framing import Frame
from mrc_dist.text.quoting import Quotes, Speller
from mrc_dist.text.tokenizer import EncoderInput, Tokenizer

_ANSWER = "{answer}"
_FIELD = re.compile(r"\{(question|passage)\}")
_SPARE = 16  # tokens, since a text may get a few more within the prompt than it has alone


class Prompt(NamedTuple):
    read: list[int]  # by an encoder-decoder's encoder
    begun: list[int]  # the decoder's tokens before the answer


class AnswerBatch(TypedDict):
    prompts: list[Prompt]
    answers: list[list[int]]  # each with the token that ends it


class QuoteBatch(TypedDict):
    prompts: list[Prompt]
    quotes: list[Quotes]
    stop: int  # the token that ends an answer
    token_lengths: np.ndarray  # of the pairs, whose last tokens are the passages


class Prompter:
    """It takes pairs of a question and a passage, as `Tokenizer.pair` makes them."""

    def __init__(
        self, tokenizer: Tokenizer, assets: Path, prompt: str | None, longest_answer: int
    ) -> None:
        self._tokenizer, self._longest_answer = tokenizer, longest_answer
        self._frame = frame = Frame.load(assets)
        self._head, self._has_gap, self._tail = (prompt or frame.prompt).partition(_ANSWER)
        if frame.start is None and _FIELD.search(self._tail):
            raise UserError(f"model.prompt: a decoder-only model writes its {_ANSWER} last.")
        if frame.start is not None and self._has_gap and frame.mask is None:
            raise UserError(f"model.prompt: model.encoder has no mask token for the {_ANSWER}.")
        opens_a_text = frame.is_chat or frame.start is not None
        is_spaced = self._head.endswith(" ") if self._has_gap else not opens_a_text
        self._speller = Speller(tokenizer.ids_of, tokenizer.text_of, " " * is_spaced)
        writes_gap = frame.closing_mask is not None and self._has_gap
        # What the prompt has after the answer ends it most naturally.
        word, rest = tokenizer.ids_of("a"), _FIELD.split(self._tail)[0]
        following = tokenizer.ids_of(f"a{rest}")[len(word) :]
        self._stop = (frame.closing_mask if writes_gap else None) or [*following, frame.stop][0]
        is_in_line = frame.start is None or (self._has_gap and not writes_gap)
        self._limit = tokenizer.longest - (longest_answer + _SPARE // 2 if is_in_line else 0)
        self.room = self._limit - max(map(len, self._prompt("", ""))) - _SPARE  # for a pair

    def require_room(self, tokens: int, remedy: str) -> None:
        if self.room < tokens:
            raise UserError(
                f"Beside the prompt and the answer, model.encoder reads {max(self.room, 0)} "
                f"tokens. {remedy}"
            )

    def answers(
        self, pairs: Sequence[EncoderInput], spans: Sequence[Sequence[int] | None]
    ) -> AnswerBatch:
        """Each span is the first and last of its passage's tokens, or None for no answer."""
        answers = []
        for (ids, _, start), span in zip(pairs, spans, strict=True):
            whole = [*self._speller.answer(ids[start:], span), self._stop]
            answers.append(whole[: self._longest_answer + _SPARE // 2])  # if cut, it does not stop
        return {"prompts": list(map(self._fitted, pairs)), "answers": answers}

    def quotes(self, pairs: Sequence[EncoderInput]) -> QuoteBatch:
        return {
            "prompts": list(map(self._fitted, pairs)),
            "quotes": [
                self._speller.quotes(ids[start:], ids[1:start], self._longest_answer)
                for ids, _, start in pairs
            ],
            "stop": self._stop,
            "token_lengths": np.array([len(pair.ids) for pair in pairs]),
        }

    def _fitted(self, pair: EncoderInput) -> Prompt:
        texts = pair.ids[1 : pair.start].tolist(), pair.ids[pair.start :].tolist()
        question, passage = (self._tokenizer.text_of(ids).strip(" \ufffd") for ids in texts)
        while True:
            prompt = self._prompt(question, passage)
            excess = max(map(len, prompt)) - self._limit
            if excess <= 0 or not passage:
                return prompt
            passage = passage[:-excess]

    def _prompt(self, question: str, passage: str) -> Prompt:
        def encoded(template: str) -> list[int]:
            texts = {"question": question, "passage": passage}
            return self._tokenizer.ids_of(_FIELD.sub(lambda field: texts[field[1]], template))

        frame, head = self._frame, self._head.rstrip(" ")
        if frame.start is None:
            begun = ""
            if frame.is_chat and self._has_gap:  # the answer's line opens the assistant's turn
                asked, _, line = head.rpartition("\n")
                head, begun = (head, "") if _FIELD.search(line) else (asked, line)
            return Prompt([], [*frame.before, *encoded(head), *frame.after, *encoded(begun)])
        if not self._has_gap or frame.mask is None:
            return Prompt([*frame.before, *encoded(head), *frame.after], frame.start)
        read = [*frame.before, *encoded(head), frame.mask, *encoded(self._tail), *frame.after]
        # BART was trained to write its whole input again, and T5 only what was masked.
        begun_ids = encoded(head) if frame.closing_mask is None else [frame.mask]
        return Prompt(read, [*frame.start, *begun_ids])
