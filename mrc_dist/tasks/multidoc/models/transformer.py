"""A pretrained encoder over each passage."""

from torch import Tensor, nn

from mrc_dist.nn.encoder import Encoder
from mrc_dist.tasks.inputs.layers import InputLayers
from mrc_dist.tasks.inputs.published import Published, as_reader
from mrc_dist.tasks.multidoc.models import EncoderHead
from mrc_dist.tasks.multidoc.schema import MultidocModel, TokenBatch

KEYS = "encoder encoder_layers lora frozen_bf16 gradient_checkpointing dropout window_overlap"


class Transformer(nn.Module):
    def __init__(self, encoder: Encoder, yesno_head: bool = False) -> None:
        super().__init__()
        self.encoder = encoder
        self.scores = nn.Linear(encoder.width, 2, bias=False)
        self.yesno = EncoderHead(encoder.width) if yesno_head else None

    def forward(self, batch: TokenBatch[Tensor]) -> tuple[Tensor, Tensor | None]:
        states = self.encoder(batch)
        words = self.scores(states)[batch["in_passage"]]
        return words, self.yesno(states, batch) if self.yesno else None


def build(settings: MultidocModel, layers: InputLayers) -> nn.Module:
    return Transformer(layers.encoder(settings), settings.yesno_head)


def publish(model: Transformer) -> Published:
    usage = (
        "`first` is the question and `second` one document's passage. The logits score each token "
        "as the answer's start and end. They were trained with one softmax over the tokens of all "
        "a question's passages, so compare them across passages. The first token's mean nothing. "
        "mrc-dist's cleaning, choice of passages, rank prior and yes/no labels are not included."
    )
    return as_reader(model.encoder, model.scores, usage)
