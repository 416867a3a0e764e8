"""An encoder-decoder or a decoder-only model, held to quoting each passage in turn."""

from torch import Tensor, nn

from mrc_dist.tasks.inputs.generating import Quoter
from mrc_dist.tasks.inputs.layers import InputLayers
from mrc_dist.tasks.inputs.prompts import QuoteBatch
from mrc_dist.tasks.inputs.published import Published, as_generator
from mrc_dist.tasks.multidoc.schema import MultidocModel

KEYS = "encoder lora frozen_bf16 gradient_checkpointing dropout prompt beams window_overlap"


class PassageBatch(QuoteBatch):
    in_passage: Tensor  # (passage words,): where each stands among the pairs' tokens


class Generative(Quoter):
    def forward(self, batch: PassageBatch) -> tuple[Tensor, None]:
        return self.scores(batch)[batch["in_passage"]], None


def build(settings: MultidocModel, layers: InputLayers) -> nn.Module:
    return Generative(layers.generator(settings), settings.beams)


def publish(model: Generative) -> Published:
    return as_generator(model.encoder)
