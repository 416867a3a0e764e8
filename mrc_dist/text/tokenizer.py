"""Text to a pretrained encoder's pieces, with their offsets, and pieces to the encoder's input."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mrc_dist.errors import UserError
from mrc_dist.text import hub
from mrc_dist.text.cleaning import clean, unchanged
from mrc_dist.text.segmenting import Words


class Input(NamedTuple):
    ids: np.ndarray
    second: int  # where the second segment's type begins
    start: int  # where the last text's own pieces begin


class _Loaded(NamedTuple):
    tokenizer: Any  # of the `tokenizers` library, which workers load far faster than transformers
    around: list[list[int]]  # the special pieces before, between and after a pair's texts
    longest: int
    question: int | None


def auto_tokenizer(path: str) -> Any:
    return hub.transformers().AutoTokenizer.from_pretrained(path, trust_remote_code=False)


@functools.lru_cache(maxsize=4)
def _load(source: str) -> _Loaded:
    with hub.opened(source) as path:
        config = hub.transformers().AutoConfig.from_pretrained(path, trust_remote_code=False)
        full, positions = auto_tokenizer(path), _positions(config)
    if not hasattr(full, "backend_tokenizer") or None in (full.cls_token_id, full.sep_token_id):
        raise UserError(f"model.encoder: {source} is not an encoder of BERT's kind.")
    tokenizer, first, separator = full.backend_tokenizer, full.cls_token_id, full.sep_token_id
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # a user's "[SEP]" is text
    between = tokenizer.encode("a", "a").ids.count(separator) - 1  # RoBERTa has two
    longest = min(full.model_max_length, positions)
    marks = (getattr(config, "question_token_id", None), full.mask_token_id)
    question = next((mark for mark in marks if mark is not None), None)
    return _Loaded(tokenizer, [[first], [separator] * between, [separator]], longest, question)


def _positions(config: Any) -> int:
    """How many tokens the encoder can number.

    RoBERTa, MPNet and their kin count from the row after the padding index. No config says so,
    but their table of positions has that index. The meta device shows it without any weights.
    """
    import torch

    with torch.device("meta"):
        network = hub.transformers().AutoModel.from_config(config, trust_remote_code=False)
    table = getattr(getattr(network, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return getattr(config, "max_position_embeddings", 512) - (0 if padding is None else padding + 1)


class Tokenizer:
    """Loads on first use. A copy sent to another process needs neither the hub nor the folder."""

    def __init__(self, source: Callable[[], str] | Path) -> None:
        """A Path is a model's assets, which are read at once: they may be a passing copy."""
        if isinstance(source, Path):
            self._loaded = _load.__wrapped__(str(source))
        else:
            self._source = source

    @functools.cached_property
    def _loaded(self) -> _Loaded:
        return _load(self._source())

    def __getstate__(self) -> dict[str, Any]:
        return {"_loaded": self._loaded}

    @property
    def longest(self) -> int:
        return self._loaded.longest

    @property
    def specials(self) -> int:
        """How many pieces a pair has besides its texts'."""
        return sum(map(len, self._loaded.around))

    @property
    def question(self) -> int | None:
        """Splinter's [QUESTION] or, in any other encoder, [MASK]."""
        return self._loaded.question

    def cut(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """Ids, and (pieces, 2) offsets in `text`: start and exclusive end."""
        tokenizer = self._loaded.tokenizer
        if not tokenizer.encode_special_tokens:  # pickling forgets it
            tokenizer.encode_special_tokens = True
        # Rust refuses half an emoji; its stand-in "?" keeps the offsets.
        found = tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False)
        return np.array(found.ids, np.int32), np.array(found.offsets, np.int32).reshape(-1, 2)

    def single(self, ids: np.ndarray) -> Input:
        before, _, after = self._loaded.around
        joined = np.concatenate([before, ids[: self.longest - 2], after])
        return Input(joined, len(joined), len(before))

    def pair(self, first: np.ndarray, second: np.ndarray) -> Input:
        before, between, after = self._loaded.around
        start = len(before) + len(first) + len(between)
        return Input(np.concatenate([before, first, between, second, after]), start, start)

    def fitted_pair(self, first: np.ndarray, second: np.ndarray) -> Input:
        """Cut to fit, the first text to half of the room at most."""
        room = self.longest - self.specials
        first = first[: room // 2]
        return self.pair(first, second[: room - len(first)])


@dataclass(frozen=True)
class TokenSegmenter:
    """Stands in for a Segmenter. Its words are the pieces' numbers."""

    pieces: Tokenizer
    cleaning: bool

    def __call__(self, text: str) -> Words:
        cleaned = clean(text) if self.cleaning else unchanged(text)
        ids, offsets = self.pieces.cut(cleaned.text)
        real = offsets[:, 0] < offsets[:, 1]  # a piece for a bare space stands nowhere
        starts, ends = cleaned.starts[offsets[real, 0]], cleaned.ends[offsets[real, 1] - 1]
        return Words(list(map(str, ids[real].tolist())), np.stack([starts, ends], axis=1), [])

    def most(self, words: Sequence[str], texts: Sequence[str]) -> np.ndarray:
        """Numbers cannot be looked for in the text, so any text may hold them all."""
        return np.full((len(texts), len(words)), np.inf)
