"""QANet's layers (Yu et al., 2018), without stochastic depth. They read padded sequences."""

import torch
from torch import Tensor, nn

from mrc_dist.nn.attention import mask_scores
from mrc_dist.nn.dropout import Dropout

PASSES = 3  # through the model encoder, with shared weights


class Highway(nn.ModuleList):
    def __init__(self, width: int) -> None:
        super().__init__(nn.Linear(width, 2 * width) for _ in range(2))

    def forward(self, states: Tensor) -> Tensor:
        for layer in self:
            gate, change = layer(states).chunk(2, dim=-1)
            states = torch.lerp(states, change.relu(), gate.sigmoid())
        return states


def _positions(states: Tensor) -> Tensor:
    """Sinusoidal position encodings, (length, width)."""
    _, length, width = states.shape
    columns = torch.arange(width, device=states.device)
    frequencies = 1e-4 ** (columns // 2 * 2 / width)
    angles = torch.arange(length, device=states.device)[:, None] * frequencies
    return (angles + columns % 2 * torch.pi / 2).sin()


class Block(nn.Module):
    """Separable convolutions, self-attention and a feed-forward layer, each around a residual."""

    def __init__(
        self, width: int, heads: int, dropout: float, convolutions: int, kernel: int
    ) -> None:
        super().__init__()
        self.heads, self.dropout = heads, Dropout(dropout)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(convolutions + 2))
        self.depthwise = nn.ModuleList(
            nn.Conv2d(width, width, (1, kernel), padding="same", groups=width, bias=False)
            for _ in range(convolutions)
        )
        self.pointwise = nn.ModuleList(nn.Linear(width, width) for _ in range(convolutions))
        self.attention = nn.Linear(width, 3 * width, bias=False)
        self.attended = nn.Linear(width, width)
        self.feed = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        states = states + _positions(states)
        for norm, depthwise, pointwise in zip(
            self.norms, self.depthwise, self.pointwise, strict=False
        ):
            image = (norm(states) * mask[..., None])[:, None].movedim(-1, 1)  # channels last
            states = states + self.dropout(pointwise(depthwise(image).movedim(1, -1)[:, 0]).relu())
        parts = self.attention(self.norms[-2](states)).unflatten(-1, (3, self.heads, -1))
        query, key, value = parts.permute(2, 0, 3, 1, 4)
        attend = nn.functional.scaled_dot_product_attention
        attended = attend(query, key, value, mask[:, None, None])
        states = states + self.dropout(self.attended(attended.transpose(1, 2).flatten(2)))
        return states + self.dropout(self.feed(self.norms[-1](states)))


class ModelEncoder(nn.ModuleList):
    def __init__(self, blocks: int, width: int, heads: int, dropout: float) -> None:
        super().__init__(Block(width, heads, dropout, 2, kernel=5) for _ in range(blocks))

    def forward(self, states: Tensor, mask: Tensor) -> list[Tensor]:
        """The states after each pass."""
        passes = []
        for _ in range(PASSES):
            for block in self:
                states = block(states, mask)
            passes.append(states)
        return passes


def trilinear_weights(width: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(3, width) * (3 * width) ** -0.5)


def context_query_attention(
    weights: Tensor, passage: Tensor, mask: Tensor, question: Tensor, question_mask: Tensor
) -> Tensor:
    """[c; a; c⊙a; c⊙b]: (passages, words, width) to four times that width."""
    of_passage, of_question, of_both = weights
    affinity = (passage * of_both + of_question) @ question.mT  # (passages, words, question_len)
    affinity = affinity + (passage @ of_passage)[..., None]
    to_question = mask_scores(affinity, question_mask[:, None]).softmax(2)
    to_passage = mask_scores(affinity, mask[..., None]).softmax(1)
    a, b = to_question @ question, to_question @ (to_passage.mT @ passage)
    return torch.cat([passage, a, passage * a, passage * b], dim=-1)
