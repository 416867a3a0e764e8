"""Wraps a generative model of transformers: its loss on answers, and decoding with a cache."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mrc_dist.nn import packing
from mrc_dist.nn.encoder import Encoder
from mrc_dist.nn.padding import Sequences

Ids = Sequence[int]
Prompt = tuple[Ids, Ids]  # what an encoder reads, if there is one, and what the decoder has begun
# Given each row's log-probabilities, it tells which rows go on, and with which tokens.
Follow = Callable[[np.ndarray], tuple[Ids, Ids]]

# These cannot be packed, but are known to call the same layers for any input.
PADDED_FAMILIES = ("bart", "gemma2", "gemma3_text", "mbart", "mt5", "t5")
_SEARCH_COST = {"cpu": 400, "cuda": 50_000}  # of the steps of one more group, in padded tokens
CACHE_BYTES = {"cpu": 2**31, "cuda": 2**32}  # at most, for the prompts that are decoded together


class Generator(Encoder):
    """An encoder-decoder or a decoder-only model."""

    @property
    def keeps_order(self) -> bool:
        return self.network.config.model_type in packing.DECODERS + PADDED_FAMILIES

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @property
    def cache_per_token(self) -> int:
        """The bytes of its keys and values."""
        config = self.network.config
        heads = config.num_attention_heads
        width = getattr(config, "head_dim", None) or self.width // heads
        return 8 * config.num_hidden_layers * width * getattr(config, "num_key_value_heads", heads)

    def forward(self, batch: Any) -> Tensor:
        """The summed loss of the batch's `answers`, each after one of its `prompts`."""
        answers, (read, begun) = batch["answers"], zip(*batch["prompts"], strict=True)
        written = [[*first, *answer[:-1]] for first, answer in zip(begun, answers, strict=True)]
        lengths = np.array([len(one or other) for one, other in zip(read, written, strict=True)])
        sequences = Sequences(lengths, self.device)
        if self.network.config.model_type in packing.DECODERS:
            ids = sequences.tensor(np.concatenate(written))[:, None]
            inputs = packing.packed_inputs(
                self.network.config, sequences, torch.ones_like(ids[:, 0])
            )
            return self._loss({"input_ids": ids, **inputs}, lengths.cumsum(), answers, sequences)
        losses = []
        for group in self._groups(sequences).members:
            ids = sequences.tensor(_padded([written[n] for n in group])[0])
            inputs = {"input_ids": ids}  # no token sees the padding after it
            if self.network.config.is_encoder_decoder:
                texts, attended = map(sequences.tensor, _padded([read[n] for n in group]))
                earlier = torch.ones(ids.shape[1], ids.shape[1], device=ids.device).tril()
                inputs = {
                    "input_ids": texts,
                    "attention_mask": _as_bias(attended[:, None, None]),
                    "decoder_input_ids": ids,
                    "decoder_attention_mask": _as_bias(earlier[None, None]),
                }
            stops = np.arange(len(group)) * ids.shape[1] + [len(written[n]) for n in group]
            losses.append(self._loss(inputs, stops, [answers[n] for n in group], sequences))
        return torch.stack(losses).sum()

    def _loss(
        self, inputs: dict[str, Any], stops: np.ndarray, answers: list[Ids], sequences: Sequences
    ) -> Tensor:
        """`stops` are where the decoder's sequences end, among all its tokens."""
        pairs = zip(stops, answers, strict=True)
        places = np.concatenate([np.arange(stop - len(answer), stop) for stop, answer in pairs])
        kept = sequences.tensor(places)
        with self._scoring_only(lambda states: states.flatten(0, 1).index_select(0, kept)[None]):
            logits = self.network(**inputs, use_cache=False).logits[0]
        labels = sequences.tensor(np.concatenate(answers))
        return nn.functional.cross_entropy(logits.float(), labels, reduction="sum")

    def _scoring_only(self, select: Callable[[Tensor], Tensor]) -> AbstractContextManager[object]:
        """The layer that scores the vocabulary is the largest, and few tokens need it."""
        head = self.network.get_output_embeddings()
        return head.register_forward_pre_hook(lambda _, inputs: (select(inputs[0]),))

    def together(self, prompts: Sequence[Prompt], rows: int) -> Iterator[list[int]]:
        """Groups of prompts of like length, whose cache fits when each has that many rows."""
        kind = "cpu" if self.device.type == "cpu" else "cuda"
        lengths = np.array([len(read) + len(begun) for read, begun in prompts])
        for group in Sequences(lengths, torch.device("cpu")).in_groups(_SEARCH_COST[kind]).members:
            size = CACHE_BYTES[kind] // (self.cache_per_token * rows * lengths[group].max())
            parts = np.array_split(np.sort(group), math.ceil(len(group) / max(size, 1)))
            yield from (part.tolist() for part in parts)

    def decode(self, prompts: Sequence[Prompt], tokens: np.ndarray, follow: Follow) -> None:
        """Each prompt starts as one row. `follow` gets the log-probabilities of `tokens`.

        An encoder-decoder's prompts must all have begun equally many tokens.
        """
        self.any_rank_busy(True)
        self._decode(prompts, tokens, follow)

    def idle(self) -> None:
        self._decode([([0], [0, 0])], np.zeros(1, np.int64), lambda log_p: ([], []))

    def _decode(self, prompts: Sequence[Prompt], tokens: np.ndarray, follow: Follow) -> None:
        self.network.config._attn_implementation = self._default_attention
        kind = _EncoderDecoderRows if self.network.config.is_encoder_decoder else _DecoderRows
        columns = torch.as_tensor(tokens, dtype=torch.long, device=self.device)
        with self._scoring_only(lambda states: states[:, -1:]):
            rows = kind(self.network, self.device)
            logits = rows.start(prompts)
            while True:
                parents, chosen = follow(logits.float().log_softmax(-1)[:, columns].cpu().numpy())
                if not self.any_rank_busy(bool(parents)):
                    return
                rows.keep(parents or [0])
                logits = rows.write([[token] for token in chosen or [0]])


