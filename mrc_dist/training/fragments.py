"""Moves tensors between the ranks that hold parts of them and the leader, a chunk at a time.

All ranks must read and fill the same tensors in the same order.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

from mrc_dist.nn.streaming import Stream, chunk_bounds
from mrc_dist.training.ranks import Ranks

_ALONE = Ranks(0, 1, torch.device("cpu"))


@dataclass(frozen=True)
class Fragment:
    """This rank's part of a tensor: the flat `values` from element `first` on.

    `first` is None if every rank holds the whole.
    """

    values: Tensor
    shape: torch.Size
    ranks: Ranks
    first: int | None = None

    @classmethod
    def whole(cls, tensor: Tensor, ranks: Ranks = _ALONE) -> "Fragment":
        return cls(tensor.detach().view(-1), tensor.shape, ranks)

    @property
    def dtype(self) -> torch.dtype:
        return self.values.dtype

    def chunks(self) -> Iterator[Tensor]:
        """The whole tensor's bytes on the leader, and nothing on the other ranks."""
        for start, stop in chunk_bounds(self):
            held, place = self._overlap(start, stop)
            if self.first is None or self.ranks.size == 1:
                chunk = held
            else:  # each byte is zero on all ranks but one, so the sum is exact
                chunk = held.new_zeros(stop - start)
                chunk[place] = held
                dist.reduce(chunk, 0)
            if self.ranks.leader:
                yield chunk.cpu()

    def fill(self, chunks: Iterator[Tensor]) -> None:
        """Set the tensor to the leader's `chunks`."""
        for start, stop in chunk_bounds(self):
            held, place = self._overlap(start, stop)
            chunk = (
                next(chunks).to(held.device) if self.ranks.leader else held.new_empty(stop - start)
            )
            if self.ranks.size > 1:
                dist.broadcast(chunk, 0)
            held.copy_(chunk[place])

    def _overlap(self, start: int, stop: int) -> tuple[Tensor, slice]:
        """What this rank holds of those bytes of the whole, and its place among them."""
        first = (self.first or 0) * self.dtype.itemsize
        held = self.values.view(torch.uint8)[max(start - first, 0) : max(stop - first, 0)]
        skipped = max(first - start, 0)
        return held, slice(skipped, skipped + len(held))


def supply(tensors: Mapping[str, Stream]) -> None:
    """What the other ranks do while the leader reads `tensors`."""
    for tensor in tensors.values():
        for _ in tensor.chunks():
            pass


def fill(tensors: Mapping[str, Fragment], sources: Mapping[str, Stream]) -> None:
    """`sources` is read on the leader alone."""
    for name, tensor in tensors.items():
        if not tensor.ranks.leader:
            tensor.fill(iter([]))
            continue
        source = sources.get(name)
        if source is None or (source.shape, source.dtype) != (tensor.shape, tensor.dtype):
            raise ValueError(f"the weight {name} does not fit the model")
        tensor.fill(source.chunks())


def on_host(sources: Mapping[str, Stream], reuse: dict[str, Fragment]) -> dict[str, Fragment]:
    """Whole copies in the leader's memory, written over those in `reuse` if it has any."""
    copies = reuse or {
        name: Fragment.whole(torch.empty(source.shape, dtype=source.dtype))
        for name, source in sources.items()
    }
    fill({name: copies[name] for name in sources}, sources)
    return copies
