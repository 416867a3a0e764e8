"""BERT's plain head: one linear layer."""

from torch import Tensor, nn

from mrc_dist.tasks.extractive.models import Asked, Extractor
from mrc_dist.tasks.extractive.schema import ExtractiveModel
from mrc_dist.tasks.inputs.published import Published, as_reader

KEYS = "encoder encoder_layers lora frozen_bf16 gradient_checkpointing dropout"


class Span(nn.Linear):
    def __init__(self, settings: ExtractiveModel, width: int) -> None:
        super().__init__(width, 2)

    def scores(self, states: Tensor, asked: Asked) -> Tensor:
        return asked.inputs.padded(self(states))[0][:, None]


def publish(model: Extractor) -> Published:
    usage = (
        "`first` is the question and `second` the context, of which a long one is read in windows. "
        "The logits score each token as the answer's start and end. The first token stands for "
        "no answer."
    )
    return as_reader(model.encoder, model.head, usage)
