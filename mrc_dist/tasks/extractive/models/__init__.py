"""A module for each `model.type`. A model is a head on a pretrained encoder.

A head's `scores` turns (tokens, width) states into (inputs, questions, longest input, 2) scores of
starts and ends. An input holds one question or, in pre-training, several.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn

from mrc_dist.nn.attention import mask_scores
from mrc_dist.nn.padding import Sequences
from mrc_dist.tasks.extractive.schema import ExtractiveModel, WindowBatch
from mrc_dist.tasks.inputs.layers import InputLayers


class Asked(NamedTuple):
    inputs: Sequences
    marks: Tensor  # (inputs, questions): each [QUESTION]'s place in the states


class Extractor(nn.Module):
    def __init__(
        self, settings: ExtractiveModel, layers: InputLayers, head_class: Callable[..., Any]
    ) -> None:
        super().__init__()
        self.encoder = layers.encoder(settings)
        self.head = head_class(settings, self.encoder.width)

    def forward(self, batch: WindowBatch[Tensor]) -> Tensor:
        """Only [CLS] and the context can be pointed at."""
        states = self.encoder(batch)
        asked = Asked(Sequences(batch["token_lengths"], states.device), batch["marks"])
        scores = self.head.scores(states, asked).float()
        return mask_scores(scores, batch["allowed"][:, None, :, None])
