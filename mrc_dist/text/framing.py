"""What a generative checkpoint expects around a prompt: its chat template or special tokens."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from mrc_dist.store import layout, storage

_ASKED, _ANSWERED = "<the question>", "<the answer>"
_CHAT = (
    'Text: {passage}\n\nQuote the few words of the text that answer this, or say "unanswerable": '
    '{question}\nThe answer is "{answer}"'
)
_PLAIN = "Text: {passage}\nQuestion: {question}\nAnswer: {answer}\n"
_FILLED_IN = "Question: {question} Answer: {answer}. Context: {passage}"
_OF_T5 = "question: {question} context: {passage}"  # T5 and Flan-T5 learnt this after pre-training


class Frame(NamedTuple):
    """Lists are of token ids."""

    prompt: str  # the default
    before: list[int]
    after: list[int]
    stop: int  # what ends an answer
    is_chat: bool = False
    start: list[int] | None = None  # an encoder-decoder's decoder begins with these
    mask: int | None = None  # stands for the answer in an encoder-decoder's input
    closing_mask: int | None = None  # T5 writes only what was masked, and then this

    def save(self, folder: Path) -> None:
        (folder / layout.FRAME).write_bytes(storage.to_json(self._asdict()))

    @classmethod
    def load(cls, folder: Path) -> "Frame":
        return cls(**json.loads((folder / layout.FRAME).read_bytes()))


def generates(config: dict[str, Any]) -> bool:
    """Whether a checkpoint's config.json is an encoder-decoder's or a decoder's."""
    names = config.get("architectures") or []
    is_decoder = any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in names)
    return is_decoder or bool(config.get("is_encoder_decoder"))


def frame_of(config: Any, tokenizer: Any) -> Frame:
    """Both are transformers' objects."""
    if tokenizer.chat_template and not config.is_encoder_decoder:
        return _of_chat(tokenizer)
    sample = tokenizer("a", return_special_tokens_mask=True)
    ids, is_special = sample["input_ids"], sample["special_tokens_mask"]
    before, after = ids[: is_special.index(0)], ids[len(ids) - is_special[::-1].index(0) :]
    ends = [one for one in (*after, tokenizer.eos_token_id) if one is not None]
    if not ends:
        raise ValueError("Its tokenizer has no token that ends a text.")
    if not config.is_encoder_decoder:
        return Frame(_PLAIN, before, [], ends[0])
    first, second = map(tokenizer.get_vocab().get, ("<extra_id_0>", "<extra_id_1>"))
    mask = tokenizer.mask_token_id if first is None else first
    prompt = _OF_T5 if config.model_type == "t5" or mask is None else _FILLED_IN
    start = [config.decoder_start_token_id, *before]
    return Frame(prompt, before, after, ends[0], start=start, mask=mask, closing_mask=second)


def _of_chat(tokenizer: Any) -> Frame:
    def written(*turns: str) -> str:
        roles = zip(("user", "assistant"), turns, strict=False)
        messages = [{"role": role, "content": text} for role, text in roles]
        return tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=len(turns) == 1, enable_thinking=False
        )

    def encoded(text: str) -> list[int]:
        return tokenizer.encode(text, add_special_tokens=False)

    before, _, after = written(_ASKED).partition(_ASKED)
    ending = encoded(written(_ASKED, _ANSWERED).partition(_ANSWERED)[2].strip())
    stop = ending[0] if ending else tokenizer.eos_token_id
    return Frame(_CHAT, encoded(before.rstrip(" ")), encoded(after), stop, is_chat=True)
