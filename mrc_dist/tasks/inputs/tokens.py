"""The input of the models that stand on a pretrained encoder."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from mrc_dist.settings import Config
from mrc_dist.tasks.inputs.settings import EncoderModel, WordData
from mrc_dist.tasks.schema import Compute, TextBatch
from mrc_dist.text.literacy import Knows
from mrc_dist.text.tokenizer import EncoderInput, Tokenizer, TokenSegmenter


class TokenInputs:
    """It has the members of `WordInputs`."""

    def __init__(self, config: Config, assets: Path | None) -> None:
        assert isinstance(config.model, EncoderModel)
        self._settings = config.model
        self._clean = isinstance(config.data, WordData) and config.data.clean
        # A generative model's tokens have other offsets, even where its checkpoint is the same.
        self.tokenizer_keys = ["model.encoder", *["model.type"] * config.model.generates]
        self.segmenter_keys = (*self.tokenizer_keys, "data.clean")
        if assets:
            self.tokenizer = Tokenizer(assets, config.model.generates)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self._settings.source, self._settings.generates)

    @property
    def segmenter(self) -> TokenSegmenter:
        return TokenSegmenter(self.tokenizer, self._clean)

    def asset_keys(self, vocabulary_keys: Sequence[str]) -> list[str]:
        of_adapters = ["model.frozen_bf16"] if self._settings.adapter_rank else []
        return [*self.tokenizer_keys, "model.encoder_layers", *of_adapters]

    def make_assets(
        self, sentences: Callable[[], Iterable[str]], folder: Path, compute: Compute
    ) -> dict[str, str]:
        """The driver fetches the encoder once, so that no worker contacts the hub."""
        from mrc_dist.tasks.inputs.copying import copy_checkpoint

        millions = copy_checkpoint(self._settings, folder, compute.with_weights) / 1e6
        return {"encoder": f"{self._settings.encoder}, {millions:,.1f} million weights"}

    def encode(self, text: str) -> np.ndarray:
        return self.tokenizer.encode(text)[0]

    def encode_question(self, text: str, limit: int) -> np.ndarray:
        return self.tokenizer.encode_question(text, limit)

    def knows(self) -> Knows:
        return self.tokenizer.knows()

    def collate(self, texts: Sequence[np.ndarray]) -> TextBatch[np.ndarray]:
        return collate_inputs([self.tokenizer.single(ids) for ids in texts])


def collate_inputs(inputs: Sequence[EncoderInput]) -> TextBatch[np.ndarray]:
    ids = np.concatenate([one.ids for one in inputs]).astype(np.int64)
    segments = np.concatenate([np.arange(len(one.ids)) >= one.second_segment for one in inputs])
    return {
        "tokens": np.stack([ids, segments, np.ones_like(ids)], axis=1),
        "token_lengths": np.array([len(one.ids) for one in inputs]),
    }
