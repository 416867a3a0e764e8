"""A pretrained encoder that gives each text one vector, as sentence-transformers does."""

from torch import Tensor, nn

from mrc_dist.nn.encoder import Encoder
from mrc_dist.nn.padding import Sequences
from mrc_dist.tasks.inputs.layers import InputLayers
from mrc_dist.tasks.inputs.published import Published, as_embedder
from mrc_dist.tasks.schema import TextBatch
from mrc_dist.tasks.selection.models.siamese import ReadsApart
from mrc_dist.tasks.selection.schema import SelectionModel
from mrc_dist.text.embedding import Embedding

KEYS = "encoder encoder_layers lora frozen_bf16 gradient_checkpointing dropout word_weight"


class Embedder(ReadsApart):
    def __init__(self, encoder: Encoder, embedding: Embedding) -> None:
        super().__init__()
        self.encoder, self.embedding = encoder, embedding

    def vectors(self, batch: TextBatch[Tensor]) -> Tensor:
        """(texts, width), of any length."""
        states = self.encoder(batch).float()
        texts = Sequences(batch["token_lengths"], states.device)
        if self.embedding.pooling == "cls":
            return states.index_select(0, texts.tensor(texts.firsts))
        if self.embedding.pooling == "max":
            return texts.padded_scores(states).amax(1)
        return texts.means(states)

    def read(self, batch: TextBatch[Tensor]) -> tuple[Tensor, Sequences]:
        vectors = self.vectors(batch)
        return vectors[:, None], Sequences(batch["token_lengths"].clip(max=1), vectors.device)


def build(settings: SelectionModel, layers: InputLayers) -> nn.Module:
    embedding = Embedding.load(layers.assets)._replace(
        longest=settings.answer_length + 2, word_weight=settings.word_weight
    )
    return Embedder(layers.encoder(settings), embedding)


def publish(model: Embedder) -> Published:
    return as_embedder(model.encoder, model.embedding)
