"""A pretrained encoder over each passage. Its "words" are the encoder's pieces, as numbers."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mrc_dist.nn.encoder import Encoder
from mrc_dist.shards.format import Example
from mrc_dist.tasks import encoders
from mrc_dist.tasks.protocol import Batch
from mrc_dist.text.tokenizer import Tokenizer


class Transformer(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.scores = nn.Linear(encoder.width, 2, bias=False)

    def forward(self, batch: Batch) -> Tensor:
        return self.scores(self.encoder(batch))[batch["in_passage"]]


def collate(pieces: Tokenizer, examples: Sequence[Example]) -> Batch:
    """A passage too long for the encoder is read in equal parts."""
    inputs, places, first = [], [], 0
    for example in examples:
        question = np.array(example["question"].split(), np.int32)[: pieces.longest // 2]
        room = pieces.longest - pieces.specials - len(question)
        for ids in (np.array(passage.split(), np.int32) for passage in example["passages"]):
            for part in np.array_split(ids, -(-len(ids) // room)):
                inputs.append(pair := pieces.pair(question, part))
                places.append(first + pair.start + np.arange(len(part)))
                first += len(pair.ids)
    return encoders.collate(inputs) | {"in_passage": torch.from_numpy(np.concatenate(places))}
