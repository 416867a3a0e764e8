"""Sequences lie end to end, as (words, ...). This pads or reorders them where a layer needs it."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mrc_dist.nn.attention import mask_scores

# What one more group costs, in padded words. On a GPU a kernel launch outweighs much padding.
GROUP_COST = {"cpu": 200, "cuda": 50_000}
_ALIGNED = 8  # a GPU's quickest matrix products need sizes that are multiples of this


class Sequences:
    """A batch's layout. Lengths are at least 1, and stay on the host to avoid GPU waits."""

    traced: ClassVar[type["Sequences"]]  # an export sets this, and gives its lengths as a tensor

    def __new__(cls, lengths: object, device: torch.device) -> "Sequences":
        return super().__new__(cls.traced if isinstance(lengths, Tensor) else cls)

    def __init__(self, lengths: np.ndarray, device: torch.device) -> None:
        self.lengths = lengths.astype(np.int64)
        self.firsts = self.lengths.cumsum() - self.lengths  # where each sequence starts
        self.device = device

    def tensor(self, array: np.ndarray) -> Tensor:
        values = torch.from_numpy(array)
        # A copy from memory that is not pinned may wait for the work before it.
        if self.device.type == "cuda" and torch.cuda.is_available():
            values = values.pin_memory()
        return values.to(self.device, non_blocking=True)

    @cached_property
    def owners(self) -> Tensor:
        """(words,): the index of each word's sequence."""
        return self.tensor(np.repeat(np.arange(len(self.lengths)), self.lengths))

    @cached_property
    def grouped(self) -> "Padding":
        """Sorted into the groups of like length that cost a word model least to read."""
        if self.device.type == "cpu":
            return self.in_groups(GROUP_COST["cpu"])
        return self.in_groups(GROUP_COST["cuda"], multiple=_ALIGNED)

    def in_groups(
        self, group_cost: int, max_padded: float = math.inf, multiple: int = 1
    ) -> "Padding":
        """The cheapest groups, split further while they hold over `max_padded` times the words."""
        order = np.argsort(-self.lengths, kind="stable")
        widths = -(-self.lengths // multiple) * multiple
        while True:
            cuts = _cheapest_cuts(widths[order], group_cost)
            groups = [order[start:stop] for start, stop in pairwise(cuts)]
            padded = sum(self.lengths[group[0]] * len(group) for group in groups)
            if padded <= max_padded * self.lengths.sum():
                return Padding(self, groups, widths)
            group_cost //= 2

    @cached_property
    def whole(self) -> "Padding":
        """One group, in the sequences' own order."""
        return Padding(self, [np.arange(len(self.lengths))], self.lengths)

    def padded(self, words: Tensor) -> tuple[Tensor, Tensor]:
        """(sequences, longest, ...), and its mask."""
        return self.whole.pad(words)[0], self.whole.groups[0].mask

    def padded_scores(self, scores: Tensor) -> Tensor:
        """(sequences, longest, ...), with padding that loses to any score."""
        padded, mask = self.padded(scores)
        return mask_scores(padded, mask[(..., *[None] * (scores.dim() - 1))])

    def each_group(self, layer: Callable[..., Tensor], words: Tensor, *extra: Tensor) -> Tensor:
        """`layer(padded, mask, *extra)` on groups of like length. `extra` are (sequences, ...)."""
        padding = self.grouped
        return padding.flatten(
            [
                layer(padded, mask, *(rows.index_select(0, indices) for rows in extra))
                for padded, (indices, mask) in zip(padding.pad(words), padding.groups, strict=True)
            ]
        )

    def spread(self, rows: Tensor) -> Tensor:
        """Each word's copy of its sequence's row, in fp32: a GPU sums its gradient in that type."""
        return rows.float().index_select(0, self.owners)

    def attend(self, scores: Tensor, words: Tensor) -> Tensor:
        """Each sequence's (width,) mean of its words, weighted by the softmax of their scores."""
        weights = self.whole.flatten([self.padded_scores(scores.float()).softmax(-1)])
        return self.sums(weights[:, None] * words)

    def sums(self, words: Tensor) -> Tensor:
        words = words.float()  # a GPU rounds after each term
        return words.new_zeros(len(self.lengths), *words.shape[1:]).index_add(0, self.owners, words)

    def means(self, words: Tensor) -> Tensor:
        return self.sums(words) / self.tensor(self.lengths)[:, None]

    def final_states(self, states: Tensor) -> Tensor:
        """A BiLSTM's last state in each direction: (words, width) to (sequences, width)."""
        rightward, leftward = states.chunk(2, dim=-1)
        firsts, lasts = self.tensor(self.firsts), self.tensor(self.firsts + self.lengths - 1)
        return torch.cat([rightward[lasts], leftward[firsts]], dim=-1)

    @cached_property
    def longest_first(self) -> Tensor:
        """(3, sequences): the index, the first word and the length of each, in that order."""
        order = np.argsort(-self.lengths, kind="stable")
        return self.tensor(np.stack([order, self.firsts[order], self.lengths[order]]))

    @cached_property
    def by_step(self) -> tuple[Tensor, Tensor, Tensor]:
        """The words' order in a PackedSequence, its inverse, and the batch size at each step."""
        ranks = np.argsort(-self.lengths, kind="stable").argsort()
        words = np.arange(self.lengths.sum())
        steps = words - self.firsts.repeat(self.lengths)
        sizes = np.bincount(steps)
        inverse = (sizes.cumsum() - sizes)[steps] + ranks.repeat(self.lengths)
        order = np.empty_like(inverse)
        order[inverse] = words
        return self.tensor(order), self.tensor(inverse), torch.from_numpy(sizes)


class Group(NamedTuple):
    indices: Tensor  # of its sequences
    mask: Tensor  # (sequences, longest)


class Padding:
    """Converts between words end to end and one padded tensor for each group of sequences."""

    def __init__(
        self, sequences: Sequences, groups: Sequence[np.ndarray], widths: np.ndarray
    ) -> None:
        """A group is padded to the greatest of its sequences' `widths`."""
        self.members, self.groups = groups, []  # the first stay on the host
        lengths, starts, size = sequences.lengths, np.empty_like(sequences.lengths), 0
        for indices in groups:
            width = widths[indices].max()
            mask = np.arange(width) < lengths[indices, None]
            self.groups.append(Group(sequences.tensor(indices), sequences.tensor(mask)))
            starts[indices] = size + width * np.arange(len(indices))
            size += mask.size
        slots = (starts - sequences.firsts).repeat(lengths) + np.arange(lengths.sum())
        self._slot_of_word, self._size = sequences.tensor(slots), size

    def pad(self, words: Tensor) -> list[Tensor]:
        """(words, ...) to (sequences, longest, ...) for each group. Pads with zeros."""
        slots = words.new_zeros(self._size, *words.shape[1:])
        slots.index_copy_(0, self._slot_of_word, words)
        parts = slots.split([group.mask.numel() for group in self.groups])
        return [part.unflatten(0, g.mask.shape) for part, g in zip(parts, self.groups, strict=True)]

    def flatten(self, padded: Sequence[Tensor]) -> Tensor:
        parts = [part.flatten(0, 1) for part in padded]
        joined = parts[0] if len(parts) == 1 else torch.cat(parts)
        return joined.index_select(0, self._slot_of_word)


def _cheapest_cuts(descending: np.ndarray, group_cost: int) -> list[int]:
    """Cuts that minimise the sum over groups of longest × sequences + `group_cost`."""
    starts = np.flatnonzero(np.diff(descending, prepend=-1))  # equal lengths stay together
    places, widths = np.append(starts, len(descending)), descending[starts]
    cost, previous = np.zeros((2, len(places)), np.int64)
    for stop in range(1, len(places)):
        options = cost[:stop] + widths[:stop] * (places[stop] - starts[:stop])
        previous[stop] = best = options.argmin()
        cost[stop] = options[best] + group_cost
    cuts = [len(starts)]
    while cuts[-1]:
        cuts.append(previous[cuts[-1]])
    return places[cuts[::-1]].tolist()
