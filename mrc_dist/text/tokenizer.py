"""Text to a pretrained encoder's tokens, with their offsets, and tokens to the encoder's input."""

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tokenizers

from mrc_dist.errors import UserError
from mrc_dist.store import layout, patterns, storage
from mrc_dist.text import hub
from mrc_dist.text.cleaning import clean, unchanged
from mrc_dist.text.framing import generates
from mrc_dist.text.literacy import Knows, knows_of_tokens
from mrc_dist.text.segmenting import Words
from mrc_dist.text.shortening import asking_part, best_window

# Like all whose `model_type` holds "roberta", these number positions from the padding id plus one.
_LIKE_ROBERTA = (
    "camembert data2vec-text esm ibert layoutlmv3 lilt longformer luke markuplm mpnet xmod"
)
_MADE_UP = 3  # ordinary tokens, at most, in what transformers gives for a tokenizer without files


class EncoderInput(NamedTuple):
    ids: np.ndarray
    second_segment: int  # where the tokens of segment type 1 begin
    start: int  # where the last text's own tokens begin


class _Loaded(NamedTuple):
    backend: tokenizers.Tokenizer
    specials: list[list[int]]  # the special tokens before, between and after a pair's texts
    longest: int
    question: int | None


def save_tokenizer(source: hub.Pretrained, folder: Path) -> None:
    """transformers reads every published form of a tokenizer, and saves the one that we read."""
    tokenizer = source.load(hub.transformers().AutoTokenizer)
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + _MADE_UP:
        raise ValueError("It lacks its tokenizer. Save that into the same folder.")
    tokenizer.save_pretrained(folder)


@functools.lru_cache(maxsize=4)
def _fetch(source: str, stamps: str, generative: bool) -> _Loaded:
    """`stamps` makes a source whose files have changed count as another."""
    with hub.opened(source) as pretrained, storage.scratch() as folder:
        pretrained.load(hub.transformers().AutoConfig).save_pretrained(folder)
        save_tokenizer(pretrained, Path(folder))
        return _read(Path(folder), source, generative)


def _read(folder: Path, name: str, generative: bool) -> _Loaded:
    """Through the `tokenizers` library alone, since transformers would import torch."""
    config = json.loads((folder / layout.ENCODER_CONFIG).read_bytes())
    settings = json.loads((folder / "tokenizer_config.json").read_bytes())
    unfit = UserError(_unfit(name, generative, generates(config)))
    if not (folder / layout.TOKENIZER).exists() or (generative and not generates(config)):
        raise unfit
    backend = tokenizers.Tokenizer.from_buffer((folder / layout.TOKENIZER).read_bytes())
    backend.no_padding()
    backend.no_truncation()
    backend.encode_special_tokens = True  # a user's "[SEP]" is text
    positions = config.get("max_position_embeddings") or config.get("n_positions", 512)
    if generative:  # a pair is never read as it is, and its first token only holds a place
        return _Loaded(backend, [[0], [], []], min(settings["model_max_length"], positions), None)
    names = (settings.get(key) or "" for key in ("cls_token", "sep_token", "mask_token"))
    first, separator, mask = map(backend.token_to_id, names)
    if first is None or separator is None:
        raise unfit
    between = backend.encode("a", "a").ids.count(separator) - 1  # RoBERTa has two
    if "roberta" in config["model_type"] or config["model_type"] in _LIKE_ROBERTA.split():
        positions -= config["pad_token_id"] + 1
    question = config.get("question_token_id", mask)
    longest = min(settings["model_max_length"], positions)
    return _Loaded(backend, [[first], [separator] * between, [separator]], longest, question)


def _unfit(name: str, generative: bool, does_generate: bool) -> str:
    if generative:
        return (
            f"model.encoder: {name} is neither an encoder-decoder nor a decoder with a tokenizer."
        )
    hint = " In extractive or multidoc, set model.type=generative." if does_generate else ""
    return f"model.encoder: {name} is not an encoder of BERT's kind.{hint}"


