"""Moves sequences between a flat (words, ...) layout and padded groups of like length."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

# What one more group costs at each time step, in sequences. A GPU reads hundreds of sequences
# as quickly as one, so there padding is nearly free and a further group is not.
GROUP_COST = {"cpu": 4, "cuda": 256}


class Group:
    """Sequences padded to one width."""

    def __init__(self, members: np.ndarray, lengths: np.ndarray, device: torch.device) -> None:
        steps = np.arange(lengths.max())
        real = steps < lengths[:, None]
        mirrored = np.where(real, lengths[:, None] - 1 - steps, steps)
        mirrored += np.arange(len(lengths))[:, None] * len(steps)
        self.shape = real.shape
        self.members = torch.from_numpy(members).to(device, non_blocking=True)
        self.mask = torch.from_numpy(real).to(device, non_blocking=True)  # (sequences, width)
        self._mirrored = torch.from_numpy(mirrored.ravel()).to(device, non_blocking=True)

    def reverse(self, padded: Tensor) -> Tensor:
        """Each sequence backwards within its own length, with the padding still at its end."""
        return _Mirror.apply(padded, self._mirrored)


class _Mirror(torch.autograd.Function):
    """A reordering that is its own inverse, so its gradient needs no scatter."""

    @staticmethod
    def forward(context: torch.autograd.function.FunctionCtx, x: Tensor, order: Tensor) -> Tensor:
        context.save_for_backward(order)
        return x.flatten(0, 1).index_select(0, order).view(x.shape)

    @staticmethod
    def backward(context, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[no-untyped-def]
        return _Mirror.apply(gradient, *context.saved_tensors), None


class Padding:
    """A layout for sequences of the given lengths, each at least 1.

    With `grouped` they are sorted into the groups that cost least to read. Without, they
    form one group in their own order.
    """

    def __init__(self, lengths: np.ndarray, device: torch.device, grouped: bool = True) -> None:
        if grouped:
            order = np.argsort(-lengths, kind="stable")
            cuts = _cheapest_cuts(lengths[order], GROUP_COST.get(device.type, 256))
        else:
            order, cuts = np.arange(len(lengths)), [0, len(lengths)]
        firsts = lengths.cumsum() - lengths
        self.groups = []
        sources, real = [], []
        for start, stop in pairwise(cuts):
            members = order[start:stop]
            self.groups.append(Group(members, lengths[members], device))
            steps = np.arange(lengths[members].max())
            last = lengths[members, None] - 1
            sources.append((firsts[members, None] + np.minimum(steps, last)).ravel())
            real.append((steps <= last).ravel())
        source, slots = np.concatenate(sources), np.flatnonzero(np.concatenate(real))
        slot_of_word = np.empty_like(slots)
        slot_of_word[source[slots]] = slots
        self._source = torch.from_numpy(source).to(device, non_blocking=True)
        self._slot_of_word = torch.from_numpy(slot_of_word).to(device, non_blocking=True)

    def pad(self, flat: Tensor) -> list[Tensor]:
        """(words, ...) to a (sequences, width, ...) a group. Padding repeats the last word."""
        sizes = [group.shape[0] * group.shape[1] for group in self.groups]
        parts = flat.index_select(0, self._source).split(sizes)
        return [part.unflatten(0, g.shape) for part, g in zip(parts, self.groups, strict=True)]

    def flatten(self, padded: Sequence[Tensor]) -> Tensor:
        joined = torch.cat([part.flatten(0, 1) for part in padded])
        return joined.index_select(0, self._slot_of_word)


def _cheapest_cuts(descending: np.ndarray, group_cost: int) -> list[int]:
    """Cuts that minimise the sum over groups of width × (sequences + `group_cost`)."""
    count = len(descending)
    cost = np.zeros(count + 1, np.int64)
    previous = np.zeros(count + 1, np.int64)
    sizes = np.arange(count, 0, -1) + group_cost
    for stop in range(1, count + 1):
        options = cost[:stop] + descending[:stop] * sizes[-stop:]
        previous[stop] = options.argmin()
        cost[stop] = options[previous[stop]]
    cuts = [count]
    while cuts[-1]:
        cuts.append(int(previous[cuts[-1]]))
    return cuts[::-1]
