"""Attention of a text to itself, as Match-LSTM and R-Net have it."""

from torch import Tensor, nn

from mrc_dist.nn.devices import multiplies_in_kernels
from mrc_dist.nn.padding import Sequences


class FusedAttention(nn.Module):
    """Self-attention with the states as keys. Neither of its kernels stores the scores."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width, bias=False)

    def forward(self, states: Tensor, scope: Sequences) -> Tensor:
        if not multiplies_in_kernels(states.device):
            return scope.each_group(self.padded, states)
        from mrc_dist.nn.kernels.attending import Attending

        queries = nn.functional.linear(states, self.query.weight * states.shape[1] ** -0.5)
        return Attending.apply(scope.lengths, queries, states, states)

    def padded(self, states: Tensor, mask: Tensor) -> Tensor:
        query = self.query(states)[:, None]
        keys = states[:, None].to(query.dtype)
        attend = nn.functional.scaled_dot_product_attention
        return attend(query, keys, keys, mask[:, None, None])[:, 0]
