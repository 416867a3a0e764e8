import numpy as np
import torch
from torch import nn


def word_embedding(
    words: int, width: int, vectors: np.ndarray | None, frozen: bool
) -> nn.Embedding:
    """Rows of NaN in `vectors` start at random, with the spread of the given rows."""
    embedding = nn.Embedding(words, width)
    embedding.weight.requires_grad_(False)
    if vectors is not None:
        table = torch.from_numpy(vectors)
        given = ~table[:, 0].isnan()
        if given.any():
            embedding.weight *= table[given].square().mean().sqrt()
            embedding.weight[given] = table[given]
    return embedding.requires_grad_(not frozen)
