"""Moves tensors between the ranks that hold parts of them and the leader, a chunk at a time.

All ranks must read and fill the same tensors in the same order.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

import torch
import torch.distributed as dist
from torch import Tensor

from mrc_dist.nn.tensor_files import ChunkedTensor, chunk_bounds
from mrc_dist.training.ranks import Ranks

_SINGLE_RANK = Ranks(0, 1, torch.device("cpu"))


class Fillable(ChunkedTensor, Protocol):
    def fill(self, chunks: Iterator[Tensor]) -> None: ...


@dataclass(frozen=True)
class Fragment:
    """This rank's part of a tensor: the flat `values` from element `offset` on.

    `offset` is None if every rank holds the whole.
    """

    values: Tensor
    shape: torch.Size
    ranks: Ranks
    offset: int | None = None

    @classmethod
    def whole(cls, tensor: Tensor, ranks: Ranks = _SINGLE_RANK) -> "Fragment":
        return cls(tensor.detach().view(-1), tensor.shape, ranks)

    @property
    def dtype(self) -> torch.dtype:
        return self.values.dtype

    def chunks(self) -> Iterator[Tensor]:
        """The whole tensor's bytes on the leader, and nothing on the other ranks."""
        for start, stop in chunk_bounds(self):
            local, span = self._overlap(start, stop)
            if self.offset is None or self.ranks.size == 1:
                chunk = local
            else:  # each byte is zero on all ranks but one, so the sum is exact
                chunk = local.new_zeros(stop - start)
                chunk[span] = local
                dist.reduce(chunk, 0)
            if self.ranks.leader:
                yield chunk.cpu()

    def fill(self, chunks: Iterator[Tensor]) -> None:
        """Set the tensor to the leader's `chunks`."""
        for start, stop in chunk_bounds(self):
            local, span = self._overlap(start, stop)
            size = stop - start
            chunk = next(chunks).to(local.device) if self.ranks.leader else local.new_empty(size)
            if self.ranks.size > 1:
                dist.broadcast(chunk, 0)
            local.copy_(chunk[span])

    def _overlap(self, start: int, stop: int) -> tuple[Tensor, slice]:
        """The part of bytes [start, stop) that this rank holds, and its span within them."""
        first = (self.offset or 0) * self.dtype.itemsize
        local = self.values.view(torch.uint8)[max(start - first, 0) : max(stop - first, 0)]
        skipped = max(first - start, 0)
        return local, slice(skipped, skipped + len(local))


def send_to_leader(tensors: Mapping[str, ChunkedTensor]) -> None:
    """Send this rank's parts. The other ranks call this while the leader reads `tensors`."""
    for tensor in tensors.values():
        for _ in tensor.chunks():
            pass


def fill(tensors: Mapping[str, Fillable], sources: Mapping[str, ChunkedTensor] | None) -> None:
    """Only the leader gives `sources`."""
    for name, tensor in tensors.items():
        if sources is None:
            tensor.fill(iter([]))
            continue
        source = sources.get(name)
        if source is None or (source.shape, source.dtype) != (tensor.shape, tensor.dtype):
            raise ValueError(f"the weight {name} does not fit the model")
        tensor.fill(source.chunks())


def on_host(
    sources: Mapping[str, ChunkedTensor], reuse: dict[str, Fragment]
) -> dict[str, Fragment]:
    """Whole copies in the leader's memory, written over those in `reuse` if it has any."""
    copies = reuse or {
        name: Fragment.whole(torch.empty(source.shape, dtype=source.dtype))
        for name, source in sources.items()
    }
    fill({name: copies[name] for name in sources}, sources)
    return copies
