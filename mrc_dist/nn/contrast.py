"""The loss by which a question tells its passage from all others of the batch, on every rank."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from mrc_dist.nn.attention import mask_scores

_NO_KEY = -1
_SCALE = 20  # turns cosines into logits


def ranks() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def contrastive_loss(
    questions: Tensor, passages: Tensor, keys: Tensor, own: Tensor, right: Tensor, room: int
) -> Tensor:
    """Summed over this rank's questions.

    `keys` tell passages apart, of which no rank has more than `room`. Each question has the key of
    its `own` passage, and a sorted row of all that are `right` for it.
    """
    questions, passages = (nn.functional.normalize(one.float()) for one in (questions, passages))
    if ranks() > 1:
        passages = _Gathered.apply(nn.functional.pad(passages, (0, 0, 0, room - len(keys))))
        keys = _gathered(nn.functional.pad(keys, (0, room - len(keys)), value=_NO_KEY))
    ordered, order = keys.sort(stable=True)
    is_first = ordered != nn.functional.pad(ordered[:-1], (1, 0), value=_NO_KEY)
    columns = ordered.expand(len(right), -1).contiguous()
    places = torch.searchsorted(right, columns).clamp(max=right.shape[1] - 1)
    is_own = is_first & (columns == own[:, None])
    counts = is_own | (is_first & (right.gather(1, places) != columns))
    with torch.autocast(questions.device.type, enabled=False):
        scores = _SCALE * questions @ passages.index_select(0, order).T
    return (mask_scores(scores, counts).logsumexp(1) - (scores * is_own).sum(1)).sum()


def _gathered(rows: Tensor) -> Tensor:
    parts = [torch.empty_like(rows) for _ in range(ranks())]
    dist.all_gather(parts, rows.contiguous())
    return torch.cat(parts)


class _Gathered(torch.autograd.Function):
    """All ranks' rows. A rank gets the gradient that every rank's loss has for its own."""

    @staticmethod
    def forward(context: Any, rows: Tensor) -> Tensor:
        return _gathered(rows)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        dist.all_reduce(total := gradient.contiguous().clone())
        return total.chunk(ranks())[dist.get_rank()]
