"""An encoder-decoder or a decoder-only model, held to quoting its context."""

from torch import Tensor, nn

from mrc_dist.nn.padding import Sequences
from mrc_dist.tasks.extractive.schema import ExtractiveModel
from mrc_dist.tasks.inputs.generating import Quoter
from mrc_dist.tasks.inputs.layers import InputLayers
from mrc_dist.tasks.inputs.prompts import QuoteBatch
from mrc_dist.tasks.inputs.published import Published, as_generator

KEYS = "encoder lora frozen_bf16 gradient_checkpointing dropout prompt beams"


class Generative(Quoter):
    def forward(self, batch: QuoteBatch) -> Tensor:
        scores = self.scores(batch)
        return Sequences(batch["token_lengths"], scores.device).padded_scores(scores)[:, None]


def build(settings: ExtractiveModel, layers: InputLayers) -> nn.Module:
    return Generative(layers.generator(settings), settings.beams)


def publish(model: Generative) -> Published:
    return as_generator(model.encoder)