class Tokenizer:
    """Loads on first use. A copy sent to another process needs neither the hub nor the folder."""

    def __init__(
        self, source: Callable[[], str] | Path, generative: bool = False, name: str = ""
    ) -> None:
        """A Path is a model's assets, which are read at once: they may be a temporary copy."""
        self._generative = generative
        if isinstance(source, Path):
            self._loaded = _read(source, name or str(source), generative)
        else:
            self._source = source

    @functools.cached_property
    def _loaded(self) -> _Loaded:
        source = self._source()
        if hub.is_on_hub(source):
            stamps = hub.pinned(source, f"model.encoder: {source}")
        else:
            stamps = " ".join(map(storage.stamp, patterns.glob(f"{source}/*")))
        return _fetch(source, stamps, self._generative)

    def __getstate__(self) -> dict[str, object]:
        return {"_loaded": self._loaded, "_generative": self._generative}

    @property
    def longest(self) -> int:
        return self._loaded.longest

    @property
    def specials(self) -> int:
        """How many tokens a pair has besides its texts'."""
        return sum(map(len, self._loaded.specials))

    @property
    def question(self) -> int | None:
        """Splinter's [QUESTION] or, in any other encoder, [MASK]."""
        return self._loaded.question

    def encode(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """Ids, and (tokens, 2) offsets in `text`: start and exclusive end.

        Whitespace around the text is left out. To RoBERTa it would be a token, or another word.
        """
        encoded = self._encoded(stripped := text.strip())
        offsets = np.array(encoded.offsets, np.int32).reshape(-1, 2)
        if self._generative:  # most of these count the space before a word as part of it
            starts = [end - len(stripped[start:end].lstrip()) for start, end in encoded.offsets]
            offsets[:, 0] = starts
        return np.array(encoded.ids, np.int32), offsets + (len(text) - len(text.lstrip()))

    def ids_of(self, text: str) -> list[int]:
        """Of the text as it is, whitespace and all."""
        return self._encoded(text).ids

    def text_of(self, ids: Sequence[int]) -> str:
        return self._loaded.backend.decode(ids)

    def _encoded(self, text: str) -> tokenizers.Encoding:
        backend = self._loaded.backend
        if not backend.encode_special_tokens:  # pickling forgets it
            backend.encode_special_tokens = True
        # Rust refuses half an emoji; its stand-in "?" keeps the offsets.
        return backend.encode(text.encode(errors="replace").decode(), add_special_tokens=False)

    def encode_question(self, text: str, limit: int) -> np.ndarray:
        """At most `limit` ids, with those of the part that asks."""
        ids, offsets = self.encode(text)
        return ids[asking_part(text, offsets, limit)]

    def knows(self) -> Knows:
        if self._generative:  # it can quote any text that it can write, if only byte by byte
            return lambda unit: bool(self.text_of(self.ids_of(unit)).strip())
        return knows_of_tokens(self._loaded.backend)

    def single(self, ids: np.ndarray) -> EncoderInput:
        before, _, after = self._loaded.specials
        joined = np.concatenate([before, ids[: self.longest - 2], after])
        return EncoderInput(joined, len(joined), len(before))

    def pair(self, first: np.ndarray, second: np.ndarray) -> EncoderInput:
        before, between, after = self._loaded.specials
        start = len(before) + len(first) + len(between)
        parts = [np.asarray(part, np.int64) for part in (before, first, between, second, after)]
        return EncoderInput(np.concatenate(parts), start, start)

    def truncated_pair(self, first: np.ndarray, second: np.ndarray) -> EncoderInput:
        """Cut to fit, the first text to half of the room, and the second to what matches it."""
        room = self.longest - self.specials
        first = first[: room // 2]
        return self.pair(first, second[best_window(second, first, room - len(first))])


@dataclass(frozen=True)
class TokenSegmenter:
    """Stands in for a Segmenter. Its words are the token ids, as text."""

    tokenizer: Tokenizer
    cleaning: bool

    def __call__(self, text: str) -> Words:
        cleaned = clean(text) if self.cleaning else unchanged(text)
        ids, offsets = self.tokenizer.encode(cleaned.text)
        real = offsets[:, 0] < offsets[:, 1]  # a token for a bare space covers no text
        starts, ends = cleaned.starts[offsets[real, 0]], cleaned.ends[offsets[real, 1] - 1]
        words = list(map(str, ids[real].tolist()))
        return Words(words, [], lambda: np.stack([starts, ends], axis=1))

    def most(self, words: Sequence[str], texts: Sequence[str]) -> np.ndarray:
        """Ids cannot be looked for in the text, so any text may hold them all."""
        return np.full((len(texts), len(words)), np.inf)
