import numpy as np
import torch
from torch import nn


def word_embedding(
    words: int, width: int, vectors: np.ndarray | None, frozen: bool
) -> nn.Embedding:
    """Rows of NaN in `vectors` start at random, with the scale of the pretrained rows."""
    embedding = nn.Embedding(words, width)
    embedding.weight.requires_grad_(False)
    if vectors is not None:
        table = torch.from_numpy(vectors)
        pretrained = ~table[:, 0].isnan()
        if pretrained.any():
            embedding.weight *= table[pretrained].square().mean().sqrt()
            embedding.weight[pretrained] = table[pretrained]
    return embedding.requires_grad_(not frozen)