class _Rows:
    """Texts that the network is writing, with their cache."""

    def __init__(self, network: Any, device: torch.device) -> None:
        self._network, self._device = network, device
        takes = inspect.signature(network.forward).parameters
        self._name = "cache" if "cache" in takes else "past_key_values"  # by transformers' version
        self._cache: Any = None
        self._mask = torch.empty(0)  # (rows, tokens of the prompt): which are no padding

    def keep(self, parents: Ids) -> None:
        if list(parents) != list(range(len(self._mask))):
            self._select(self._tensor(parents))

    def _select(self, parents: Tensor) -> None:
        self._cache.reorder_cache(parents)
        self._mask = self._mask[parents]

    def _tensor(self, values: object) -> Tensor:
        return torch.as_tensor(values, device=self._device)

    def _call(self, **inputs: Any) -> Tensor:
        inputs |= {self._name: self._cache, "attention_mask": self._mask}
        output = self._network(**inputs, use_cache=True)
        self._cache = output[self._name]
        return output.logits[:, -1]


class _DecoderRows(_Rows):
    def start(self, prompts: Sequence[Prompt]) -> Tensor:
        """What prompts share, such as their passage, is read once."""
        texts = [tuple(begun) for _, begun in prompts]
        # Padding will stand between the two parts, where a sliding window would count it.
        window = getattr(self._network.config, "sliding_window", None)
        cuts = [len(one) - 1 for one in texts] if window else _shared_lengths(texts)
        heads = [text[:cut] for text, cut in zip(texts, cuts, strict=True)]
        distinct = list(dict.fromkeys(heads))
        self._mask = self._tensor(np.empty((len(distinct), 0), np.int64))
        self.write(distinct)
        self.keep(list(map(distinct.index, heads)))
        return self.write([text[cut:] for text, cut in zip(texts, cuts, strict=True)])

    def write(self, texts: Sequence[Ids]) -> Tensor:
        ids, mask = map(self._tensor, _padded(texts, on_left=True))
        self._mask = torch.cat([self._mask, mask], dim=1)
        positions = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        return self._call(input_ids=ids, position_ids=positions)


class _EncoderDecoderRows(_Rows):
    def start(self, prompts: Sequence[Prompt]) -> Tensor:
        read, begun = zip(*prompts, strict=True)
        ids, self._mask = map(self._tensor, _padded(read))
        self._states = self._network.get_encoder()(input_ids=ids, attention_mask=self._mask)[0]
        return self.write(begun)

    def _select(self, parents: Tensor) -> None:
        super()._select(parents)
        self._states = self._states[parents]

    def write(self, texts: Sequence[Ids]) -> Tensor:
        return self._call(encoder_outputs=(self._states,), decoder_input_ids=self._tensor(texts))


def _shared_lengths(texts: Sequence[Ids]) -> list[int]:
    """Where to cut each text, so that neighbours that begin alike for the most part share a head.

    The tails are about equally long, and no part is empty.
    """
    runs = [[texts[0]]]
    for text in texts[1:]:
        if 2 * _common(runs[-1][0], text) > len(text):
            runs[-1].append(text)
        else:
            runs.append([text])
    longest = [max(map(len, run)) for run in runs]
    common = [min(_common(run[0], text) for text in run) for run in runs]
    tail = max(most - shared for most, shared in zip(longest, common, strict=True))
    return [max(most - tail, 1) for most, run in zip(longest, runs, strict=True) for _ in run]


def _common(one: Ids, other: Ids) -> int:
    """How many first tokens they share, leaving each at least one."""
    size = min(len(one), len(other)) - 1
    return next((place for place in range(size) if one[place] != other[place]), size)


def _as_bias(seen: Tensor) -> Tensor:
    """transformers takes this as it is. To make it of a plain mask, it would wait for the GPU."""
    return torch.where(seen > 0, 0.0, -torch.inf)


def _padded(texts: Sequence[Ids], on_left: bool = False) -> np.ndarray:
    """(2, texts, longest): the ids, and which of them are real."""
    padded = np.zeros((2, len(texts), max(map(len, texts))), np.int64)
    for row, text in enumerate(texts):
        places = slice(-len(text), None) if on_left else slice(len(text))
        padded[0, row, places], padded[1, row, places] = text, 1
    return padded
